"""Logins on the wire, and all that a client may not do before one."""

import base64
import hashlib
import hmac
import json
import logging
import select

import pytest

from kbroker.api.dispatch.catalog import all_handlers
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.framing import SIZE_PREFIX
from kbroker_protocol.messages import ApiKey
from kbroker_protocol.messages import alter_user_scram_credentials as alter
from kbroker_protocol.messages import describe_user_scram_credentials as describe
from kbroker_protocol.messages.describe_configs import DescribeConfigsRequest, DescribeConfigsResource
from kbroker_protocol.messages.metadata import MetadataRequest
from kbroker_protocol.messages.sasl_authenticate import SaslAuthenticateRequest
from kbroker_protocol.messages.sasl_handshake import SaslHandshakeRequest
from tests.support.batches import batch_of
from tests.support.wire import Wire

MECHANISMS = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"]
OAUTH_JAAS = "listener.name.plaintext.oauthbearer.sasl.jaas.config"
OAUTH_MODULE = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule"


@pytest.fixture
def more():
    return {}


@pytest.fixture
def settings(more):
    return {
        "sasl.users": {"alice": "alice-secret", "b,o=b": "bob-secret"},
        "sasl.enabled.mechanisms": MECHANISMS,
        "connection.failed.authentication.delay.ms": 0,
        **more,
    }


def principals(broker):
    return {connection.session.principal for connection in broker.server.listeners[1].connections}


def begin(wire, mechanism, version=1):
    """Returns the function that sends a token and returns the broker's, or None for a refusal."""
    assert wire.call(SaslHandshakeRequest(mechanism), version).error_code == ErrorCode.NONE

    def exchange(token):
        if version == 0:
            wire.socket.sendall(SIZE_PREFIX.pack(len(token)) + token)
            try:
                return wire.read_frame()
            except ConnectionError:
                return None
        answer = wire.call(SaslAuthenticateRequest(token))
        if answer.error_code == ErrorCode.NONE:
            return answer.auth_bytes
        assert answer.error_code == ErrorCode.SASL_AUTHENTICATION_FAILED
        assert wire.is_closed_by_broker()
        return None

    return exchange


def scram_logs_in(wire, user, password, *, bits=256, version=1, nonce_prefix=""):
    """RFC 5802, written apart from the broker's own arithmetic."""
    exchange, digest = begin(wire, f"SCRAM-SHA-{bits}", version), f"sha{bits}"
    first = f"n={user.replace('=', '=3D').replace(',', '=2C')},r=nonce"
    if (challenge := exchange(f"n,,{first}".encode())) is None:
        return False
    fields = dict(field.split("=", 1) for field in challenge.decode().split(","))
    salted = hashlib.pbkdf2_hmac(digest, password.encode(), base64.b64decode(fields["s"]), int(fields["i"]))
    final = f"c=biws,r={nonce_prefix}{fields['r']}"
    transcript = f"{first},{challenge.decode()},{final}".encode()
    key = hmac.digest(salted, b"Client Key", digest)
    signature = hmac.digest(hashlib.new(digest, key).digest(), transcript, digest)
    proof = base64.b64encode(bytes(a ^ b for a, b in zip(key, signature, strict=True)))
    verdict = exchange(f"{final},p=".encode() + proof)
    expected = b"v=" + base64.b64encode(hmac.digest(hmac.digest(salted, b"Server Key", digest), transcript, digest))
    assert verdict in (None, expected)
    return verdict is not None


def bearer(claims, algorithm="none", signature=""):
    parts = [base64.urlsafe_b64encode(json.dumps(part).encode()).rstrip(b"=") for part in ({"alg": algorithm}, claims)]
    return b"n,,\1auth=Bearer " + b".".join([*parts, signature.encode()]) + b"\1trace=1\1\1"


def upsertion(user, password="new-secret", mechanism=1, iterations=4096):
    salted = hashlib.pbkdf2_hmac("sha256", password.encode(), b"salt", 4096)
    return alter.ScramCredentialUpsertion(user, mechanism, iterations, b"salt", salted)


def change(wire, *upsertions, deletions=()):
    results = wire.call(alter.AlterUserScramCredentialsRequest(list(deletions), list(upsertions))).results
    return {result.user: result.error_code for result in results}


@pytest.mark.parametrize("version", [0, 1])
def test_each_handshake_version_logs_in_by_plain_and_scram(broker, version):
    wires = [broker.connect() for _ in range(3)]
    assert begin(wires[0], "PLAIN", version)(b"\0alice\0alice-secret") == b""
    assert scram_logs_in(wires[1], "alice", "alice-secret", version=version)
    assert scram_logs_in(wires[2], "b,o=b", "bob-secret", bits=512, version=version)
    assert all(wire.call(MetadataRequest([])).brokers for wire in wires)
    assert principals(broker) == {"User:alice", "User:b,o=b"}


@pytest.mark.parametrize("version", [0, 1])
def test_a_wrong_login_closes_the_connection_and_logs_no_secret(broker, version, caplog):
    caplog.set_level(logging.DEBUG)
    for token in (b"\0alice\0guess", b"\0alice-secret\0alice", b"\0nobody\0", b"root\0alice\0alice-secret", b"\xff"):
        assert begin(broker.connect(), "PLAIN", version)(token) is None
    assert not scram_logs_in(broker.connect(), "alice", "guess", version=version)
    assert not scram_logs_in(broker.connect(), "alice-secret", "guess", version=version)
    assert "the password of 'alice' is wrong" in caplog.text
    assert "guess" not in caplog.text
    assert "secret" not in caplog.text


def test_scram_takes_old_librdkafkas_doubled_nonce_and_no_other(broker):
    assert scram_logs_in(broker.connect(), "alice", "alice-secret", nonce_prefix="nonce")
    assert not scram_logs_in(broker.connect(), "alice", "alice-secret", nonce_prefix="other")


def test_a_stranger_is_served_nothing_but_api_versions_and_the_handshake(broker):
    for key, handler in all_handlers().items():
        for has_begun in (False, True):
            if key not in (ApiKey.SASL_HANDSHAKE, ApiKey.SASL_AUTHENTICATE if has_begun else ApiKey.API_VERSIONS):
                with broker.connect() as wire:
                    if has_begun:
                        begin(wire, "PLAIN")
                    wire.send(handler.request_type())
                    assert wire.is_closed_by_broker(), handler.request_type


def test_a_request_sent_behind_a_failed_login_is_not_served(broker, wire):
    begin(wire, "PLAIN")
    wire.send(SaslAuthenticateRequest(b"\0alice\0guess"))
    wire.send(SaslAuthenticateRequest(b"\0alice\0alice-secret"))
    assert wire.receive().error_message == "Authentication failed: Invalid username or password"
    assert wire.is_closed_by_broker()


def test_an_unknown_mechanism_is_told_the_offer(wire):
    answer = wire.call(SaslHandshakeRequest("GSSAPI"))
    assert (answer.error_code, answer.mechanisms) == (ErrorCode.UNSUPPORTED_SASL_MECHANISM, MECHANISMS)
    assert wire.is_closed_by_broker()


@pytest.mark.parametrize("settings", [{}, {"sasl.users": "alice:secret"}])
def test_a_login_that_is_not_wanted_is_refused_and_the_connection_stays(wire, settings):
    if settings:
        wire.log_in("alice", "secret")
    assert wire.call(SaslHandshakeRequest("PLAIN")).error_code == ErrorCode.ILLEGAL_SASL_STATE
    assert wire.call(SaslAuthenticateRequest(b"")).error_code == ErrorCode.ILLEGAL_SASL_STATE
    assert wire.call(MetadataRequest([])).brokers


def test_frames_are_small_until_the_login(broker, wire, caplog):
    wire.socket.sendall(SIZE_PREFIX.pack(600_000))
    assert wire.is_closed_by_broker()
    assert "sasl.server.max.receive.size is 524288" in caplog.text
    member = broker.connect().log_in("alice", "alice-secret")
    member.create_topic("large")
    assert member.produce("large", batch_of(bytes(600_000))).error_code == ErrorCode.NONE


@pytest.mark.parametrize("more", [{"connection.authentication.timeout.ms": 600_000}])
def test_a_connection_that_does_not_log_in_is_closed(broker, wire):
    member = broker.connect().log_in("alice", "alice-secret")
    broker.advance(600_000)
    assert wire.is_closed_by_broker()
    assert member.call(MetadataRequest([])).brokers


@pytest.mark.parametrize("more", [{"connection.failed.authentication.delay.ms": 600_000}])
def test_a_failure_is_told_after_the_delay(broker, wire):
    begin(wire, "PLAIN")
    wire.send(SaslAuthenticateRequest(b"\0alice\0guess"))
    broker.settle()
    assert select.select([wire.socket], [], [], 0) == ([], [], [])
    broker.advance(600_000)
    assert wire.receive().error_code == ErrorCode.SASL_AUTHENTICATION_FAILED


@pytest.mark.parametrize("more", [{"connections.max.reauth.ms": 600_000}])
def test_a_login_that_expires_is_renewed_by_the_same_user_only(broker):
    renewing, idle, changing = (broker.connect().log_in("alice", "alice-secret") for _ in range(3))
    broker.advance(600_001)
    begin(renewing, "PLAIN")
    assert renewing.call(SaslAuthenticateRequest(b"\0alice\0alice-secret")).session_lifetime_ms == 600_000
    assert renewing.call(MetadataRequest([])).brokers
    idle.send(MetadataRequest([]))
    assert idle.is_closed_by_broker()
    assert begin(changing, "PLAIN")(b"\0b,o=b\0bob-secret") is None


@pytest.mark.parametrize("more", [{OAUTH_JAAS: f'{OAUTH_MODULE} required unsecuredValidatorRequiredScope="read";'}])
def test_an_unsigned_token_names_its_user_while_its_claims_hold(broker, wire):
    now_s = broker.clock.wall_ms() / 1000
    claims = {"sub": "carol", "iat": now_s - 1, "exp": now_s + 600, "scope": [" read "]}
    begin(wire, "OAUTHBEARER")
    assert 0 < wire.call(SaslAuthenticateRequest(bearer(claims))).session_lifetime_ms <= 600_001
    assert principals(broker) == {"User:carol"}
    wrong_claims = [{"exp": now_s - 0.5}, {"exp": "soon"}, {"iat": now_s + 300}, {"sub": " "}, {"sub": 7}]
    refused = [bearer(claims | wrong) for wrong in wrong_claims] + [bearer(claims, "RS256", "c2ln"), bearer([])]
    for token, status in [
        *((each, "invalid_token") for each in refused),
        (bearer(claims | {"scope": "x"}), "insufficient_scope"),
    ]:
        exchange = begin(broker.connect(), "OAUTHBEARER")
        assert json.loads(exchange(token))["status"] == status
        assert exchange(b"\1") is None


def test_a_stored_credential_outlasts_a_crash_and_its_password_is_not_on_disk(broker, wire):
    carol = upsertion("carol")
    assert change(wire.log_in("alice", "alice-secret"), carol) == {"carol": ErrorCode.NONE}
    session = broker.restart(crash=True)
    assert scram_logs_in(session, "carol", "new-secret")
    assert not scram_logs_in(broker.connect(), "carol", "new-secret", bits=512)
    assert scram_logs_in(broker.connect(), "alice", "alice-secret")
    [described] = session.call(describe.DescribeUserScramCredentialsRequest(None)).results
    assert (described.user, described.credential_infos) == ("carol", [describe.CredentialInfo(1, 4096)])
    stored = b"".join(path.read_bytes() for path in broker.data_dir.rglob("*") if path.is_file())
    assert b"scram/SCRAM-SHA-256/carol" in stored
    assert not any(secret in stored for secret in (b"-secret", base64.b64encode(carol.salted_password)))

    assert change(session, deletions=[alter.ScramCredentialDeletion("carol", 1)]) == {"carol": ErrorCode.NONE}
    assert session.call(MetadataRequest([])).brokers
    assert not scram_logs_in(broker.restart(), "carol", "new-secret")


def test_a_stored_credential_beats_the_settings(broker, wire):
    change(wire.log_in("alice", "alice-secret"), upsertion("alice"))
    assert scram_logs_in(broker.connect(), "alice", "new-secret")
    assert not scram_logs_in(broker.connect(), "alice", "alice-secret")


def test_each_credential_is_changed_or_refused_alone(bootstrap, group):
    with Wire(bootstrap) as wire:
        wrong = [upsertion(""), upsertion("few", iterations=4095), upsertion("many", iterations=16385)]
        others = [upsertion("odd", mechanism=3), upsertion("twice"), upsertion("twice", mechanism=2), upsertion(group)]
        assert change(wire, *wrong, *others, deletions=[alter.ScramCredentialDeletion("absent", 1)]) == {
            **dict.fromkeys(("", "few", "many"), ErrorCode.UNACCEPTABLE_CREDENTIAL),
            "odd": ErrorCode.UNSUPPORTED_SASL_MECHANISM,
            "twice": ErrorCode.DUPLICATE_RESOURCE,
            "absent": ErrorCode.RESOURCE_NOT_FOUND,
            group: ErrorCode.NONE,
        }
        users = [describe.UserName(name) for name in ("twice", group, group)]
        results = wire.call(describe.DescribeUserScramCredentialsRequest(users)).results
        codes = {result.user: result.error_code for result in results}
        assert codes == {"twice": ErrorCode.RESOURCE_NOT_FOUND, group: ErrorCode.DUPLICATE_RESOURCE}


@pytest.mark.parametrize(
    "more", [{"ssl.key.password": "key-secret", OAUTH_JAAS: f'{OAUTH_MODULE} required x="jaas-secret";'}]
)
def test_describe_configs_shows_no_secret(broker, wire):
    resource = DescribeConfigsResource(4, str(broker.server.cluster.links.controller_id), None)
    [result] = wire.log_in("alice", "alice-secret").call(DescribeConfigsRequest([resource], True, True)).results
    assert {"sasl.users", "ssl.key.password"} <= {each.name for each in result.configs if each.is_sensitive}
    assert "-secret" not in repr(result)
