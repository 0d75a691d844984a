"""Whatever a client sends, the broker answers or hangs up, logs no traceback, and starts again on what it stored."""

import socket

import pytest

from kbroker.api.dispatch.catalog import all_handlers
from kbroker_protocol.framing import SIZE_PREFIX
from kbroker_protocol.messages.describe_groups import DescribeGroupsRequest
from kbroker_protocol.messages.list_groups import ListGroupsRequest
from kbroker_protocol.messages.list_transactions import ListTransactionsRequest
from kbroker_protocol.messages.metadata import MetadataRequest
from tests.support.batches import batch_of, values_in
from tests.support.mutator import Mutator
from tests.support.processes import BrokerProcess
from tests.support.wire import Wire

PATIENCE_FOR_A_JOIN_S = 0.02


def send_and_wait(port, frame, may_wait):
    """Until the broker has answered or hung up. It hangs up after a request that gets no answer, as this side has."""
    with socket.create_connection(("127.0.0.1", port), PATIENCE_FOR_A_JOIN_S if may_wait else 60) as connection:
        try:
            connection.sendall(frame + SIZE_PREFIX.pack(0))
            connection.recv(1)
        except TimeoutError:
            assert may_wait
        except ConnectionError:
            pass


def assert_serves(address, topic):
    with Wire(address) as wire:
        wire.create_topic(topic, 1, {"message.timestamp.type": "LogAppendTime"})
        wire.produce(topic, batch_of(b"still here"))
        assert values_in(wire.fetch(topic)) == [b"still here"]
        assert topic in [each.name for each in wire.call(MetadataRequest(None)).topics]
        groups = wire.call(ListGroupsRequest(), 0).groups
        assert len(wire.call(DescribeGroupsRequest([group.group_id for group in groups]), 0).groups) == len(groups)
        assert not wire.call(ListTransactionsRequest()).error_code


@pytest.mark.parametrize(("seed", "rounds"), [(1, 3), pytest.param(2, 30, marks=pytest.mark.full)])
def test_mutated_requests_of_every_version_leave_the_broker_and_its_data_sound(tmp_path, seed, rounds):
    with BrokerProcess(tmp_path) as broker:
        with Wire(broker.address) as wire:
            mutator = Mutator(seed, wire.create_topic("orders", 2).topic_id)
            served = [(all_handlers()[key].request_type, each) for key in wire.versions for each in wire.versions[key]]
        for request_type, version in mutator.random.sample(served * rounds, len(served) * rounds):
            may_wait = request_type.__name__ in ("JoinGroupRequest", "SyncGroupRequest")
            send_and_wait(broker.port, mutator.frame(request_type, version), may_wait)
        assert_serves(broker.address, "after-the-requests")
        broker.kill()
        assert_serves(broker.start().address, "after-a-crash")
        assert broker.stop() == 0
        assert_serves(broker.start().address, "after-a-stop")
