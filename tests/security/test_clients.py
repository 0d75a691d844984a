"""Real clients log in by each mechanism and over TLS, and are kept out with a wrong password or an untrusted CA."""

import base64
import json
import os
import subprocess
import time
from functools import partial

import confluent_kafka
import kafka
import pytest

from kbroker.config import BrokerConfig, ConfigError
from kbroker.config.client_settings import Credentials, client_settings
from kbroker.config.listener_security import LOGIN_MODULES
from kbroker.config.listeners import Listener, SecurityProtocol
from kbroker.config.settings.sasl import Mechanism
from kbroker.tls.names import distinguished_name
from kbroker.tls.stores import read_identity, read_trusted
from tests.support.clients import Client, ClientError, Driver, Record
from tests.support.embedded import BrokerThread
from tests.support.libraries import LIBRARIES
from tests.support.security import STORE_PASSWORD, Authority
from tests.support.waiting import wait_until

BY_PASSWORD = [Mechanism.PLAIN, Mechanism.SCRAM_SHA_256, Mechanism.SCRAM_SHA_512]
PASSWORD = 'p"ä\\ss, word'


@pytest.fixture(scope="module")
def ca(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("ca"))


@pytest.fixture(scope="module")
def addresses(tmp_path_factory, ca):
    """By protocol. The SSL listener wants a certificate."""
    settings = {
        "listeners": "SASL_PLAINTEXT://127.0.0.1:0,SASL_SSL://127.0.0.1:0,SSL://127.0.0.1:0",
        "sasl.enabled.mechanisms": list(Mechanism),
        "sasl.users": {"alice": PASSWORD},
        "ssl.keystore.location": ca.pkcs12_store("broker"),
        "ssl.keystore.password": STORE_PASSWORD,
        "ssl.truststore.location": ca.path,
        "ssl.client.auth": "required",
        "connection.failed.authentication.delay.ms": 0,
    }
    with BrokerThread(tmp_path_factory.mktemp("data"), settings) as broker:
        yield dict(broker.server.addresses)


@pytest.fixture
def settings_for(addresses, ca):
    def settings_for(library, protocol, mechanism=None, *, password=PASSWORD, trusted=ca.path):
        listener = Listener(protocol, "", 0, protocol=SecurityProtocol(protocol))
        login = Credentials(mechanism, "alice", password) if mechanism in BY_PASSWORD else None
        return client_settings(library, addresses[protocol], listener, trusted if "SSL" in protocol else None, login)

    return settings_for


@pytest.fixture(scope="module")
def java():
    driver = Driver(next(library for library in LIBRARIES if library.name == "java-4"))
    yield driver
    driver.kill()


def family_of(library):
    return next((name for name in ("java", "confluent-kafka") if library.name.startswith(name)), "kafka-python")


def round_trip(driver, settings, topic):
    address = settings.get("bootstrap.servers") or settings["bootstrap_servers"]
    value = "x" * 200_000
    with Client(driver, address, settings) as client:
        [offset] = client.produce(topic, [Record(value)])
        assert client.consume(topic, offset + 1)[offset].value == value


def test_each_password_mechanism_logs_in(library, driver, settings_for, topic):
    # aiokafka takes TLS only as an SSLContext, which cannot be sent to a driver.
    protocols = ["SASL_PLAINTEXT", "SASL_PLAINTEXT" if library.name == "aiokafka" else "SASL_SSL"]
    for index, mechanism in enumerate(BY_PASSWORD):
        round_trip(driver, settings_for(family_of(library), protocols[index % 2], mechanism), topic)


def test_confluent_kafka_logs_in_by_token_and_by_certificate(settings_for, ca, topic):
    token = {
        "sasl.mechanism": "OAUTHBEARER",
        "enable.sasl.oauthbearer.unsecure.jwt": True,
        "sasl.oauthbearer.config": "principal=alice",
    }
    certificate = {"ssl.keystore.location": str(ca.pkcs12_store("alice")), "ssl.keystore.password": STORE_PASSWORD}
    for protocol, login in (("SASL_SSL", token), ("SSL", certificate)):
        producer = confluent_kafka.Producer(settings_for("confluent-kafka", protocol) | login)
        assert topic in producer.list_topics(topic, timeout=30).topics


def first_error_of_confluent_kafka(settings):
    errors = []
    producer = confluent_kafka.Producer(settings | {"error_cb": errors.append, "log_level": 0})
    wait_until(lambda: (producer.poll(0.01), errors)[1], "an error")
    return errors[0]


@pytest.mark.parametrize("mechanism", BY_PASSWORD)
def test_confluent_kafka_is_kept_out_by_a_wrong_password(settings_for, mechanism):
    settings = settings_for("confluent-kafka", "SASL_SSL", mechanism, password="guess")
    assert first_error_of_confluent_kafka(settings).name() == "_AUTHENTICATION"


def test_confluent_kafka_refuses_the_certificate_of_another_ca(settings_for, tmp_path):
    settings = settings_for("confluent-kafka", "SASL_SSL", Mechanism.PLAIN, trusted=Authority(tmp_path).path)
    # The code is _TRANSPORT if the certificate arrives within librdkafka's first call of SSL_connect, else _SSL.
    assert "certificate verify failed" in first_error_of_confluent_kafka(settings).str()


def test_kafka_python_logs_in_by_token_and_by_certificate(settings_for, ca, topic):
    class Tokens(kafka.net.sasl.oauth.AbstractTokenProvider):
        def token(self):
            parts = {"alg": "none"}, {"sub": "alice", "exp": time.time() + 600}
            return "".join(
                base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") + "." for part in parts
            )

    token = {"sasl_mechanism": "OAUTHBEARER", "sasl_oauth_token_provider": Tokens()}
    certificate = dict.fromkeys(("ssl_certfile", "ssl_keyfile"), str(ca.pem_store("alice")))
    for offset, (protocol, login) in enumerate((("SASL_SSL", token), ("SSL", certificate))):
        producer = kafka.KafkaProducer(**settings_for("kafka-python", protocol), **login)
        assert producer.send(topic, b"hello").get(30).offset == offset
        producer.close()


def test_kafka_python_is_kept_out(settings_for, tmp_path, caplog):
    def is_refused(settings, logged):
        """It tries until its time is up, which on a busy machine may be before it has got as far as the refusal."""
        with pytest.raises(kafka.errors.KafkaError):
            kafka.KafkaAdminClient(**settings, bootstrap_timeout_ms=500)
        return logged in caplog.text

    for each in BY_PASSWORD:
        guessing = settings_for("kafka-python", "SASL_SSL", each, password="guess")
        wait_until(partial(is_refused, guessing, f"{each} login failed: the password of 'alice' is wrong"), each)
    untrusting = settings_for("kafka-python", "SASL_SSL", Mechanism.PLAIN, trusted=Authority(tmp_path).path)
    wait_until(partial(is_refused, untrusting, "does not trust"), "the warning about the certificate")


@pytest.mark.full
def test_java_logs_in_by_token_and_by_certificate(java, settings_for, ca, topic):
    line = f'{LOGIN_MODULES[Mechanism.OAUTHBEARER]} required unsecuredLoginStringClaim_sub="alice";'
    token = {"sasl.mechanism": "OAUTHBEARER", "sasl.jaas.config": line}
    certificate = {"ssl.keystore.location": str(ca.pkcs12_store("alice")), "ssl.keystore.password": STORE_PASSWORD}
    round_trip(java, settings_for("java", "SASL_SSL") | token, topic)
    round_trip(java, settings_for("java", "SSL") | certificate, topic)


@pytest.mark.full
def test_java_is_kept_out(java, settings_for, tmp_path):
    cases = [(settings_for("java", "SASL_SSL", each, password="guess"), "SaslAuth") for each in BY_PASSWORD]
    untrusting = settings_for("java", "SASL_SSL", Mechanism.PLAIN, trusted=Authority(tmp_path).path)
    for settings, exception in [*cases, (untrusting, "SslAuth"), (settings_for("java", "SSL"), "SslAuth")]:
        with (
            Client(java, settings["bootstrap.servers"], settings) as client,
            pytest.raises(ClientError, match=exception),
        ):
            client.admin.topics()


@pytest.mark.full
def test_keytools_stores_serve_and_a_subject_is_spelt_as_java_spells_it(tmp_path):
    subject = r'CN=a\,b\=c+UID=7, OU=" Zoë #1 ", EMAILADDRESS=a@example.org, SERIALNUMBER=12, DC=example, C=DE'
    (program := tmp_path / "Subject.java").write_text(
        "class Subject { public static void main(String[] given) throws Exception {"
        " var store = java.security.KeyStore.getInstance(new java.io.File(given[0]), given[1].toCharArray());"
        ' var certificate = (java.security.cert.X509Certificate) store.getCertificate("own");'
        " System.out.print(certificate.getSubjectX500Principal().getName()); } }"
    )

    def run(*command):
        environment = os.environ | {"LC_ALL": "C.UTF-8"}
        return subprocess.run(command, cwd=tmp_path, env=environment, text=True, capture_output=True, check=True).stdout

    keytool = ["keytool", "-noprompt", "-storepass", STORE_PASSWORD, "-alias", "own"]
    run(
        *keytool,
        "-genkeypair",
        "-keyalg",
        "EC",
        "-dname",
        subject,
        "-keystore",
        "old.jceks",
        "-storetype",
        "JCEKS",
        "-keypass",
        STORE_PASSWORD,
    )
    run(*keytool, "-exportcert", "-keystore", "old.jceks", "-file", "own.der")
    run(*keytool, "-importcert", "-keystore", "trusted.p12", "-file", "own.der")
    stores = {"ssl.keystore.location": tmp_path / "old.jceks", "ssl.truststore.location": tmp_path / "trusted.p12"}
    passwords = dict.fromkeys(("ssl.keystore.password", "ssl.truststore.password"), STORE_PASSWORD)
    config = BrokerConfig.from_mapping(stores | passwords)
    assert read_identity(config).chain == read_trusted(config)
    with pytest.raises(ConfigError, match="cannot read the key"):
        read_identity(BrokerConfig.from_mapping(stores | passwords | {"ssl.key.password": "wrong"}))
    assert distinguished_name((tmp_path / "own.der").read_bytes()) == run(
        "java", program, "trusted.p12", STORE_PASSWORD
    )
