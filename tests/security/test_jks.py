"""Stores that keytool made, for the broker, the commands and the images' variables."""

import random
import shutil
import subprocess

import pytest
from click.testing import CliRunner

from kbroker.cli import main
from kbroker.config import BrokerConfig, ConfigError
from kbroker.config.kafka_images import read_image_environment
from kbroker.tls.stores import read_identity, read_trusted
from tests.support.embedded import BrokerThread
from tests.support.java import SHORT_LIVED_JVM

pytestmark = pytest.mark.full

STORE_PASSWORD, KEY_PASSWORD = "store-secret", "key-secret"
PASSWORDS = {"ssl.keystore.password": STORE_PASSWORD, "ssl.key.password": KEY_PASSWORD}


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    """`kafka.keystore.jks` has a key that the CA signed. The CA is in `kafka.truststore.jks` and in `ca.pem`."""
    folder = tmp_path_factory.mktemp("stores")

    def keytool(store, arguments):
        options = ["-noprompt", "-storetype", "JKS", "-storepass", STORE_PASSWORD, "-keystore", store]
        jvm = [f"-J{option}" for option in SHORT_LIVED_JVM]
        subprocess.run(["keytool", *jvm, *options, *arguments.split()], cwd=folder, check=True, capture_output=True)

    own, keypass = "kafka.keystore.jks", f"-keypass {KEY_PASSWORD}"
    keytool(own, f"-genkeypair -alias ca -keyalg EC -dname CN=ca -ext bc:c {keypass}")
    signed = f"-signer ca -signerkeypass {KEY_PASSWORD} -ext san=ip:127.0.0.1"
    keytool(own, f"-genkeypair -alias own -keyalg RSA -keysize 2048 -dname CN=kafka {signed} {keypass}")
    keytool(own, "-exportcert -alias ca -rfc -file ca.pem")
    keytool(own, "-delete -alias ca")
    for store in (own, "kafka.truststore.jks"):
        keytool(store, "-importcert -alias caroot -file ca.pem")
    return folder


def test_the_broker_and_a_command_know_each_other_by_jks_stores(stores, tmp_path):
    both = PASSWORDS | {
        "ssl.keystore.location": stores / "kafka.keystore.jks",
        "ssl.truststore.location": stores / "kafka.truststore.jks",
    }
    settings = both | {
        "listeners": "SSL://127.0.0.1:0",
        "ssl.client.auth": "required",
        "ssl.truststore.password": STORE_PASSWORD,
        "authorizer.class.name": "StandardAuthorizer",
        "super.users": "User:CN=kafka",
    }
    # As in Java, a trust store opens without its password.
    lines = [f"{name}={value}" for name, value in both.items()]
    (properties := tmp_path / "client.properties").write_text("\n".join(["security.protocol=SSL", *lines]))
    with BrokerThread(tmp_path / "data", settings) as broker:
        arguments = ["topics", "create", "orders", "-b", broker.address, "--command-config", str(properties)]
        result = CliRunner().invoke(main, arguments)
        assert result.exit_code == 0, result.output


@pytest.mark.parametrize(
    ("folder", "variables"),
    [
        (
            "etc/kafka/secrets",
            {
                "KAFKA_ADVERTISED_LISTENERS": "SSL://kafka:9093",
                "KAFKA_SSL_CLIENT_AUTH": "required",
                "KAFKA_SSL_KEYSTORE_FILENAME": "kafka.keystore.jks",
                "KAFKA_SSL_KEYSTORE_CREDENTIALS": "store_creds",
                "KAFKA_SSL_KEY_CREDENTIALS": "key_creds",
                "KAFKA_SSL_TRUSTSTORE_FILENAME": "kafka.truststore.jks",
                "KAFKA_SSL_TRUSTSTORE_CREDENTIALS": "store_creds",
            },
        ),
        (
            "opt/bitnami/kafka/config/certs",
            {
                "KAFKA_CFG_LISTENERS": "SSL://:9093",
                "KAFKA_CERTIFICATE_PASSWORD": STORE_PASSWORD,
                "KAFKA_CFG_SSL_KEY_PASSWORD": KEY_PASSWORD,
            },
        ),
    ],
)
def test_the_images_variables_open_jks_stores(stores, tmp_path, folder, variables):
    shutil.copytree(stores, tmp_path / folder)
    (tmp_path / folder / "store_creds").write_text(f"{STORE_PASSWORD}\n")
    (tmp_path / folder / "key_creds").write_text(f"{KEY_PASSWORD}\r\n")
    image = read_image_environment(variables, tmp_path)
    settings = BrokerConfig([*image.defaults, *image.entries]).listener_security["SSL"]
    assert settings.asks_for_certificate
    assert read_identity(settings).chain[1:] == read_trusted(settings)


def test_a_key_comes_with_its_chain(stores):
    config = BrokerConfig.from_mapping(PASSWORDS | {"ssl.keystore.location": stores / "kafka.keystore.jks"})
    assert [each.subject.rfc4514_string() for each in read_identity(config).chain] == ["CN=kafka", "CN=ca"]


@pytest.mark.parametrize(
    ("store", "changes", "reason"),
    [
        ("keystore", {"ssl.keystore.password": "hunter2"}, "ssl.keystore.password is wrong"),
        ("keystore", {"ssl.key.password": "hunter2"}, "ssl.key.password is wrong"),
        ("keystore", {"ssl.key.password": None}, "ssl.key.password is wrong or missing"),
        ("truststore", {}, "holds no private key"),
    ],
)
def test_a_store_that_does_not_open_names_the_cause(stores, store, changes, reason):
    settings = PASSWORDS | {"ssl.keystore.location": stores / f"kafka.{store}.jks"} | changes
    with pytest.raises(ConfigError, match=reason) as refusal:
        read_identity(BrokerConfig.from_mapping(settings))
    assert "hunter2" not in str(refusal.value)


def test_a_damaged_store_is_refused(stores, tmp_path):
    whole, path, chance = (stores / "kafka.keystore.jks").read_bytes(), tmp_path / "damaged.jks", random.Random(1)
    config = BrokerConfig.from_mapping(
        {"ssl.truststore.location": path, "ssl.truststore.password": STORE_PASSWORD},
    )
    for place in chance.sample(range(4, len(whole)), 100):
        for content in (whole[:place], whole[:place] + bytes([whole[place] ^ 0xFF]) + whole[place + 1 :]):
            path.write_bytes(content)
            with pytest.raises(ConfigError, match=r"damaged JKS|altered"):
                read_trusted(config)
