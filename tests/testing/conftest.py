import contextlib
from functools import partial

import pytest
from confluent_kafka import Consumer, Producer

from kbroker_protocol.messages.offset_commit import (
    OffsetCommitRequest,
    OffsetCommitRequestPartition,
    OffsetCommitRequestTopic,
)
from tests.support.waiting import PATIENCE_S
from tests.support.wire import Wire
from tests.testing.applications import polling
from tests.testing.user_runs import run_users_tests


@pytest.fixture
def connect(kafka_broker):
    with contextlib.ExitStack() as stack:
        yield lambda client_id="wire": stack.enter_context(Wire(kafka_broker.bootstrap_servers, client_id))


@pytest.fixture
def consume(kafka_broker):
    """Starts a member that polls until the test ends, and returns the list of values that it is given."""
    with contextlib.ExitStack() as stack:

        def start(topic, group="billing", offset_reset="earliest"):
            settings = {"group.id": group, "auto.offset.reset": offset_reset, "auto.commit.interval.ms": 20}
            quick = {"heartbeat.interval.ms": 50, "fetch.wait.max.ms": 20}
            consumer = Consumer({"bootstrap.servers": kafka_broker.bootstrap_servers, **settings, **quick})
            consumer.subscribe([topic])
            values = []
            stack.enter_context(polling(consumer, lambda records: values.extend(each.value() for each in records)))
            return values

        yield start


@pytest.fixture
def transactional(kafka_broker):
    producer = Producer({"bootstrap.servers": kafka_broker.bootstrap_servers, "transactional.id": "ledger"})
    producer.list_topics(timeout=PATIENCE_S)  # or it looks for its coordinator only after half a second
    producer.init_transactions(PATIENCE_S)
    return producer


@pytest.fixture
def run_pytest(tmp_path):
    return partial(run_users_tests, tmp_path)


@pytest.fixture
def commit(connect):
    def commit_offset(group, topic, offset):
        asked = OffsetCommitRequestTopic(name=topic, partitions=[OffsetCommitRequestPartition(0, offset)])
        [answer] = connect().call(OffsetCommitRequest(group_id=group, topics=[asked]), 9).topics
        assert not answer.partitions[0].error_code

    return commit_offset
