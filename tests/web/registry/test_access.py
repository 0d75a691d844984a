"""Turning the registry on, and who may call it."""

import re
import socket
import ssl
import subprocess
import sys

import httpx2
import pytest
from confluent_kafka.admin import AdminClient, ScramCredentialInfo, ScramMechanism, UserScramCredentialUpsertion
from confluent_kafka.schema_registry import SchemaRegistryClient

from tests.support.console import Console
from tests.support.processes import BrokerProcess, free_ports
from tests.support.registry import RegistryClient, url_of
from tests.support.waiting import PATIENCE_S, wait_until


def test_it_is_off_and_not_loaded_unless_asked_for(tmp_path, monkeypatch):
    monkeypatch.setenv("KBROKER_REGISTRY_PORT", "tcp://127.0.0.1:8081")  # as Kubernetes sets it
    with BrokerProcess(tmp_path, python_options=["-X", "importtime"]) as broker:
        wait_until(lambda: "Ctrl-C" in broker.log, "the ready lines")
        assert "kbroker.server" in broker.log
        assert not re.search(r"Schema Registry|kbroker\.schemas", broker.log)


def test_the_variable_picks_the_port_and_other_sites_are_refused(tmp_path, monkeypatch):
    [port] = free_ports(1)
    monkeypatch.setenv("KBROKER_REGISTRY_PORT", str(port))
    with BrokerProcess(tmp_path, arguments=["--no-console", "--console-allow-host", "schemas"]) as broker:
        assert url_of(broker) == f"http://localhost:{port}"
        with RegistryClient(url_of(broker)) as registry:
            assert registry.get("/subjects", headers={"Host": "schemas:8081"}).json() == []
            assert registry.refusal("GET", "/subjects", headers={"Host": "other.example"})[0] == 403
            assert registry.refusal("PUT", "/mode", headers={"Origin": "http://other.example"})[0] == 403
        assert broker.stop() == 0


def test_in_a_container_the_variable_turns_it_on_for_the_services_name(tmp_path, monkeypatch):
    [port] = free_ports(1)
    monkeypatch.setenv("KBROKER_REGISTRY_PORT", str(port))
    monkeypatch.setenv("KAFKA_ADVERTISED_LISTENERS", "PLAINTEXT://Broker:9092")
    with BrokerProcess(tmp_path, arguments=["--kafka-env"]), RegistryClient(f"http://127.0.0.1:{port}") as registry:
        assert registry.get("/subjects", headers={"Host": "broker:8081"}).json() == []
        assert registry.refusal("GET", "/subjects", headers={"Host": "other:8081"})[0] == 403


def test_a_taken_port_stops_the_start():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        flags = ["--temp", "--port", "0", "--registry-port", str(taken.getsockname()[1])]
        command = [sys.executable, "-m", "kbroker", *flags]
        finished = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S)
    assert finished.returncode == 1
    assert "pass another --registry-port" in finished.stderr


def test_a_secured_broker_serves_https_to_a_user_or_the_consoles_token(tmp_path):
    with BrokerProcess(tmp_path, arguments=["--registry", "--console", "--tls", "--user", "alice:sé:cret"]) as broker:
        url, token = url_of(broker), Console(broker).token
        assert f"or the token {token}\n" in broker.log
        ca = re.search(r"ssl\.ca\.location\W+?(/[^\s\"']+)", broker.log)[1]
        with RegistryClient(url, ssl.create_default_context(cafile=ca)) as registry:
            assert registry.get("/subjects").headers["WWW-Authenticate"].startswith("Basic")
            for login in (("alice", "sé:cret"), ("anyone", token)):
                assert registry.get("/subjects", auth=login).json() == []
            assert registry.get("/subjects", headers={"Authorization": f"Bearer {token}", "Origin": url}).json() == []
            for login in (None, ("alice", "wrong"), ("bob", "sé:cret"), ("bob", "")):
                assert registry.refusal("GET", "/subjects", auth=login)[0] == 401
            for header in ("Bearer wrong", "Bearer", "Basic ?", "Basic /w==", b"Basic \xff", b"Bearer \xff"):
                assert registry.refusal("GET", "/", headers={"Authorization": header})[0] == 401
        with RegistryClient(url.replace("https", "http")) as plain, pytest.raises(httpx2.TransportError):
            plain.get("/subjects")


def test_a_scram_user_whom_a_client_added_may_log_in(kafka_broker_factory):
    broker = kafka_broker_factory({"sasl.users": "alice:secret"})
    admin = AdminClient(broker.client_settings("confluent-kafka"))
    added = UserScramCredentialUpsertion("bob", ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096), b"hidden")
    admin.alter_user_scram_credentials([added])["bob"].result()
    with RegistryClient(broker.schema_registry_url) as registry:
        assert registry.get("/subjects", auth=("bob", "hidden")).json() == []
        for login in (None, ("bob", "secret")):
            assert registry.refusal("GET", "/subjects", auth=login)[0] == 401


def test_the_fixtures_url_has_a_token_where_no_user_has_a_password(kafka_broker_factory):
    broker = kafka_broker_factory({"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer"})
    with SchemaRegistryClient({"url": broker.schema_registry_url}) as client:
        assert client.get_subjects() == []
    with RegistryClient(re.sub("//.*@", "//", broker.schema_registry_url)) as stranger:
        assert stranger.refusal("GET", "/subjects")[0] == 401
