"""The console never shows what is not so."""

import signal
from contextlib import closing

import pytest
from confluent_kafka import Consumer, TopicPartition
from playwright.sync_api import expect

from kbroker_protocol.records import Record, build_batch
from tests.support.batches import batch_of
from tests.support.waiting import wait_until
from tests.web.browser.steps import press, rows_of, top_of

pytestmark = pytest.mark.full

TOPIC = "/api/topics/t"


def watch(page, wire, count, **configs):
    wire.create_topic("t", configs=configs)
    wire.produce("t", batch_of(*(b"old %d." % n for n in range(count))))
    page.goto("/#/topics/t")
    expect(page.locator(".record").first).to_contain_text(f"old {count - 1}.")
    return page.locator(".record")


@pytest.mark.parametrize("ending", [("POST", "/api/reset"), ("DELETE", TOPIC)], ids=["reset", "delete"])
def test_a_topic_that_is_made_again_shows_its_own_records(page, console, wire, ending):
    rows = watch(page, wire, 2)
    page.context.set_offline(True)  # or the page might see the moment without a topic, and not need its id
    console.call(*ending)
    wire.create_topic("t")
    wire.produce("t", batch_of(b"new 0", b"new 1"))
    page.context.set_offline(False)
    expect(rows).to_contain_text(["new 1", "new 0"])
    expect(rows).to_have_count(2)


@pytest.mark.parametrize(
    "ending",
    [("DELETE", f"{TOPIC}/records"), ("POST", "/api/advance-time", {"duration_ms": 30 * 86_400_000})],
    ids=["purge", "expiry"],
)
def test_records_leave_the_list_with_the_log_even_while_one_is_open(page, console, wire, ending):
    rows = watch(page, wire, 60)
    rows.first.click()
    console.call(*ending)
    expect(page.get_by_text("No messages yet")).to_be_visible()
    expect(rows).to_have_count(0)
    expect(page.get_by_role("button", name="Show older")).to_be_hidden()


def test_records_that_compaction_removes_leave_the_list(page, console, wire):
    wire.create_topic("t", 2, {"cleanup.policy": "compact", "segment.ms": 60_000})
    for index, key, value in (1, "a", "kept"), (1, "b", "replaced"), (0, "c", "elsewhere"), (1, "b", "latest"):
        console.post(f"{TOPIC}/records", key=key, value=value, partition=index)
    page.goto("/#/topics/t")
    rows = page.locator(".record")
    expect(rows).to_have_count(4)
    console.post("/api/advance-time", duration_ms=120_000)
    console.post(f"{TOPIC}/records", key="d", value="in a new segment", partition=1)
    console.post("/api/advance-time", duration_ms=120_000)
    expect(rows.filter(has_text="replaced")).to_have_count(0)
    expect(rows).to_have_count(4)


def test_a_search_from_a_time_finds_what_is_written_later(page, console, wire):
    rows = watch(page, wire, 1, **{"retention.ms": -1})
    page.get_by_label("From time").fill("2001-01-01T00:00")
    press(page, "Search")
    expect(page.get_by_text("No messages match")).to_be_visible()
    console.post(f"{TOPIC}/records", value="too early", timestamp_ms=5)
    console.post(f"{TOPIC}/records", value="by itself")
    expect(rows).to_contain_text(["by itself"])
    page.get_by_label("Live tail").uncheck()
    console.post(f"{TOPIC}/records", value="on request")
    press(page, "Search")
    expect(rows).to_contain_text(["by itself", "on request"])
    expect(rows).to_have_count(2)


def test_no_address_is_shown_before_the_real_one(page, console):
    page.route("**/api/broker", lambda route: route.abort())
    page.goto("/#/connections")
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    assert "bootstrap.servers" not in page.locator("body").inner_text()
    page.unroute("**/api/broker")
    expect(page.get_by_text(f"bootstrap.servers=localhost:{console.broker.port}")).to_be_visible()


def test_a_consumer_that_has_not_committed_is_shown_where_it_fetches(page, console, wire):
    wire.create_topic("t")
    wire.produce("t", batch_of(*[b"v"] * 1000))
    with closing(Consumer({"bootstrap.servers": console.broker.address, "group.id": "g"})) as consumer:
        consumer.subscribe(["t"])
        wait_until(lambda: consumer.poll(0.02) or consumer.assignment(), "an assignment")
        page.goto("/#/groups?id=g")
        expect(page.locator(".facts b").first).to_have_text("0")
        expect(rows_of(page, "Lag").get_by_role("cell")).to_contain_text(["t-0", "0", "", "nothing", "1000", "1000"])
        expect(page.get_by_role("img", name="Total lag, at most 0")).to_be_visible()
        [group] = console.get("/api/groups")["groups"]
        assert (group["lag"], group["behind"]) == (1000, 0)
        assert console.send("GET", "/api/wait/caught-up?group=g&timeout_ms=0")[0] == 412


def test_a_consumer_that_assigns_itself_one_partition_is_not_behind_on_the_others(page, console, wire):
    wire.create_topic("t", 2)
    wire.produce("t", batch_of(b"mine"))
    wire.produce("t", build_batch([Record(value=b"v")] * 1000), 1)
    with closing(Consumer({"bootstrap.servers": console.broker.address, "group.id": "g"})) as consumer:
        consumer.assign([TopicPartition("t", 0, 0)])
        consumer.commit(wait_until(lambda: consumer.poll(0.02), "its record"), asynchronous=False)
        page.goto("/#/groups?id=g")
        expect(rows_of(page, "Lag")).to_contain_text(["a consumer that assigned itself", "no position"])
        expect(page.locator(".facts b").first).to_have_text("0")
        page.get_by_role("link", name="Groups").click()
        expect(rows_of(page, "Groups").locator("[data-title=Lag]")).to_have_text("0")
        assert console.get("/api/groups")["groups"][0]["lag"] == 1000


def test_a_suspended_broker_is_said_not_to_answer(page, console, wire):
    watch(page, wire, 1)
    console.broker.process.send_signal(signal.SIGSTOP)
    try:
        expect(page.get_by_role("alert")).to_contain_text("The broker does not answer. What you see is from")
        expect(page.locator("main")).to_have_css("opacity", "0.45")
    finally:
        console.broker.process.send_signal(signal.SIGCONT)
    expect(page.get_by_role("alert")).to_be_hidden()


def test_a_record_joins_a_long_list_without_moving_it(page, console, wire):
    rows = watch(page, wire, 850)
    for count in range(100, 851, 50):
        page.locator("#more").dispatch_event("click")
        page.wait_for_function("count => document.querySelectorAll('.record').length === count", arg=count)
    read = rows.locator("summary", has_text="old 400.")
    read.focus()
    top = top_of(read)
    console.post(f"{TOPIC}/records", value="new")
    expect(rows).to_have_count(851)
    expect(read).to_be_focused()
    assert top_of(read) == pytest.approx(top, abs=1)


def test_a_flood_waits_until_the_reader_is_at_the_top(page, wire):
    rows = watch(page, wire, 50)
    rows.last.scroll_into_view_if_needed()
    wire.produce("t", batch_of(*(b"new %d." % n for n in range(600))))
    expect(page.get_by_text("paused until you scroll to the top")).to_be_attached()
    expect(rows.first).to_contain_text("old 49.")
    page.evaluate("scrollTo(0, 0)")
    expect(rows.first).to_contain_text("new 599.")
    expect(rows).to_have_count(50)


def test_a_message_for_a_deleted_topic_is_refused(page, console, wire):
    watch(page, wire, 1)
    press(page, "Send message")
    console.call("DELETE", TOPIC)
    press(page, "Send")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_have_text("There is no topic named 't'.")
    assert console.send("GET", TOPIC)[0] == 404
    wire.create_topic("t")
    press(page, "Send")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("now another topic")
    assert console.get(TOPIC)["message_count"] == 0


def test_a_link_with_an_old_token_is_refused_and_signs_nobody_out(page_of, secured_console):
    first = page_of(secured_console)
    first.goto("/#token=old")
    expect(first.get_by_text("This link was refused")).to_be_visible()
    expect(first.get_by_label("Token")).to_be_focused()
    first.goto(f"/#token={secured_console.token}")
    expect(first.get_by_role("heading", name="Topics", exact=True)).to_be_visible()
    second = first.context.new_page()
    second.goto("/#token=old")
    expect(second.get_by_text("That is not the console's token.")).to_be_visible()
    second.close()
    secured_console.post("/api/topics", name="still-signed-in")
    expect(first.get_by_role("link", name="still-signed-in")).to_be_visible()
