"""Java, librdkafka and the commands get their tokens from an OAuth 2 server, whose keys the broker fetches."""

import hashlib
import shutil
import subprocess
from pathlib import Path

import confluent_kafka
import pytest
from click.testing import CliRunner

from kbroker.cli import main
from kbroker.config.listener_security import LOGIN_MODULES
from tests.support.clients import Client, ClientError, Driver, Record
from tests.support.libraries import Library, cached_folder, java_driver
from tests.support.waiting import PATIENCE_S, wait_until

pytestmark = pytest.mark.full

SCRIPT = Path(__file__).with_name("issuer.mjs")
INSTALL = "npm install --silent --ignore-scripts --prefix . oauth2-mock-server@8.2.3"
PACKAGE = "org.apache.kafka.common.security.oauthbearer"
BEARER = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "OAUTHBEARER"}
# The scope to ask for, how far the broker's clock is ahead, and what the broker logs.
REFUSALS = [
    ("missigned", 0, "signature is wrong"),
    ("unsigned", 0, "its token is unsigned"),
    ("elsewhere", 0, "audience, 'billing', is not"),
    ("orders", 2 * 3600_000, "has expired"),
]


@pytest.fixture(scope="module")
def issuer():
    def fill(folder):
        folder.mkdir()
        shutil.copy(SCRIPT, folder)
        subprocess.run(INSTALL.split(), cwd=folder, check=True)

    folder = cached_folder(f"issuer-{hashlib.sha256(SCRIPT.read_bytes() + INSTALL.encode()).hexdigest()[:12]}", fill)
    pipe = subprocess.PIPE
    with subprocess.Popen(["node", folder / SCRIPT.name], stdin=pipe, stdout=pipe, text=True) as process:
        yield process.stdout.readline().strip()


@pytest.fixture
def settings(issuer):
    handler = f"{PACKAGE}.OAuthBearerValidatorCallbackHandler"
    return {
        "listeners": "SASL_PLAINTEXT://127.0.0.1:0",
        "sasl.enabled.mechanisms": "OAUTHBEARER",
        "listener.name.sasl_plaintext.oauthbearer.sasl.server.callback.handler.class": handler,
        "sasl.oauthbearer.jwks.endpoint.url": f"{issuer}/jwks",
        "sasl.oauthbearer.expected.issuer": issuer,
        "sasl.oauthbearer.expected.audience": "kafka",
        "authorizer.class.name": "StandardAuthorizer",
        "super.users": "User:shop",
        "connection.failed.authentication.delay.ms": 0,
    }


def as_java(issuer, scope, secret="secret"):
    options = f'clientId="shop" clientSecret="{secret}" scope="{scope}" extension_pool="a"'
    return BEARER | {
        "sasl.login.callback.handler.class": f"{PACKAGE}.OAuthBearerLoginCallbackHandler",
        "sasl.oauthbearer.token.endpoint.url": f"{issuer}/token",
        "sasl.jaas.config": f"{LOGIN_MODULES['OAUTHBEARER']} required {options};",
    }


def as_librdkafka(issuer, scope):
    own = {"method": "oidc", "client.id": "shop", "client.secret": "secret", "scope": scope}
    own["token.endpoint.url"] = f"{issuer}/token"
    return BEARER | {f"sasl.oauthbearer.{name}": value for name, value in own.items()}


@pytest.fixture
def java(issuer):
    program, *arguments = java_driver("4.4.0")
    allowed = f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={issuer}/token"
    driver = Driver(Library("java-4", lambda: [program, allowed, *arguments]))
    yield driver
    driver.kill()


def test_java_gets_in_only_with_a_good_token(broker, issuer, java, caplog):
    with Client(java, broker.address, as_java(issuer, "orders")) as client:
        assert client.produce("orders", [Record("hello")]) == [0]
    for scope, ahead_ms, logged in REFUSALS:
        broker.clock.ahead_ms = ahead_ms
        with (
            Client(java, broker.address, as_java(issuer, scope)) as client,
            pytest.raises(ClientError, match="invalid_token"),
        ):
            client.admin.topics()
        wait_until(lambda logged=logged: logged in caplog.text, logged)


def test_librdkafka_gets_in_with_a_good_token(broker, issuer):
    producer = confluent_kafka.Producer(as_librdkafka(issuer, "orders") | {"bootstrap.servers": broker.address})
    outcomes = []
    producer.produce("orders", b"hello", on_delivery=lambda error, _: outcomes.append(error))
    producer.flush(PATIENCE_S)
    assert outcomes == [None]


@pytest.mark.parametrize(("scope", "ahead_ms", "logged"), REFUSALS)
def test_librdkafka_is_kept_out(broker, issuer, caplog, scope, ahead_ms, logged):
    broker.clock.ahead_ms, errors = ahead_ms, []
    quiet = {"bootstrap.servers": broker.address, "error_cb": errors.append, "log_level": 0}
    producer = confluent_kafka.Producer(as_librdkafka(issuer, scope) | quiet)
    wait_until(lambda: (producer.poll(0.01), any("invalid_token" in each.str() for each in errors))[1], lambda: errors)
    wait_until(lambda: logged in caplog.text, logged)


def test_a_command_gets_its_token_with_either_librarys_properties(broker, issuer, tmp_path):
    for number, (properties, text) in enumerate(
        [
            (as_java(issuer, "orders"), "Created"),
            (as_librdkafka(issuer, "orders"), "Created"),
            (as_java(issuer, "missigned"), "refused the login"),
            (as_java(issuer, "orders", secret="guess"), "it answered 401; check the client's id"),
        ]
    ):
        (path := tmp_path / "client.properties").write_text("".join(f"{k}={v}\n" for k, v in properties.items()))
        arguments = ["topics", "create", f"t{number}", "-b", broker.address, "--command-config", str(path)]
        assert text in CliRunner().invoke(main, arguments).output
