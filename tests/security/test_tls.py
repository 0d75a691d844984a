"""TLS listeners: their stores, their clients' certificates, and records in both directions."""

import os
import socket
import ssl
import subprocess

import pytest

from kbroker.server import StartupError
from kbroker_protocol.messages.metadata import MetadataRequest
from tests.support.batches import batch_of, values_in
from tests.support.embedded import BrokerThread
from tests.support.security import STORE_PASSWORD, Authority, trusting
from tests.support.systems import IS_WINDOWS
from tests.support.waiting import wait_until
from tests.support.wire import Wire, fetch_request, produce_request

LISTENER = {"listeners": "SSL://127.0.0.1:0"}


@pytest.fixture(scope="module")
def ca(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("ca"))


@pytest.fixture
def more():
    return {}


@pytest.fixture
def settings(ca, more):
    return {**LISTENER, "ssl.keystore.location": ca.pem_store("broker"), "ssl.truststore.location": ca.path, **more}


@pytest.fixture
def wire(broker, ca):
    return broker.connect(tls=trusting(ca.path))


def principal_of(broker, context):
    with broker.connect(tls=context) as wire:
        sessions = [each.session for each in broker.server.listeners[1].connections]
        return next(each.principal for each in sessions if each.client_port == wire.socket.getsockname()[1])


def wait_for_warning(caplog, text):
    wait_until(lambda: text in caplog.text, lambda: f"{text!r} in {caplog.text!r}")


def test_large_records_pass_both_ways_to_a_reader_that_falls_behind(wire):
    values = [os.urandom(size) for size in (1, 900_000, 128 * 1024, 70_000)]
    wire.create_topic("orders")
    for value in values:
        wire.send(produce_request("orders", batch_of(value)), 11)
    assert [wire.receive().responses[0].partition_responses[0].base_offset for _ in values] == [0, 1, 2, 3]
    for _ in range(20):
        wire.send(fetch_request("orders", partition_max_bytes=2**21), 12)
    for _ in range(20):
        assert values_in(wire.receive().responses[0].partitions[0]) == values


def test_requests_that_pile_up_behind_a_parked_one_are_all_served(broker, wire):
    wire.create_topic("orders")
    wire.send(fetch_request("orders", max_wait_ms=50, min_bytes=1), 12)
    for _ in range(50):
        wire.send(produce_request("orders", batch_of(bytes(10_000)), acks=0), 11, expect_reply=False)
    wire.receive()
    assert wire.list_offset("orders", -1).offset == 50


def test_every_way_to_give_the_key_serves(tmp_path, ca):
    encrypted, as_saved_on_windows = ca.pem_store("locked", password="key-secret"), tmp_path / "windows.pem"
    text = ca.pem_store("inline").read_text()
    as_saved_on_windows.write_text("Bag Attributes\n" + text, "utf-8-sig", newline="\r\n")
    misnamed = ca.pkcs12_store("broker").rename(tmp_path / "keystore.jks")
    for store in (
        {"ssl.keystore.location": misnamed, "ssl.keystore.password": STORE_PASSWORD, "ssl.keystore.type": "JKS"},
        {"ssl.keystore.location": encrypted, "ssl.key.password": "key-secret"},
        {"listener.name.ssl.ssl.keystore.location": as_saved_on_windows, "ssl.keystore.location": "absent"},
        dict.fromkeys(("ssl.keystore.key", "ssl.keystore.certificate.chain"), text.replace("\n", "")),
    ):
        with BrokerThread(tmp_path / "data", LISTENER | store) as broker:
            assert broker.connect(tls=trusting(ca.path)).call(MetadataRequest([])).brokers


def test_a_store_that_cannot_be_used_stops_start_up(tmp_path, ca):
    (java_store := tmp_path / "old store.jceks").write_bytes(
        bytes.fromhex("cececece 00000002 00000001 00000003") + bytes(10)
    )
    for store, reason in (
        ({"ssl.keystore.location": java_store}, "holds a secret key.*keytool -importkeystore"),
        ({"ssl.local.ca": True, "ssl.cipher.suites": "TLS_RSA_WITH_RC4_128_MD5"}, "none of them can be served"),
        ({"ssl.keystore.location": tmp_path / "absent"}, "No such file"),
        ({"ssl.keystore.location": ca.path}, "must hold one PEM private key"),
        ({"ssl.keystore.location": ca.pem_store("locked", password="other")}, "ssl.key.password is wrong"),
        ({"ssl.keystore.location": ca.pkcs12_store("broker")}, "ssl.keystore.password is wrong"),
        (
            {"ssl.keystore.key": ca.pem_store("a").read_text(), "ssl.keystore.certificate.chain": ca.path.read_text()},
            "belongs to none of the certificates",
        ),
    ):
        settings = LISTENER | store | {"ssl.keystore.password": "wrong-secret"}
        with pytest.raises(StartupError, match=reason) as refusal, BrokerThread(tmp_path / "data", settings):
            pass
        assert "wrong-secret" not in str(refusal.value)


@pytest.mark.parametrize("more", [{"ssl.client.auth": "required"}])
def test_a_required_certificate_names_the_client(broker, ca, tmp_path, caplog):
    assert principal_of(broker, trusting(ca.path, ca.pem_store("alice"))) == "User:CN=alice"
    forged = Authority(tmp_path / "other").pem_store("alice")
    for identity, warning in ((None, "it showed no certificate"), (forged, "its certificate is not trusted")):
        with pytest.raises((ssl.SSLError, ConnectionError)):
            broker.connect(tls=trusting(ca.path, identity))
        wait_for_warning(caplog, warning)


@pytest.mark.parametrize("more", [{"ssl.client.auth": "required"}])
def test_a_certificate_with_its_cas_own_subject_is_told_so(broker, ca, caplog):
    with pytest.raises((ssl.SSLError, ConnectionError)):
        broker.connect(tls=trusting(ca.path, ca.namesake_store()))
    wait_for_warning(caplog, "the subject must differ from the CA's")


@pytest.mark.parametrize(
    "more", [{"ssl.client.auth": "requested", "ssl.principal.mapping.rules": "RULE:CN=(A.*)/$1/L"}]
)
def test_a_requested_certificate_is_mapped_by_the_rules(broker, ca, caplog):
    assert principal_of(broker, trusting(ca.path)) == "User:ANONYMOUS"
    assert principal_of(broker, trusting(ca.path, ca.pem_store("Alice"))) == "User:alice"
    with pytest.raises(ConnectionError):
        broker.connect(tls=trusting(ca.path, ca.pem_store("Bob")))
    assert "none of ssl.principal.mapping.rules matches" in caplog.text


@pytest.mark.parametrize("more", [{"sasl.users": "bob:secret", "listener.name.ssl.ssl.client.auth": "required"}])
def test_a_certificate_does_not_stand_in_for_a_login(broker, ca):
    stranger, member = (broker.connect(tls=trusting(ca.path, ca.pem_store("alice"))) for _ in range(2))
    stranger.send(MetadataRequest([]))
    assert stranger.is_closed_by_broker()
    assert member.log_in("bob", "secret").call(MetadataRequest([])).brokers


def test_the_log_says_what_a_client_got_wrong(broker, tmp_path, caplog):
    with pytest.raises(ssl.SSLCertVerificationError):
        broker.connect(tls=trusting(Authority(tmp_path / "other").path))
    wait_for_warning(caplog, "it does not trust the broker's certificate")
    with pytest.raises(ConnectionError):
        Wire(broker.address)
    wait_for_warning(caplog, "it spoke plaintext to a TLS listener")


@pytest.mark.parametrize("more", [{"ssl.enabled.protocols": "TLSv1.2,TLSv1.1"}])
def test_only_the_enabled_versions_are_served(wire):
    assert wire.socket.version() == "TLSv1.2"


@pytest.mark.parametrize(
    ("more", "agreed"),
    [
        ({"ssl.cipher.suites": "TLS_AES_256_GCM_SHA384,TLS_RSA_WITH_RC4_128_MD5"}, "TLS_AES_256_GCM_SHA384"),
        ({"ssl.cipher.suites": "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256"}, "ECDHE-ECDSA-AES128-GCM-SHA256"),
        ({"ssl.cipher.suites": "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256"}, "ECDHE-ECDSA-CHACHA20-POLY1305"),
    ],
)
def test_only_the_listed_cipher_suites_are_served(broker, wire, ca, agreed):
    assert wire.socket.cipher()[0] == agreed
    other = trusting(ca.path)
    other.maximum_version = ssl.TLSVersion.TLSv1_2
    other.set_ciphers("ECDHE-ECDSA-AES256-GCM-SHA384")
    with pytest.raises((ssl.SSLError, ConnectionError)):
        broker.connect(tls=other)


@pytest.mark.full
@pytest.mark.parametrize("more", [{"ssl.cipher.suites": "TLS_AES_256_GCM_SHA384"}])
def test_a_client_that_insists_on_an_unlisted_suite_of_tls_1_3_is_turned_away(broker, caplog):
    command = ["openssl", "s_client", "-quiet", "-connect", broker.address, "-ciphersuites", "TLS_AES_128_GCM_SHA256"]
    subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    wait_for_warning(caplog, "is not in ssl.cipher.suites")


@pytest.mark.full
@pytest.mark.kafka_config({"ssl.local.ca": True, "ssl.cipher.suites": "TLS_AES_256_GCM_SHA384"})
def test_the_registry_serves_only_the_listed_suites_too(kafka_broker):
    address = kafka_broker.schema_registry_url.removeprefix("https://")
    for suite, is_served in (("TLS_AES_256_GCM_SHA384", True), ("TLS_AES_128_GCM_SHA256", False)):
        command = ["openssl", "s_client", "-quiet", "-connect", address, "-ciphersuites", suite]
        reply = subprocess.run(command, input=b"GET /subjects HTTP/1.0\r\n\r\n", capture_output=True).stdout
        assert reply.startswith(b"HTTP/") == is_served, suite


@pytest.mark.parametrize("more", [{"ssl.client.auth": "required", "ssl.truststore.location": None}])
def test_with_no_trust_store_no_certificate_gets_in(broker, ca):
    with pytest.raises((ssl.SSLError, ConnectionError)):
        broker.connect(tls=trusting(ca.path, ca.pem_store("alice")))


@pytest.mark.parametrize("more", [{"connection.authentication.timeout.ms": 600_000}])
def test_a_handshake_that_never_ends_is_closed(broker, wire):
    with socket.create_connection(wire.socket.getpeername(), 30) as silent:
        wait_until(lambda: len(broker.server.listeners[1].connections) == 2, "the connection")
        broker.clock.ahead_ms += 600_000
        broker.run(broker.server.cluster.timers.run_due)
        assert silent.recv(1) == b""
    assert wire.call(MetadataRequest([])).brokers


@pytest.mark.parametrize("settings", [{"ssl.local.ca": True}])
def test_the_local_ca_is_private_and_outlasts_a_restart(broker):
    context = trusting(broker.data_dir / "tls-ca.pem")
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    broker.stop()
    broker.start()
    assert broker.connect(tls=context).call(MetadataRequest([])).brokers
    if not IS_WINDOWS:  # there it has its folder's permissions
        assert (broker.data_dir / "tls-ca-key.pem").stat().st_mode & 0o777 == 0o600
