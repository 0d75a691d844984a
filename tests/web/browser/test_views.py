"""Each view in real Chromium."""

import json

import pytest
from playwright.sync_api import expect

from kbroker_protocol.records import Record, build_batch
from tests.support.batches import batch_of
from tests.support.registry import record_schema
from tests.support.transactions import WireProducer
from tests.support.wire import Wire
from tests.web.browser.steps import assert_fits_a_narrow_window, press, send_message
from tests.web.scenes import HOSTILE, commit, join_alone

pytestmark = pytest.mark.full


def test_a_topic_is_created_written_to_purged_and_deleted(page, console):
    page.goto("/")
    press(page, "Create topic")
    page.get_by_label("Name").fill(HOSTILE)
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("<img")
    page.get_by_label("Name").fill("orders")
    page.get_by_label("Settings").fill("retention.ms = 7200000\n")
    press(page, "Create")
    expect(page.get_by_text("No messages yet")).to_be_visible()
    send_message(page, HOSTILE)
    expect(page.locator(".record")).to_contain_text([HOSTILE])
    page.get_by_role("link", name="Settings").click()
    expect(page.get_by_role("row", name="set on this topic")).to_contain_text("7200000 (2 hours)")
    assert_fits_a_narrow_window(page)
    page.get_by_role("link", name="Partitions", exact=True).click()
    expect(page.get_by_role("table", name="Segments")).to_contain_text("0 to 0")
    press(page, "Purge")
    page.keyboard.press("Enter")  # Cancel has the focus
    assert console.get("/api/topics/orders")["message_count"] == 1
    press(page, "Purge")
    press(page, "Purge topic")
    page.get_by_role("link", name="Messages").click()
    expect(page.get_by_text("No messages yet")).to_be_visible()
    press(page, "Delete")
    press(page, "Delete topic")
    expect(page.get_by_role("heading", name="Topics", exact=True)).to_be_visible()
    assert console.send("GET", "/api/topics/orders")[0] == 404


def test_messages_are_laid_out_and_opened_by_keyboard(page, wire):
    wire.create_topic("t")
    hostile, json = HOSTILE.encode(), b'{"id":12345678901234567890,"tags":["<img>"]}'
    records = [Record(value=b"x" * 100_000), Record(value=b"\0\xffA"), Record(hostile, json, [(HOSTILE, hostile)])]
    wire.produce("t", build_batch(records))
    page.goto("/#/topics/t")
    page.locator("summary").first.focus()
    page.keyboard.press("Enter")
    assert (
        page.locator("pre").first.inner_text() == '{\n  "id": 12345678901234567890,\n  "tags": [\n    "<img>"\n  ]\n}'
    )
    expect(page.locator(".parts")).to_contain_text(f"{HOSTILE}: {HOSTILE}")
    page.locator("summary").nth(1).click()
    expect(page.locator("pre.hex")).to_contain_text("00 ff 41")
    page.locator("summary").last.click()
    expect(page.locator("pre").last).to_have_text("x" * 100_000)
    with page.expect_download() as download:
        page.locator(".record").last.get_by_role("button", name="Download value").click()
    assert download.value.path().read_bytes() == b"x" * 100_000
    assert download.value.suggested_filename == "t-0-0.value"
    assert_fits_a_narrow_window(page)


def test_messages_are_paged_filtered_and_jumped_to_by_address(page, wire):
    wire.create_topic("t", configs={"retention.ms": -1})
    wire.produce("t", build_batch(Record(b"k%d" % n, b"value %d." % n, timestamp_ms=60_000 * n) for n in range(70)))
    page.goto("/#/topics/t")
    rows = page.locator(".record")
    expect(rows.first).to_contain_text("value 69.")
    press(page, "Show older")
    expect(rows).to_have_count(70)
    searches = [("Text", "UE 7.", 7), ("Key", "k6", 6), ("From offset", "9", 9), ("From time", "1970-01-01T00:05", 5)]
    for label, typed, first in searches:
        page.get_by_label(label, exact=True).fill(typed)
        press(page, "Search")
        expect(rows.first).to_contain_text(f"value {first}.")
        page.reload()
        expect(rows.first).to_contain_text(f"value {first}.")
        press(page, "Clear")
        expect(rows.first).to_contain_text("value 69.")


def test_the_tail_follows_a_transaction_to_its_end(page, wire):
    page.goto("/#/topics/t")
    expect(page.get_by_text("There is no such topic")).to_be_visible()
    wire.create_topic("t")
    expect(page.get_by_text("No messages yet")).to_be_visible()
    producer = WireProducer(wire).start()
    producer.write("t", b"doomed")
    expect(page.locator(".record .badge")).to_have_text(["open transaction"])
    producer.abort()
    expect(page.locator(".record .badge")).to_have_text(["aborted"])


def test_the_tail_waits_while_a_message_is_open(page, wire):
    wire.create_topic("t")
    wire.produce("t", batch_of(b"first"))
    page.goto("/#/topics/t")
    page.locator("summary").click()
    expect(page.get_by_text("paused while a message is open")).to_be_visible()
    wire.produce("t", batch_of(b"second"))
    for count in (2, 3):  # two refreshes of the heading, and so a turn of the tail
        expect(page.locator(".facts")).to_contain_text(f"{count} messages")
        wire.produce("t", batch_of(b"more"))
    assert page.locator(".record").count() == 1
    page.locator("summary").click()
    expect(page.locator(".record")).to_have_count(4)


def test_a_group_shows_its_lag_members_and_rebalances(page, console, wire):
    page.goto("/#/groups")
    expect(page.get_by_text("No groups yet")).to_be_visible()
    wire.create_topic("t")
    wire.produce("t", batch_of(b"a", b"b", b"c"))
    commit(wire, HOSTILE, "t", 1)
    wire.client_id = HOSTILE
    join_alone(wire, HOSTILE, "t")
    page.get_by_role("link", name="<img").click()
    expect(page.get_by_role("table", name="Lag").get_by_role("cell")).to_have_text(
        ["t-0", "2", "", "1", "not seen", "3", HOSTILE]
    )
    expect(page.get_by_role("img", name="Total lag, at most 2")).to_be_visible()
    expect(page.get_by_role("table", name="Members")).to_contain_text("t: 0")
    console.post("/api/rebalance", group=HOSTILE)
    reasons = page.get_by_role("table", name="Rebalances").locator("tbody tr")
    expect(reasons).to_contain_text(["A rebalance was forced", "A member joined"])
    assert_fits_a_narrow_window(page)
    page.get_by_role("link", name="t-0").click()
    expect(page.locator(".record")).to_have_count(2)
    expect(page.get_by_text("Read by")).to_contain_text(HOSTILE)


def test_a_connection_shows_its_errors_even_once_closed(page, console):
    page.goto("/#/connections")
    expect(page.get_by_text("No client is connected")).to_be_visible()
    with Wire(console.broker.address, HOSTILE) as wire:
        wire.fetch(HOSTILE)
        expect(page.get_by_role("table", name="Open connections")).to_contain_text(HOSTILE)
    expect(page.get_by_role("table", name="Errors")).to_contain_text("topic or partition does not exist")
    assert_fits_a_narrow_window(page)


def test_a_token_comes_from_the_printed_address_or_is_asked_for(browser, secured_console):
    console = secured_console
    console.post("/api/topics/secrets/records", value="hush")
    with browser.new_context(base_url=console.url) as context:
        page = context.new_page()
        page.goto(f"/#token={console.token}")
        page.get_by_role("link", name="secrets").click()
        page.locator("summary").click()
        with page.expect_download() as download:
            press(page, "Download value")
        assert download.value.path().read_bytes() == b"hush"
        page.go_back()
        assert console.token not in page.url
    with browser.new_context(base_url=console.url) as context:
        page = context.new_page()
        page.goto("/#/topics/secrets")
        page.get_by_label("Token").fill("wröng €")
        press(page, "Open the console")
        expect(page.get_by_role("alert")).to_have_text("That is not the console's token.")
        page.get_by_label("Token").fill(f"{console.token} ")
        press(page, "Open the console")
        expect(page.locator(".record")).to_contain_text("hush")


def test_a_button_crashes_a_leader_and_the_views_follow(cluster_page, cluster_console):
    page = cluster_page
    page.goto("/")
    expect(page.get_by_text("No topics yet").or_(page.get_by_role("table"))).to_be_visible()
    press(page, "Create topic")
    page.get_by_label("Name").fill("orders")
    page.get_by_label("Replication factor").fill("2")
    press(page, "Create")
    expect(page.get_by_text("No messages yet")).to_be_visible()
    cluster_console.post("/api/topics/orders/records", value="a")
    leader, heir = cluster_console.get("/api/topics/orders/partitions")["partitions"][0]["in_sync"]

    page.get_by_role("link", name="Brokers").click()
    press(page, f"Crash broker {leader}")
    expect(page.get_by_role("row", name=f"Broker {leader} down")).to_be_visible()
    election = page.get_by_role("table", name="Elections").get_by_role("row", name="orders-0")
    expect(election).to_contain_text(f"{leader} → {heir}")
    expect(election).to_contain_text(f"broker {leader} crashed")
    assert_fits_a_narrow_window(page)

    cluster_console.post("/api/topics/orders/records", value="b")
    election.get_by_role("link").click()
    expect(page.get_by_text("1 under-replicated")).to_be_visible()
    expect(page.get_by_role("table", name="Partitions")).to_contain_text(f"Broker {heir}")
    replicas = page.get_by_role("table", name="Replicas").locator("tbody tr")
    expect(replicas).to_contain_text([f"broker {leader}out of sync011", f"broker {heir}leader022"])
    assert_fits_a_narrow_window(page)

    page.get_by_role("link", name="Brokers").click()
    press(page, f"Start broker {leader}")
    expect(page.get_by_role("row", name=f"Broker {leader} running")).to_be_visible()


def test_one_broker_shows_nothing_of_replication(page, console):
    console.post("/api/topics", name="orders")
    page.goto("/#/topics/orders/partitions")
    expect(page.get_by_role("table")).to_have_count(2)
    expect(page.get_by_role("link", name="Brokers")).to_be_hidden()
    expect(page.get_by_role("columnheader", name="Leader")).to_have_count(0)


def test_messages_without_a_leader_are_explained_and_shown_once_it_is_back(cluster_page, cluster_console):
    cluster_console.post("/api/topics", name="orders", replication_factor=1)
    cluster_console.post("/api/topics/orders/records", value="kept")
    leader = cluster_console.get("/api/topics/orders/partitions")["partitions"][0]["leader"]
    cluster_console.post(f"/api/brokers/{leader}/crash")
    cluster_page.goto("/#/topics/orders")
    expect(cluster_page.locator("main").get_by_text("orders-0 has no leader")).to_be_visible()
    cluster_console.post(f"/api/brokers/{leader}/start")
    expect(cluster_page.locator(".record")).to_contain_text(["kept"])


def test_json_is_sent_as_avro_and_read_back_and_its_versions_are_compared(registry_page, registry_console, schemas):
    page = registry_page
    schemas.register("orders-value", record_schema("Order", note="string", gone="int"))
    schemas.register("orders-value", record_schema("Order", note="string"))
    schemas.register("<img src=x>", '"int"')
    registry_console.post("/api/topics/orders/records", value={"hex": "0000000063ff"})
    page.goto("/#/topics/orders")
    press(page, "Send message")
    expect(page.get_by_label("Encode the value")).to_have_value("orders-value")
    page.get_by_role("dialog").get_by_role("textbox", name="Value").fill(json.dumps({"note": HOSTILE}))
    press(page, "Send")
    expect(page.locator(".record")).to_contain_text(['Order {"note":"<img', "schema 99"])
    page.locator(".record summary").last.click()
    expect(page.get_by_text("Not decoded: Schema 99 not found.")).to_be_visible()
    page.locator(".record summary").first.click()
    page.get_by_role("link", name="orders-value, version 2").click()
    page.get_by_label("Changes since").select_option("1")
    expect(page.locator("del").filter(has_text='"gone"')).to_be_visible()
    assert_fits_a_narrow_window(page)
    page.get_by_role("link", name="Schemas").click()
    page.get_by_role("link", name="<img src=x>").click()
    expect(page.locator(".schema")).to_have_text('"int"')
