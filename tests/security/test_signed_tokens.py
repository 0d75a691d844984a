"""Signed tokens: what is checked, and how the issuer's keys are fetched and kept fresh."""

import json
import ssl
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jwt
import pytest
from click.testing import CliRunner
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from kbroker.cli import main
from kbroker.config.listener_security import LOGIN_MODULES
from kbroker.server import StartupError
from kbroker_protocol.framing import SIZE_PREFIX
from kbroker_protocol.messages.metadata import MetadataRequest
from kbroker_protocol.messages.sasl_authenticate import SaslAuthenticateRequest
from kbroker_protocol.messages.sasl_handshake import SaslHandshakeRequest
from tests.support.embedded import BrokerThread
from tests.support.security import Authority
from tests.support.waiting import PATIENCE_S, wait_until

URL = "sasl.oauthbearer.jwks.endpoint.url"
SETTINGS = {
    "listeners": "SASL_PLAINTEXT://127.0.0.1:0",
    "sasl.enabled.mechanisms": "OAUTHBEARER",
    "sasl.oauthbearer.expected.issuer": "https://issuer.test",
    "sasl.oauthbearer.expected.audience": "kafka,events",
    "connection.failed.authentication.delay.ms": 0,
    "connection.authentication.timeout.ms": 600_000,
}


class Key:
    def __init__(self, name, algorithm="ES256", private=None):
        self.name, self.algorithm, self.private = name, algorithm, private or ec.generate_private_key(ec.SECP256R1())
        public = self.private if isinstance(self.private, bytes) else self.private.public_key()
        self.published = jwt.get_algorithm_by_name(algorithm).to_jwk(public, as_dict=True) | {"kid": name}

    def token(self, **changes):
        now_s = int(time.time())
        claims = {"sub": "ann", "iss": "https://issuer.test", "aud": "kafka", "iat": now_s, "exp": now_s + 86_400}
        given = {name: value for name, value in (claims | changes).items() if value is not None}
        return jwt.encode(given, self.private, self.algorithm, headers={"kid": self.name} if self.name else None)


OLD, NEW = Key("old"), Key("new")


def key_set(*keys):
    return json.dumps({"keys": [key.published for key in keys]})


class KeyServer(ThreadingHTTPServer):
    """Publishes `document`, or answers 503 if that is None. It answers only while `is_awake` is set."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), KeyRequest)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.server_port}/keys"
        self.document, self.requests, self.is_awake = key_set(OLD), 0, threading.Event()
        self.is_awake.set()
        threading.Thread(target=self.serve_forever, args=[0.01]).start()

    def __exit__(self, *_):
        self.is_awake.set()
        self.shutdown()
        self.server_close()


class KeyRequest(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        self.server.is_awake.wait(PATIENCE_S)
        document = self.server.document
        with suppress(OSError):
            self.send_response(200 if document else 503)
            self.end_headers()
            self.wfile.write((document or "").encode())


@pytest.fixture
def keys():
    with KeyServer() as server:
        yield server


@pytest.fixture
def more():
    return {}


@pytest.fixture
def settings(keys, more):
    return SETTINGS | {URL: keys.url} | more


def greeting(token, acts_as=""):
    return f"n,{acts_as},\1auth=Bearer {token}\1\1".encode()


def show(broker, token, acts_as=""):
    """Returns the connection, on which the answer is still to be read."""
    wire = broker.connect()
    wire.call(SaslHandshakeRequest("OAUTHBEARER"))
    wire.send(SaslAuthenticateRequest(greeting(token, acts_as)))
    return wire


def got_in(wire):
    if wire.receive().auth_bytes:
        assert wire.call(SaslAuthenticateRequest(b"\1")).error_code
        assert wire.is_closed_by_broker()
        return False
    return bool(wire.call(MetadataRequest([])).brokers)


def gets_in(broker, token):
    broker.advance(1000)  # or a token with an unknown key would wait that long
    return got_in(show(broker, token))


def test_a_token_is_refused_for_each_wrong_claim(broker, caplog):
    now_s = time.time()
    for token, logged in [
        (OLD.token(exp=now_s - 31), "has expired"),
        (OLD.token(exp=None), "needs exp"),
        (OLD.token(iat=None), "needs iat"),
        (OLD.token(nbf=now_s + 600), "not valid yet"),
        (OLD.token(iss="https://issuer.test/"), "issuer, 'https://issuer.test/', is not"),
        (OLD.token(iss=None), "issuer, None, is not"),
        (OLD.token(aud=["billing", {}]), "is not in sasl.oauthbearer.expected.audience"),
        (OLD.token(aud=None), "audience, None"),
        (OLD.token(sub=None), "names no user"),
        (OLD.token(scope=["a", "a"]), "repeated scope"),
        (Key("old").token(), "signature is wrong"),
        (Key("old", "HS256", bytes(32)).token(), "'old' for 'HS256', which the issuer does not publish"),
        (jwt.encode({"sub": "ann", "exp": now_s + 600}, None, "none"), "is unsigned"),
        ("opaque", "not a JSON Web Token"),
    ]:
        assert not gets_in(broker, token), logged
        assert logged in caplog.text
        assert token not in caplog.text
    assert gets_in(broker, OLD.token(aud=["billing", "events"], scope="a b"))


@pytest.mark.parametrize(
    "more", [{"sasl.oauthbearer.clock.skew.seconds": 900, "sasl.oauthbearer.sub.claim.name": "azp"}]
)
def test_the_skew_and_the_users_claim_can_be_set_and_a_login_ends_with_its_token(broker):
    wire = show(broker, OLD.token(azp=" shop ", exp=time.time() - 600, nbf=time.time() + 600))
    assert got_in(wire)
    assert [each.session.principal for each in broker.server.listeners[1].connections] == ["User:shop"]
    broker.advance(301_000)
    wire.send(MetadataRequest([]))
    assert wire.is_closed_by_broker()


@pytest.mark.parametrize("more", [{"sasl.oauthbearer.expected.audience": None}])
def test_with_no_expected_audience_a_token_may_have_one_only_if_that_is_allowed(broker):
    assert (gets_in(broker, OLD.token(aud=None)), gets_in(broker, OLD.token())) == (True, False)
    broker.restart({"sasl.oauthbearer.allow.unverified.audience": True})
    assert gets_in(broker, OLD.token())


def test_each_kind_of_key_serves_except_a_published_secret(broker, keys):
    private = rsa.generate_private_key(65537, 2048)
    kinds = [
        Key("a", "RS256", private),
        Key("a", "PS384", private),
        Key("b", "EdDSA", ed25519.Ed25519PrivateKey.generate()),
    ]
    secret, for_encryption, damaged = Key("c", "HS256", bytes(32)), Key("d"), Key("e")
    for_encryption.published["use"] = "enc"
    damaged.published["x"] = 7
    keys.document = key_set(damaged, *kinds, secret, for_encryption)
    assert all(gets_in(broker, key.token()) for key in [*kinds, Key(None, "RS256", private)])
    assert not any(gets_in(broker, key.token()) for key in (secret, for_encryption))


def test_a_new_key_works_at_its_first_use_and_others_are_served_while_it_is_fetched(broker, keys):
    assert gets_in(broker, OLD.token())
    keys.document = key_set(OLD, NEW)
    keys.is_awake.clear()
    waiting, as_another, leaving = (
        show(broker, NEW.token()),
        show(broker, NEW.token(), "a=bob"),
        show(broker, NEW.token()),
    )
    bare = broker.connect()
    bare.call(SaslHandshakeRequest("OAUTHBEARER"), 0)
    bare.socket.sendall(SIZE_PREFIX.pack(len(message := greeting(NEW.token()))) + message)
    leaving.close()
    assert gets_in(broker, OLD.token())
    wait_until(lambda: keys.requests == 2, "the fetch")
    keys.is_awake.set()
    assert got_in(waiting)
    assert bare.read_frame() == b""
    assert as_another.receive().error_code
    assert as_another.is_closed_by_broker()
    assert keys.requests == 2


def test_a_withdrawn_key_stops_working_after_the_refresh(broker, keys):
    assert gets_in(broker, OLD.token())
    keys.document = key_set(NEW)
    assert gets_in(broker, OLD.token())
    broker.advance(3600_000)
    wait_until(lambda: not gets_in(broker, OLD.token()), "the refresh")


@pytest.mark.parametrize(("document", "cause"), [(None, "it answered 503"), ("<html>", "not a JSON Web Key Set")])
def test_an_issuer_may_come_up_late_and_go_down_again(keys, settings, tmp_path, caplog, document, cause):
    keys.document = document
    with BrokerThread(tmp_path, settings) as broker:
        assert not gets_in(broker, OLD.token())
        wait_until(lambda: keys.requests >= 3, "retries")
        assert caplog.text.count(cause) == 1
        keys.document = key_set(OLD)
        wait_until(lambda: gets_in(broker, OLD.token()), "the keys")
        keys.document = document
        assert (gets_in(broker, NEW.token()), gets_in(broker, OLD.token())) == (False, True)


def test_an_issuer_that_hangs_holds_up_neither_start_nor_stop(keys, settings, tmp_path, caplog):
    keys.is_awake.clear()
    with BrokerThread(tmp_path, settings) as broker:
        show(broker, OLD.token())
        wait_until(lambda: keys.requests, "the fetch")
    assert "did not answer" not in caplog.text


@pytest.mark.parametrize("more", [{"cluster.brokers": 2}])
def test_a_node_that_starts_again_has_the_present_keys(broker, keys):
    wait_until(lambda: keys.requests == 2, "each node's fetch")
    broker.address = broker.address.split(",")[0]
    broker.run(lambda: broker.server.stop_node(1, crash=True))
    keys.document = key_set(NEW)
    broker.run(broker.server.start_node, 1)
    assert (gets_in(broker, NEW.token()), gets_in(broker, OLD.token())) == (True, False)


def test_https_trusts_the_store_in_the_jaas_options(tmp_path, caplog):
    ca, tls = Authority(tmp_path / "ca"), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(ca.pem_store("issuer"))
    with KeyServer(tls) as keys, BrokerThread(tmp_path / "data", SETTINGS | {URL: keys.url}) as broker:
        assert not gets_in(broker, OLD.token())
        assert "certificate verify failed" in caplog.text
        broker.restart(
            {"sasl.jaas.config": f'{LOGIN_MODULES["OAUTHBEARER"]} required ssl.truststore.location="{ca.path}";'}
        )
        assert gets_in(broker, OLD.token())


def test_keys_and_a_commands_token_may_be_in_files(tmp_path):
    path, secret = tmp_path / "the keys.json", Key("shared", "HS256", bytes(32))
    settings = SETTINGS | {URL: path.as_uri()}
    with pytest.raises(StartupError, match="No such file"), BrokerThread(tmp_path / "data", settings):
        pass
    path.write_text(key_set(OLD), "utf-8-sig")
    with BrokerThread(tmp_path / "data", settings) as broker:
        assert gets_in(broker, OLD.token())
        path.write_text(key_set(secret))
        assert gets_in(broker, secret.token())
        (token := tmp_path / "token").write_text(secret.token() + "\r\n")
        lines = ["security.protocol=SASL_PLAINTEXT", "sasl.mechanism=OAUTHBEARER"]
        (client := tmp_path / "client").write_text(
            "\n".join([*lines, f"sasl.oauthbearer.token.endpoint.url={token.as_uri()}"])
        )
        assert CliRunner().invoke(main, ["ready", "-b", broker.address, "--command-config", str(client)]).exit_code == 0
