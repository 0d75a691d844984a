"""What the console changes, and that it keeps the user's place."""

import re

import pytest
from playwright.sync_api import expect

from kbroker_protocol.records import Record, build_batch
from tests.groups.streams import WireStreams, settle
from tests.support.batches import batch_of, records_in
from tests.support.share import configure_group
from tests.support.wire import Wire
from tests.web.browser.steps import assert_fits_a_narrow_window, press, rows_of, top_of
from tests.web.scenes import HOSTILE, commit, join_alone

pytestmark = pytest.mark.full


def test_a_setting_is_changed_and_put_back_and_partitions_are_added(page, console, wire):
    wire.create_topic("t", configs={"segment.ms": 60_000})
    page.goto("/#/topics/t/settings")
    overridden = page.get_by_role("row", name="set on this topic")
    press(page, "Edit retention.ms")
    expect(page.get_by_role("dialog")).to_contain_text("deleted for good")
    page.keyboard.type("soon\n")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("retention.ms")
    page.get_by_label("Value").fill("7200000")
    press(page, "Save")
    expect(overridden).to_contain_text(["7200000 (2 hours)", "segment.ms"])
    expect(page.get_by_role("button", name="Edit retention.ms")).to_be_focused()
    press(page, "Edit retention.ms")
    page.get_by_label("Use the broker's default").check()
    press(page, "Save")
    expect(overridden).to_have_text([re.compile("^segment.ms")])
    press(page, "Add partitions")
    page.get_by_label("Partitions in all").fill("3")
    press(page, "Add")
    expect(page.locator(".facts")).to_contain_text("3 partitions")
    assert not wire.produce("t", batch_of(b"v"), 2).error_code


def test_a_compacted_topic_takes_tombstones_and_is_purged(page, wire):
    wire.create_topic("t", 2, {"cleanup.policy": "compact"})
    wire.produce("t", build_batch([Record(long_key := b"\0\xff" * 1000, b"v")]), 1)
    page.goto("/#/topics/t")
    page.locator("summary").click()
    expect(page.get_by_text("Cut short")).to_have_count(0)
    press(page, "Send tombstone")
    press(page, "Send")
    expect(page.get_by_role("link", name="t, partition 1, offset 1")).to_be_visible()
    assert [(each.key, each.value) for each in records_in(wire.fetch("t", 1, 1))] == [(long_key, None)]
    page.locator("summary").click()
    press(page, "Send message")
    page.get_by_label("Tombstone").check()
    page.get_by_role("dialog").get_by_role("textbox", name="Key").fill("typed")
    press(page, "Send")
    expect(page.locator(".record", has_text="typed")).to_contain_text("null (a tombstone)")
    press(page, "Purge")
    press(page, "Purge topic")
    expect(page.get_by_text("No messages yet")).to_be_visible()


def test_a_dead_letter_is_sent_again_whole_and_the_confirmation_links_to_it(page, wire):
    letter = Record(b"\0key", b"\xff" * 20_000, [("cause", b"\0"), ("cause", None)])
    wire.create_topic("orders")
    wire.create_topic("orders.dlq")
    wire.produce("orders.dlq", build_batch([letter]))
    page.goto("/#/topics/orders.dlq")
    page.locator("summary").click()
    press(page, "Send again")
    page.get_by_label("To topic").select_option("orders")
    press(page, "Send")
    page.get_by_role("link", name="orders, partition 0, offset 0").click()
    expect(page.get_by_role("heading", name="orders", exact=True)).to_be_visible()
    expect(page.locator(".record")).to_contain_text("00 6b 65 79")
    [copy] = records_in(wire.fetch("orders"))
    assert (copy.key, copy.value, list(copy.headers)) == (letter.key, letter.value, letter.headers)


def test_a_group_is_rewound_after_a_preview_and_deleted(page, console, wire):
    wire.create_topic("t", configs={"retention.ms": -1})
    wire.produce("t", build_batch(Record(value=b"v", timestamp_ms=60_000 * n) for n in range(10)))
    commit(wire, HOSTILE, "t", before := 5)
    page.goto("/#/groups")
    page.get_by_role("link", name="<img").click()
    moves = [("start", "", 0), ("end", "", 10), ("time", "1970-01-01T00:07", 7), ("offset", "3", 3)]
    for to, typed, offset in moves:
        press(page, "Rewind")
        page.get_by_label("Move to").select_option(to)
        if typed:
            page.get_by_label(to.capitalize(), exact=True).fill(typed)
        preview = rows_of(page, "Preview").get_by_role("cell")
        expect(preview).to_have_text(["t-0", str(before), str(offset), str(10 - offset)])
        assert console.get("/api/group", id=HOSTILE)["partitions"][0]["committed_offset"] == before
        press(page, "Move offsets")
        expect(page.locator("[data-title=Committed]")).to_have_text(str(before := offset))
    assert_fits_a_narrow_window(page)
    press(page, "Delete")
    press(page, "Delete group")
    expect(page.get_by_text("No groups yet")).to_be_visible()


def test_a_group_with_members_is_neither_rewound_nor_deleted(page, wire):
    wire.create_topic("t")
    join_alone(wire, "g", "t")
    page.goto("/#/groups?id=g")
    for action, confirmation in ("Rewind", "Move offsets"), ("Delete", "Delete group"):
        press(page, action)
        press(page, confirmation)
        expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("has 1 member; stop its consumers")
        press(page, "Cancel")


def test_the_address_is_copied(page, console):
    page.context.grant_permissions(["clipboard-read"])
    page.goto("/")
    press(page, "Copy the address")
    copied = page.evaluate("navigator.clipboard.readText()")
    assert copied == console.get("/api/broker")["bootstrap_servers"]
    Wire(copied).close()


def test_the_focus_and_the_scroll_position_survive_a_refresh_and_a_reload(page, wire):
    for number in range(40):
        wire.create_topic(f"t{number:02}")
    page.goto("/")
    link = page.get_by_role("link", name="t30")
    link.focus()
    top = top_of(link)
    wire.create_topic("a")
    expect(page.get_by_role("link", name="a", exact=True)).to_be_attached()
    for _ in range(2):
        expect(link).to_be_focused()
        assert top_of(link) == pytest.approx(top, abs=1)
        page.reload()


def test_a_streams_group_is_explained_shown_with_its_tasks_and_rewound(page, console, wire):
    configure_group(wire, "g", {"streams.num.standby.replicas": "1"})
    members = [WireStreams(wire, name, "g") for name in "ab"]
    for member in members:
        member.join()
    page.goto("/#/groups?id=g")
    expect(page.locator("main .notice")).to_have_text("These source topics are missing: orders.")
    console.post("/api/topics/orders/records", value="order")
    settle(*members)
    tasks = rows_of(page, "Members").locator("[data-title=Tasks]")
    expect(tasks).to_have_text(["0_0standby: 1_0", "1_0"])
    expect(page.get_by_role("img", name="lag")).to_have_count(0)  # no position is not a lag of zero
    expect(page.locator("main .notice")).to_have_count(0)
    assert_fits_a_narrow_window(page)
    members[0].commit("orders", 0)
    for member in members:
        member.leave()
    press(page, "Rewind")
    expect(page.get_by_role("dialog")).to_contain_text("keeps its state")
    press(page, "Move offsets")
    expect(rows_of(page, "Lag").locator("[data-title=Committed]")).to_have_text("0")
    assert console.get("/api/group", id="g")["kind"] == "streams"
