"""How the commands get in: `--user`, and librdkafka's properties."""

import socket
import sys

import pytest
from click.testing import CliRunner

from kbroker.cli import main
from kbroker.cli.commands.remote import security_of
from kbroker.config.listener_security import LOGIN_MODULES
from kbroker.security.sasl.scram import Scram
from tests.support.embedded import BrokerThread
from tests.support.security import Authority

QUICK = {"connection.failed.authentication.delay.ms": 0}


def ready(address, *arguments, folder=None, properties=None, env=None):
    if properties:
        (path := folder / "client.conf").write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
        arguments = ("--command-config", str(path), *arguments)
    return CliRunner().invoke(main, ["ready", "-b", address, *arguments], env=env, catch_exceptions=False)


@pytest.mark.parametrize(
    "settings",
    [
        {"sasl.users": "ann:hunter:2"},
        {"sasl.users": "ann:hunter:2", "sasl.enabled.mechanisms": "SCRAM-SHA-256"},
        {
            "listeners": "SASL_PLAINTEXT://127.0.0.1:0",
            "sasl.jaas.config": f'{LOGIN_MODULES["PLAIN"]} required user_ann="hunter:2";',
        },
    ],
)
def test_a_user_logs_in_by_whichever_mechanism_knows_them(tmp_path, settings):
    with BrokerThread(tmp_path, QUICK | settings) as broker:
        assert ready(broker.address, "--user", "ann:hunter:2").exit_code == 0
        assert ready(broker.address, env={"KBROKER_USER": "ann:hunter:2"}).exit_code == 0
        refused = ready(broker.address, "--user", "ann:guess")
        assert (refused.exit_code, "refused the login" in refused.output) == (1, True)


def test_a_password_crosses_a_network_in_the_clear_only_if_plain_is_asked_for(tmp_path, monkeypatch, caplog):
    connect = socket.create_connection
    monkeypatch.setattr(socket, "create_connection", lambda to, *more: connect(("127.0.0.1", to[1]), *more))
    with BrokerThread(tmp_path / "data", QUICK | {"sasl.users": "ann:secret"}) as broker:
        far = broker.address.replace("127.0.0.1", "far.test")
        refused = ready(far, "--user", "ann:guess").output
        assert ("refused the login" in refused, "set sasl.mechanism=PLAIN" in refused) == (True, True)
        assert "PLAIN login failed" not in caplog.text
        assert ready(far, "--user", "ann:secret").exit_code == 0
        asked = {"sasl.mechanism": "PLAIN"}
        assert ready(far, "--user", "ann:secret", folder=tmp_path, properties=asked).exit_code == 0


def test_a_broker_that_fails_to_prove_itself_is_not_given_the_password(tmp_path, monkeypatch):
    proofs = iter(range(100))
    monkeypatch.setattr(Scram, "server_final", lambda *_: f"v={next(proofs)}".encode())
    with BrokerThread(tmp_path, QUICK | {"sasl.users": "ann:secret"}) as broker:
        assert "did not prove" in ready(broker.address, "--user", "ann:secret").output


def test_at_a_terminal_the_password_is_asked_for(monkeypatch):
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    monkeypatch.setattr("click.termui.hidden_prompt_func", lambda _: "typed:unseen")
    assert security_of("ann", None).http_login("https://registry.test") == ("ann", "typed:unseen")


def test_a_user_that_cannot_be_used_is_explained(broker):
    for user, status, text in (("ann", 2, "NAME:PASSWORD"), (":hunter2", 2, "NAME:PASSWORD"), ("a:b", 1, "no login")):
        result = ready(broker.address, "--user", user)
        assert (result.exit_code, text in result.output, "hunter2" in result.output) == (status, True, False)


@pytest.mark.kafka_config(
    QUICK | {"sasl.users": "ann:secret", "ssl.local.ca": True, "sasl.enabled.mechanisms": "SCRAM-SHA-256,OAUTHBEARER"}
)
def test_librdkafkas_properties_log_in(kafka_broker, tmp_path):
    given = kafka_broker.client_settings("confluent-kafka") | {"security.protocol": "sasl_ssl"}
    given["sasl.mechanisms"] = given.pop("sasl.mechanism")
    stranger = {"ssl.ca.location": Authority(tmp_path / "other").path}
    for changes, arguments, text in (
        ({}, (), "is ready"),
        ({"sasl.password": "guess"}, (), "refused the login"),
        ({"sasl.password": "guess"}, ("--user", "ann:secret"), "is ready"),
        ({"security.protocol": "ssl"}, ("--user", "ann:secret"), "is ready"),
        ({"sasl.mechanisms": "PLAIN"}, ("--user", "ann:secret"), "takes SCRAM-SHA-256"),
        ({"sasl.mechanisms": "OAUTHBEARER", "sasl.oauthbearer.config": "principal=bob scope=a,b"}, (), "is ready"),
        (stranger | {"ssl.endpoint.identification.algorithm": "none"}, (), "not trusted"),
        (stranger | {"enable.ssl.certificate.verification": "false"}, (), "is ready"),
    ):
        result = ready(kafka_broker.bootstrap_servers, *arguments, folder=tmp_path, properties=given | changes)
        assert text in result.output, changes


def test_librdkafkas_properties_show_a_certificate(tmp_path):
    ca = Authority(tmp_path / "ca")
    own = ca.pem_store("ann", password="key-secret")
    settings = {"ssl.keystore.location": ca.pem_store("broker"), "ssl.truststore.location": ca.path}
    given = {"security.protocol": "ssl", "ssl.ca.pem": ca.path.read_text().replace("\n", "\\n")}
    given |= {"ssl.certificate.location": own, "ssl.key.location": own, "ssl.key.password": "key-secret"}
    with BrokerThread(
        tmp_path / "data", settings | {"listeners": "SSL://127.0.0.1:0", "ssl.client.auth": "required"}
    ) as broker:
        assert ready(broker.address, folder=tmp_path, properties=given).exit_code == 0
        absent = ready(broker.address, folder=tmp_path, properties=given | {"ssl.key.location": "absent.key"})
        assert "ssl.key.location: cannot read absent.key" in absent.output


def test_a_brokers_certificate_with_its_cas_own_subject_is_explained(tmp_path):
    ca = Authority(tmp_path / "ca")
    settings = {"listeners": "SSL://127.0.0.1:0", "ssl.keystore.location": ca.namesake_store()}
    with BrokerThread(tmp_path / "data", settings) as broker:
        given = {"security.protocol": "ssl", "ssl.ca.location": ca.path}
        assert "must differ from the CA's" in ready(broker.address, folder=tmp_path, properties=given).output
