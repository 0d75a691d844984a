"""Fetch sessions. The tests on `bootstrap` also pass against Apache Kafka."""

import random

import pytest

from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.delete_topics import DeleteTopicsRequest
from kbroker_protocol.messages.fetch import FetchPartition, FetchRequest, FetchTopic, ForgottenTopic
from tests.support.batches import batch_of, values_in
from tests.support.transactions import LATEST, READ_COMMITTED, WireProducer
from tests.support.waiting import wait_until
from tests.support.wire import Wire

FOR_EVER = {"min_bytes": 1, "max_wait_ms": 600_000}


class Session:
    """The client's half. `offsets` are by partition."""

    def __init__(self, wire, topic, offsets, version=12, topic_id=bytes(16), **fields):
        self.wire, self.version, self._fields = wire, version, fields
        self._topic = topic, topic_id
        self.id = self.epoch = 0
        self.opening = self.fetch(offsets)

    def send(self, offsets=None, forget=(), **fields):
        wanted = [FetchPartition(index, -1, at, partition_max_bytes=2**20) for index, at in (offsets or {}).items()]
        request = FetchRequest(
            **({"session_id": self.id, "session_epoch": self.epoch} | self._fields | fields),
            topics=[FetchTopic(*self._topic, wanted)] if wanted else [],
            forgotten_topics_data=[ForgottenTopic(*self._topic, list(forget))] if forget else [],
        )
        self.wire.send(request, self.version)

    def receive(self):
        """The whole reply's error, or else each partition's values or error."""
        response = self.wire.receive()
        if response.error_code:
            return response.error_code
        self.id, self.epoch = response.session_id, self.epoch + 1
        listed = (data for topic in response.responses for data in topic.partitions)
        return {data.partition_index: data.error_code or values_in(data) for data in listed}

    def fetch(self, *arguments, **fields):
        self.send(*arguments, **fields)
        return self.receive()


@pytest.fixture
def shared(bootstrap, topic):
    """A connection, and the id of `topic`, which has three partitions."""
    with Wire(bootstrap) as wire:
        topic_id = wire.create_topic(topic, 3).topic_id
        wait_until(lambda: not any(wire.list_offset(topic, LATEST, index).error_code for index in range(3)), "leaders")
        yield wire, topic_id


@pytest.mark.parametrize("version", [7, 12, 13, 17])
def test_after_the_first_reply_only_what_changed_is_listed(shared, topic, version):
    wire, topic_id = shared
    session = Session(wire, topic, {0: 0, 1: 0, 2: 0}, version, topic_id)
    assert (session.opening, session.fetch()) == ({0: [], 1: [], 2: []}, {})
    wire.produce(topic, batch_of(b"a"), 1)
    assert session.fetch() == session.fetch() == {1: [b"a"]}
    assert session.fetch({1: 1}) == {}
    assert session.fetch({1: 0}) == {1: [b"a"]}


def test_partitions_are_added_and_forgotten_and_the_last_one_ends_the_session(shared, topic):
    session = Session(shared[0], topic, {0: 0})
    assert session.fetch({1: 0}, forget=[0]) == {1: []}
    session.wire.produce(topic, batch_of(b"a"), 0)
    assert session.fetch() == {}
    assert (session.fetch(forget=[1]), session.id) == ({}, 0)


def test_an_error_is_repeated_and_its_end_is_news(shared, topic):
    session = Session(shared[0], topic, {0: 5, 1: 0, 9: 0})
    unknown = {9: ErrorCode.UNKNOWN_TOPIC_OR_PARTITION}
    assert session.fetch() == {0: ErrorCode.OFFSET_OUT_OF_RANGE} | unknown
    assert session.fetch({0: 0}) == {0: []} | unknown


def test_a_wrong_id_epoch_or_way_of_naming_topics_is_refused_and_harms_nothing(shared, topic):
    session = Session(shared[0], topic, {0: 0})
    assert session.fetch(session_id=session.id ^ 2**30) == ErrorCode.FETCH_SESSION_ID_NOT_FOUND
    assert session.fetch(session_epoch=2) == ErrorCode.INVALID_FETCH_SESSION_EPOCH
    session.version = 13
    assert session.fetch() == ErrorCode.FETCH_SESSION_TOPIC_ID_ERROR
    session.version = 12
    assert session.fetch() == {}


@pytest.mark.parametrize("epoch", [-1, 0])
def test_a_full_fetch_ends_the_session_that_it_names(shared, topic, epoch):
    session = Session(shared[0], topic, {0: 0})
    old_id = session.id
    assert session.fetch({1: 0}, session_epoch=epoch) == {1: []}
    assert bool(session.id) is (epoch == 0)
    assert session.fetch(session_id=old_id, session_epoch=1) == ErrorCode.FETCH_SESSION_ID_NOT_FOUND


def test_partitions_take_turns_under_a_byte_limit(shared, topic):
    for partition in (0, 1, 2):
        shared[0].produce(topic, batch_of(b"a"), partition)
    session = Session(shared[0], topic, {0: 0, 1: 0, 2: 0}, max_bytes=1)
    served = [index for _ in range(6) for index, values in session.fetch().items() if values]
    assert sorted(served[:3]) == [0, 1, 2]
    assert served[3:] == served[:3]


def quiet_session(broker, wire, **fields):
    wire.create_topic("orders", 3)
    return Session(broker.connect(), "orders", {0: 0, 1: 0, 2: 0}, **fields)


def test_appends_to_quiet_partitions_add_up_to_wake_a_parked_fetch(broker, wire):
    session = quiet_session(broker, wire)
    session.send(**FOR_EVER | {"min_bytes": 2 * len(batch_of(b"a"))})
    for partition in (2, 0):
        broker.settle()
        wire.produce("orders", batch_of(b"a"), partition)
    assert session.receive() == {2: [b"a"], 0: [b"a"]}


def test_a_commit_wakes_a_read_committed_session_that_has_heard_of_the_write(broker, wire):
    session = quiet_session(broker, wire, isolation_level=READ_COMMITTED)
    producer = WireProducer(wire).start()
    producer.write("orders", b"a", 1)
    assert (session.fetch(), session.fetch()) == ({1: []}, {})
    session.send(**FOR_EVER)
    broker.settle()
    producer.commit()
    assert session.receive()[1][0] == b"a"


def test_a_session_follows_a_topic_that_is_deleted_and_made_again(broker, wire):
    session = quiet_session(broker, wire)
    session.send(**FOR_EVER)
    broker.settle()
    wire.call(DeleteTopicsRequest(topic_names=["orders"]), 5)
    assert session.receive() == dict.fromkeys(range(3), ErrorCode.UNKNOWN_TOPIC_OR_PARTITION)
    wire.create_topic("orders", 3)
    assert (session.fetch(), session.fetch()) == ({0: [], 1: [], 2: []}, {})
    wire.produce("orders", batch_of(b"a"), 2)
    assert session.fetch() == {2: [b"a"]}


def test_a_fault_on_a_topic_reaches_its_quiet_partitions(kafka_broker):
    with Wire(kafka_broker.bootstrap_servers) as wire:
        wire.create_topic("orders", 2)
        session = Session(wire, "orders", {0: 0, 1: 0})
        with kafka_broker.faults.error("Fetch", "NOT_LEADER_OR_FOLLOWER", topic="orders"):
            assert session.fetch() == dict.fromkeys(range(2), ErrorCode.NOT_LEADER_OR_FOLLOWER)
        assert session.fetch() == {0: [], 1: []}


@pytest.mark.parametrize("settings", [{"fetch.sessions.max.partitions": 4}])
def test_past_the_limit_sessions_are_declined_until_a_connection_closes(broker, wire):
    first = quiet_session(broker, wire)
    declined = Session(wire, "orders", {0: 0, 1: 0})
    assert (declined.opening, declined.id) == ({0: [], 1: []}, 0)
    assert Session(wire, "orders", {0: 0}).fetch({1: 0}) == ErrorCode.FETCH_SESSION_ID_NOT_FOUND
    assert Session(wire, "x" * 250, {0: 0}).id == 0
    first.wire.close()
    wait_until(lambda: Session(wire, "orders", {0: 0, 1: 0}).id, "room")


def test_a_session_that_comes_and_goes_between_partitions_gets_every_record_in_order(broker, wire):
    dice = random.Random(0)
    session = quiet_session(broker, wire, max_bytes=200)
    written, read = ({index: [] for index in range(3)} for _ in range(2))
    held, moved = {0, 1, 2}, set()

    def fetch(forget=()):
        reply = session.fetch({index: len(read[index]) for index in moved & held}, forget)
        assert set(reply) <= held
        moved.clear()
        for index, values in reply.items():
            read[index] += values
            moved.update([index] if values else [])
        return reply

    for step in range(400):
        index, choice = dice.randrange(3), dice.random()
        if choice < 0.5:
            written[index].append(b"%d" % step)
            wire.produce("orders", batch_of(written[index][-1]), index)
        elif choice < 0.6 and index:
            held ^= {index}
            moved.add(index)
            fetch(forget={index} - held)
        else:
            fetch()
    moved |= {0, 1, 2} - held
    held |= moved
    while fetch():
        pass
    assert read == written
