"""`--user` and `--tls`, the fixture's client settings, `--command-config`, and the container's health check."""

import os
import re
import subprocess
from pathlib import Path

import confluent_kafka
import pytest
from click.testing import CliRunner

from kbroker.cli import main
from kbroker.config.listener_security import LOGIN_MODULES
from tests.support.processes import BrokerProcess
from tests.support.security import Authority

HEALTH_CHECK = Path(__file__).parents[2] / "scripts/container/healthcheck"
SECURED = {
    "sasl.users": "alice:hunter2,bob:other",
    "ssl.local.ca": True,
    "connection.failed.authentication.delay.ms": 0,
}


def list_topics(folder, address, properties):
    (path := folder / "client.properties").write_text(properties)
    return CliRunner().invoke(main, ["topics", "list", "-b", address, "--command-config", str(path)])


def as_properties(settings):
    return "".join(f"{name}={value}\n" for name, value in settings.items())


def test_the_printed_settings_let_a_client_in_and_the_health_check_passes_quietly(tmp_path):
    arguments = ["--user", "alice:hunter2", "--tls", "--topic", "orders", "--ready-file", tmp_path / "ready"]
    with BrokerProcess(tmp_path / "dätä", arguments=arguments) as broker:
        pasted = re.search(r"(?s)--command-config:\n(.*?)\n\n", broker.log)[1].replace("PASSWORD", "hunter2")
        assert "orders" in list_topics(tmp_path, broker.address, pasted).output
        subprocess.run([HEALTH_CHECK], env=os.environ | {"KBROKER_READY_FILE": str(tmp_path / "ready")}, check=True)
        assert broker.stop() == 0
        assert not re.search("hunter2|warning", broker.log)


@pytest.mark.kafka_config(SECURED)
def test_the_fixture_gives_its_clients_their_settings(kafka_broker):
    producer = confluent_kafka.Producer(kafka_broker.client_settings("confluent-kafka", user="bob"))
    producer.produce("orders", b"hello")
    assert producer.flush(30) == 0
    assert [record.value for record in kafka_broker.records("orders")] == [b"hello"]
    assert kafka_broker.client_settings("kafka-python")["sasl_plain_username"] == "alice"
    with pytest.raises(ValueError, match="no user 'carol'"):
        kafka_broker.client_settings("java", user="carol")


@pytest.mark.kafka_config(SECURED | {"sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512,OAUTHBEARER"})
def test_a_command_logs_in_or_says_why_not(kafka_broker, tmp_path):
    def by(mechanism, options):
        return {"sasl.mechanism": mechanism, "sasl.jaas.config": f"{LOGIN_MODULES[mechanism]} required {options};"}

    kafka_broker.create_topic("orders")
    for changes, status, text in (
        (by("SCRAM-SHA-512", 'username="bob" password="other"'), 0, "orders"),
        (by("OAUTHBEARER", 'unsecuredLoginStringClaim_sub="carol"'), 0, "orders"),
        (by("SCRAM-SHA-512", 'username="bob" password="hunter2"'), 1, "refused the login"),
        (by("SCRAM-SHA-256", 'username="bob" password="other"'), 1, "takes PLAIN or SCRAM-SHA-512 or OAUTHBEARER"),
        (by("PLAIN", 'password="hunter2"'), 2, 'username="..."'),
        ({"security.protocol": "SSL"}, 1, "SASL login"),
        ({"security.protocol": "PLAINTEXT"}, 1, "TLS in --command-config"),
        ({"security.protocol": "TLS"}, 2, "line 2: Invalid value 'TLS'"),
        ({"ssl.truststore.location": Authority(tmp_path / "other").path}, 1, "certificate is not trusted"),
    ):
        properties = as_properties(kafka_broker.client_settings("java") | changes)
        result = list_topics(tmp_path, kafka_broker.bootstrap_servers, properties)
        assert (result.exit_code, text in result.output, "hunter2" in result.output) == (status, True, False), (
            result.output
        )


@pytest.mark.kafka_config({"ssl.local.ca": True, "ssl.client.auth": "required"})
def test_a_command_shows_a_certificate_of_the_local_ca(kafka_broker, tmp_path):
    settings, address = kafka_broker.client_settings("java"), kafka_broker.bootstrap_servers
    assert list_topics(tmp_path, address, as_properties(settings)).exit_code == 1
    settings["ssl.keystore.location"] = Authority(Path(settings["ssl.truststore.location"]).parent).pem_store("alice")
    assert list_topics(tmp_path, address, as_properties(settings)).exit_code == 0
