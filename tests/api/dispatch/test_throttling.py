"""Quotas that are enforced. The differential test compares their arithmetic and precedence with Kafka's."""

import select

import pytest
from confluent_kafka import Producer

from kbroker.api.dispatch.throttling.byte_rate import ByteRate
from kbroker_protocol.messages.fetch import FetchRequest
from kbroker_protocol.messages.metadata import MetadataRequest
from tests.support.admin_requests import set_quotas
from tests.support.batches import batch_of, values_in
from tests.support.share import ShareMember, acquired_in, configure_group
from tests.support.waiting import PATIENCE_S, wait_until
from tests.support.wire import fetch_request, produce_request

LATEST = -1
HOUR_MS = 3_600_000


@pytest.fixture
def settings():
    # With windows of an hour, the time that a test takes makes no difference.
    return {"quotas.enforced": True, "quota.window.size.seconds": 3600}


@pytest.fixture
def admin(broker):
    wire = broker.connect("admin")
    wire.create_topic("orders", configs={"retention.ms": -1})
    return wire


def writing(size_bytes, **fields):
    return produce_request("orders", batch_of(bytes(size_bytes)), **fields)


def throttle_of(broker, client_id, size_bytes):
    return broker.connect(client_id).call(writing(size_bytes), 11).throttle_time_ms


def has_reply(broker, wire):
    broker.settle()
    return bool(select.select([wire.socket], [], [], 0)[0])


def test_a_rate_allows_ten_windows_at_once_and_forgets_each_after_eleven():
    rate, times = ByteRate(window_count=11, window_ms=1000), []
    for size_bytes, now_ms in [(1000, 0), (100, 400), (100, 2500), (0, 11_399), (900, 11_400), (200, 11_400)]:
        rate.add(size_bytes, now_ms)
        times.append(rate.throttle_ms(quota=100))
    assert times == [0, 600, 1500, 601, 0, 1100]
    assert (rate.is_forgotten(22_399), rate.is_forgotten(22_400)) == (False, True)


@pytest.mark.parametrize("settings", [{}])
def test_a_quota_is_not_enforced_by_default(broker, admin):
    admin.call(set_quotas({"client-id": None}, {"producer_byte_rate": 1}))
    assert throttle_of(broker, "billing", 100_000) == 0


def test_a_producer_beyond_its_quota_is_answered_at_once_and_then_muted(broker, admin):
    wire = broker.connect("billing")
    assert wire.call(writing(50_000), 11).throttle_time_ms == wire.call(MetadataRequest([])).throttle_time_ms == 0
    admin.call(set_quotas({"client-id": "billing"}, {"producer_byte_rate": 1}))
    throttle_ms = wire.call(writing(50_000), 11).throttle_time_ms
    assert throttle_ms == pytest.approx(50_000_000 - 10 * HOUR_MS, abs=300_000)
    assert admin.list_offset("orders", LATEST).offset == 2
    wire.send(MetadataRequest([]))
    broker.advance(throttle_ms - HOUR_MS)
    assert not has_reply(broker, wire)
    broker.advance(HOUR_MS)
    assert wire.receive().brokers


def test_a_muted_producer_without_acks_loses_nothing_when_it_leaves(broker, admin):
    admin.call(set_quotas({"client-id": "billing"}, {"producer_byte_rate": 1}))
    with broker.connect("billing") as wire:
        for value in (bytes(50_000), b"last"):
            wire.send(produce_request("orders", batch_of(value), acks=0), 11, expect_reply=False)
    wait_until(lambda: admin.list_offset("orders", LATEST).offset == 1, "the first write")
    broker.advance(0)
    assert admin.list_offset("orders", LATEST).offset == 1
    broker.advance(10 * HOUR_MS)
    wait_until(lambda: values_in(admin.fetch("orders", 1)) == [b"last"], "the second write")


@pytest.mark.parametrize(
    ("entity", "is_shared"),
    [({"user": "ANONYMOUS"}, True), ({"user": None}, True), ({"client-id": None}, False)],
)
def test_a_users_clients_share_its_quota_and_each_client_id_has_the_default_to_itself(broker, admin, entity, is_shared):
    admin.call(set_quotas(entity, {"producer_byte_rate": 1}))
    assert [bool(throttle_of(broker, name, 20_000)) for name in ("a", "b", "a")] == [False, is_shared, True]
    for rate in (None, 1):
        admin.call(set_quotas(entity, {"producer_byte_rate": rate}))
    assert throttle_of(broker, "a", 20_000) == 0, "the last quota takes all debts with it"


def test_a_throttled_fetch_is_empty_and_its_session_loses_no_news(broker, admin):
    admin.call(set_quotas({"client-id": "billing"}, {"consumer_byte_rate": 1}))
    for _ in range(2):
        admin.produce("orders", batch_of(bytes(20_000)))
    wire = broker.connect("billing")
    first = wire.call(fetch_request("orders", session_epoch=0), 12)
    assert 20_000 < len(first.responses[0].partitions[0].records) < 40_000, "no more than the quota could ever allow"
    second = wire.call(fetch_request("orders", 1, session_id=first.session_id, session_epoch=1), 12)
    assert (second.responses, second.session_id, second.throttle_time_ms > 0) == ([], first.session_id, True)
    broker.advance(11 * HOUR_MS)
    third = wire.call(FetchRequest(session_id=first.session_id, session_epoch=2), 12)
    assert (len(third.responses[0].partitions[0].records) > 20_000, third.throttle_time_ms) == (True, 0)


def test_a_share_consumer_is_throttled_and_keeps_the_records_that_it_acquired(broker, admin):
    admin.call(set_quotas({"client-id": "wire"}, {"consumer_byte_rate": 1}))
    configure_group(admin, "workers", {"share.auto.offset.reset": "earliest"})
    admin.produce("orders", batch_of(bytes(50_000)))
    with ShareMember(broker.address, "workers", "orders") as member:
        reply = member.join().share_fetch()
    assert (acquired_in(reply), reply.throttle_time_ms > 0) == ([(0, 0, 1)], True)


def test_librdkafka_reports_the_throttle_time(broker, admin):
    admin.call(set_quotas({"client-id": "billing"}, {"producer_byte_rate": 1}))
    events = []
    producer = Producer({"bootstrap.servers": broker.address, "client.id": "billing", "throttle_cb": events.append})
    producer.produce("orders", bytes(50_000))
    assert producer.flush(PATIENCE_S) == 0
    wait_until(lambda: (producer.poll(0), events)[1], "the callback")
    assert events[0].throttle_time == pytest.approx(14_000, abs=300)
