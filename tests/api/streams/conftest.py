import pytest

from kbroker_protocol.errors import ErrorCode
from tests.groups.disk import Disk
from tests.groups.streams import WireStreams, settle
from tests.support.embedded import BrokerThread


@pytest.fixture
def broker(tmp_path, settings):
    with BrokerThread(tmp_path, {"connections.max.idle.ms": -1, **settings}, Disk()) as running:
        running.connect().create_topic("orders", 2)
        yield running


@pytest.fixture
def a(wire):
    """It has all four tasks."""
    member = WireStreams(wire, "a")
    assert member.join() == ErrorCode.NONE
    settle(member)
    return member


@pytest.fixture
def b(wire, a):
    """It has joined, and `a` has not yet heard of it."""
    member = WireStreams(wire, "b")
    assert member.join() == ErrorCode.NONE
    return member
