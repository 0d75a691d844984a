import logging
import re

import pytest
from confluent_kafka import Consumer

from kbroker.cli.rendering.repeats import RepeatFilter
from kbroker_protocol.messages.delete_topics import DeleteTopicsRequest, DeleteTopicState
from tests.cli.running import serving
from tests.support.batches import batch_of
from tests.support.waiting import wait_until
from tests.support.wire import Wire


@pytest.mark.parametrize("level", ["info", "debug"])
def test_info_tells_of_topics_and_rebalances_and_debug_of_each_request(tmp_path, level):
    with serving("--log-level", level, cwd=tmp_path) as broker, Wire(broker.address) as wire:
        wire.create_topic("orders", 2)
        consumer = Consumer({"bootstrap.servers": broker.address, "group.id": "billing"})
        consumer.subscribe(["orders"])
        wait_until(lambda: consumer.poll(0) or consumer.assignment(), "an assignment")
        consumer.close()
        wire.call(DeleteTopicsRequest([DeleteTopicState("orders")]))
        wire.produce("orders", batch_of(b"late"))
    for line in (
        "info: topic 'orders' was made with 2 partitions, because",
        "info: group 'billing' began to rebalance, because a member joined",
        "info: group 'billing' settled with 1 member in generation 1",
        "info: group 'billing' lost a member, because a member left",
        "info: topic 'orders' was deleted",
    ):
        assert line in broker.errors
    assert ("client 'wire': Produce v11: UNKNOWN_TOPIC_OR_PARTITION" in broker.errors) == (level == "debug")


def test_a_mistake_that_a_client_repeats_is_logged_once(tmp_path):
    with serving(cwd=tmp_path) as broker:
        for opening in [b"GET "] * 20 + [b"\x16\x03\x01\x00"]:
            with Wire(broker.address) as wire:
                wire.socket.sendall(opening)
                assert wire.is_closed_by_broker()
    assert re.findall("HTTP|TLS", broker.errors) == ["HTTP", "TLS"]


def test_a_line_is_shown_again_after_a_minute_with_a_count():
    records = [
        logging.makeLogRecord({"msg": "100% full", "levelno": logging.ERROR, "created": 1000 + second})
        for second in (0, 1, 59, 60, 61)
    ]
    assert [record.getMessage() for record in filter(RepeatFilter().filter, records)] == [
        "100% full",
        "100% full (and 2 more like it since it was last shown)",
    ]
