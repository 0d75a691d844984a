"""Why a group rebalances, which client fails, and what a message holds."""

import json
from contextlib import ExitStack, closing

import pytest
from confluent_kafka import Consumer
from playwright.sync_api import expect

from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.heartbeat import HeartbeatRequest
from kbroker_protocol.messages.join_group import JoinGroupRequest, JoinGroupRequestProtocol
from kbroker_protocol.messages.metadata import MetadataRequest, MetadataRequestTopic
from kbroker_protocol.messages.sasl_handshake import SaslHandshakeRequest
from kbroker_protocol.records import Record, build_batch
from tests.groups.consumers import WireConsumer
from tests.support.batches import batch_of
from tests.support.console import Console
from tests.support.processes import BrokerProcess
from tests.support.waiting import wait_until
from tests.support.wire import Wire
from tests.web.browser.steps import assert_fits_a_narrow_window, press, rows_of, send_message

pytestmark = pytest.mark.full


def joining(session_ms, member_id=""):
    protocols = [JoinGroupRequestProtocol("range", b"")]
    return JoinGroupRequest("g", session_ms, 300_000, member_id, protocol_type="consumer", protocols=protocols)


def test_a_worker_that_keeps_dying_is_named_and_the_healthy_one_is_not(page, console):
    def join_count():
        return sum(each["reason"] == "a member joined" for each in console.get("/api/group", id="g")["events"])

    with Wire(console.broker.address, "healthy") as healthy:
        member_id = healthy.call(joining(300_000), 3).member_id
        for count, session_ms in enumerate([200, 200, 200, 300_000], 2):
            with Wire(console.broker.address, "worker") as worker:
                worker.send(joining(session_ms), 3)
                wait_until(lambda count=count: join_count() == count, "the worker's join")
                healthy.call(joining(300_000, member_id), 3)
                worker.receive()
    page.goto("/#/groups?id=g")
    expect(page.get_by_text("Client 'worker' has stopped without leaving the group 3 times")).to_contain_text("crash")
    removals = rows_of(page, "Rebalances").filter(has_text="sent no heartbeat")
    expect(removals).to_contain_text(["worker at 127.0.0.1"] * 3)
    expect(page.locator("main .notice")).to_have_count(1)
    assert_fits_a_narrow_window(page)


def test_a_consumer_that_keeps_overrunning_its_poll_interval_is_noticed(page, console, wire):
    wire.create_topic("t")
    # Statistics wake librdkafka's main thread, which would otherwise be late for so short a session.
    common = {"bootstrap.servers": console.broker.address, "client.id": "slow", "statistics.interval.ms": 50}
    common |= {"max.poll.interval.ms": 600}
    settings = {"classic": {"session.timeout.ms": 600, "heartbeat.interval.ms": 50}, "consumer": {}}

    def overrun_again():
        for consumer in consumers * 10:
            consumer.poll(0.01)
        return all("max.poll" in str(console.get("/api/group", id=name)["warnings"]) for name in settings)

    with ExitStack() as stack:
        consumers = [
            stack.enter_context(closing(Consumer(common | {"group.id": name, "group.protocol": name} | own)))
            for name, own in settings.items()
        ]
        for consumer in consumers:
            consumer.subscribe(["t"])
            wait_until(lambda consumer=consumer: consumer.poll(0.02) or consumer.assignment(), "an assignment")
        wait_until(overrun_again, "both warnings", interval_s=1.2)
    for name in settings:
        page.goto(f"/#/groups?id={name}")
        expect(page.get_by_text(f"{name} protocol")).to_be_visible()
        expect(page.get_by_text("Client 'slow' has dropped out")).to_contain_text("max.poll.interval.ms")


def test_each_group_keeps_its_own_history_and_says_what_was_dropped(page, console, wire):
    wire.create_topic("t")
    wire.client_id = "shipping"
    for group, count in ("quiet", 1), ("busy", 260):
        for number in range(count):
            member = WireConsumer(wire, f"random-{number}", group)
            assert member.join("t") == member.leave() == ErrorCode.NONE
    page.goto("/#/groups?id=quiet")
    expect(rows_of(page, "Rebalances")).to_contain_text(["A member leftshipping at 127.0.0.1", "A member joined"])
    page.goto("/#/groups?id=busy")
    expect(page.get_by_text("420 earlier events had to be dropped")).to_be_visible()
    expect(page.locator("main .notice")).to_have_count(0)


def test_a_retrying_client_is_one_row_and_routine_errors_come_last_and_fade(page, console, wire):
    console.post("/api/faults", api="Heartbeat", error="REBALANCE_IN_PROGRESS")
    wire.client_id = "a-member"
    wire.call(HeartbeatRequest("g", 1, "m"))
    with Wire(console.broker.address, "misspelt") as once:
        once.fetch("odrers")
    for _ in range(60):
        with Wire(console.broker.address, "retrying") as again:
            again.call(SaslHandshakeRequest("PLAIN"))
    page.goto("/#/connections")
    rows = rows_of(page, "Errors")
    expect(rows).to_contain_text(["odrers", "Set security.protocol=PLAINTEXT", "REBALANCE_IN_PROGRESS"])
    expect(rows.locator("[data-title=Times]")).to_have_text(["1", "60", "1"])
    console.post("/api/advance-time", duration_ms=60_000)
    expect(rows).to_have_count(2)


def test_a_client_is_told_which_login_the_listener_wants(page_of, tmp_path):
    with BrokerProcess(tmp_path, arguments=["--console", "--user", "ann:secret"]) as broker:
        with Wire(broker.address, "kerberos") as wrong, Wire(broker.address, "plaintext") as without:
            wrong.call(SaslHandshakeRequest("GSSAPI"))
            without.send(MetadataRequest())
            assert without.is_closed_by_broker()
        page = page_of(console := Console(broker))
        page.goto(f"/#token={console.token}")
        page.get_by_role("link", name="Connections").click()
        expect(page.get_by_text("Set sasl.mechanism to")).to_contain_text("PLAIN")
        expect(page.get_by_role("row", name="set security.protocol=SASL_PLAINTEXT")).to_contain_text("plaintext")


def test_a_hint_is_dismissed_or_expires(page, console, wire):
    for name, typo in ("orders", "odrers"), ("invoices", "invoice"):
        console.post(f"/api/topics/{name}/records", value="v")
        wire.call(MetadataRequest([MetadataRequestTopic(name=typo)], allow_auto_topic_creation=False), 9)
    page.goto("/")
    hints = page.locator("#notices p")
    expect(hints).to_contain_text(["odrers", "invoice"])
    press(hints.first, "Dismiss")
    expect(hints).to_have_count(1)
    page.reload()
    expect(hints).to_contain_text("invoice")
    console.post("/api/advance-time", duration_ms=600_000)
    expect(hints).to_have_count(0)


def test_an_open_message_shows_all_of_a_large_value_a_long_key_and_a_stack_trace(page, wire):
    value = {"lines": [{"number": n} for n in range(20_000)]}
    key, trace = "k" * 3000 + "end", "Failure\n\tat One.run()\n    at  Two.run()\n" * 50
    wire.create_topic("t")
    wire.produce("t", build_batch([Record(key.encode(), json.dumps(value).encode(), [("trace", trace.encode())])]))
    page.goto("/#/topics/t")
    page.locator("summary").click()
    expect(page.locator("pre").last).to_have_text(key)
    assert page.locator("pre").first.text_content() == json.dumps(value, indent=2)
    assert page.locator(".header").inner_text() == f"trace: {trace}"
    expect(page.get_by_text("Cut short")).to_have_count(0)
    assert_fits_a_narrow_window(page)


def test_a_search_ignores_any_case_and_takes_a_key_as_it_is_shown(page, wire):
    wire.create_topic("t")
    wire.produce("t", build_batch([Record(b"\0\xffA", b"binary"), Record(value="MÜLLER".encode()), Record(value=b"x")]))
    page.goto("/#/topics/t")
    page.locator("summary").last.click()
    for label, typed, found in ("Key", page.locator("pre").last.inner_text(), "binary"), ("Text", "müller", "MÜLLER"):
        page.get_by_label(label, exact=True).fill(typed)
        press(page, "Search")
        expect(page.locator(".record")).to_contain_text(found)
        press(page, "Clear")
        expect(page.locator(".record")).to_have_count(3)


def test_errors_use_the_words_of_the_screen(page, wire):
    wire.create_topic("t", configs={"cleanup.policy": "compact"})
    wire.produce("t", batch_of(b"v"))
    for query, words in [
        ("offset=1&time_ms=1", "Fill in From offset or From time, but not both."),
        ("time_ms=-1", "The time must be a date in 1970 or later."),
        ("partition=-1", "The partition must be at least 0."),
        ("offset=x", "The offset must be a whole number."),
    ]:
        page.goto(f"/#/topics/t?{query}")
        expect(page.locator("main .bad")).to_have_text(words)
    send_message(page, "without a key")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_have_text(
        "A compacted topic needs a key on every record."
    )
