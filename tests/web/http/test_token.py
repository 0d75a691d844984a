import re

import pytest

from kbroker.cli.rendering.terminal import BadInput
from kbroker.cli.serve.http_access import chosen_token
from tests.cli.running import serving
from tests.support.console import Console
from tests.support.processes import BrokerProcess
from tests.web.scenes import AUTHORIZER


def test_a_secured_broker_has_no_console_unless_asked(tmp_path):
    with serving("--temp", "--override", AUTHORIZER, cwd=tmp_path) as broker:
        pass
    assert "Console at" not in broker.output
    assert "--console turns it on" in broker.output


@pytest.mark.parametrize("authorization", ["", "Bearer", "Bearer wrong", "Bearer é", "Basic {}", "Bearer {}x"])
def test_nothing_is_read_or_changed_without_the_token(secured_console, authorization):
    headers = {"Authorization": authorization.format(secured_console.token)}
    for method, path in [("GET", "/api/topics"), ("GET", "/metrics"), ("POST", "/api/topics"), ("GET", "/nowhere")]:
        assert secured_console.send(method, path, {"name": "t"}, headers)[0] == 401
    for path in ("/", secured_console.script_path(), "/health"):
        assert secured_console.send("GET", path, headers=headers)[0] == 200
    assert secured_console.send("GET", "/api/topics/t")[0] == 404


def test_a_token_that_the_broker_made_is_printed_once(secured_console):
    assert secured_console.send("GET", "/metrics")[0] == 200
    assert re.fullmatch(r"[\w-]{32}", secured_console.token)
    assert secured_console.broker.log.count(secured_console.token) == 1


def test_a_chosen_token_guards_any_broker_and_is_never_printed(tmp_path, monkeypatch):
    monkeypatch.setenv("KBROKER_CONSOLE_TOKEN", '"s3cret+/="\r')
    with BrokerProcess(tmp_path, arguments=["--log-level", "debug"]) as broker:
        console = Console(broker)
        assert console.send("GET", "/api/broker")[0] == 401
        assert console.send("GET", "/api/broker", headers={"Authorization": "bearer s3cret+/="})[0] == 200
        assert "s3cret" not in broker.log


@pytest.mark.parametrize("token", ["", "two s3cret words"])
def test_a_token_that_no_header_could_hold_stops_the_start(token):
    with pytest.raises(BadInput, match="KBROKER_CONSOLE_TOKEN must be") as refusal:
        chosen_token({"KBROKER_CONSOLE_TOKEN": token})
    assert "s3cret" not in str(refusal.value)
