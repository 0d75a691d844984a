"""A copy is stopped at each of its writes, and run again."""

import itertools

import pytest

from kbroker.client.connecting.connection import Connection
from kbroker.client.schemas.registry import RegistryClient
from kbroker_protocol.messages.produce import ProduceRequest
from tests.support import registry
from tests.support.copying import Copier, commit, contents, settings_of, values
from tests.support.wire import Wire

WRITES = ("Produce", "CreateTopics", "IncrementalAlterConfigs", "InitProducerId", "OffsetCommit")
BIG = b"x" * 150_000  # two do not fit in one batch


class Killed(BaseException):
    pass


@pytest.fixture
def kill(monkeypatch):
    """Runs a copy until the nth write, which gets no further than its sending. Returns False if there is none."""
    call, exchange = Connection.call, RegistryClient._exchange

    def run(copy, arguments, nth):
        counter = itertools.count()

        def is_too_late():
            return next(counter) >= nth

        def kafka(connection, request):
            if type(request).__name__.removesuffix("Request") in WRITES and is_too_late():
                run.unsent = request
                raise Killed
            return call(connection, request)

        def http(client, method, *rest):
            if method != "GET" and is_too_late():
                raise Killed
            return exchange(client, method, *rest)

        with monkeypatch.context() as patch:
            patch.setattr(Connection, "call", kafka)
            patch.setattr(RegistryClient, "_exchange", http)
            try:
                copy(*arguments)
            except Killed:
                return True
        return False

    return run


def kill_at_the_first_batch(kill, copy, target):
    """Returns the request that was about to be sent."""
    for nth in itertools.count():
        target.create_topic("a")
        assert kill(copy, ["a"], nth)
        if isinstance(kill.unsent, ProduceRequest) and kill.unsent.topic_data[0].name == "a":
            break
        target.delete_topic("a")
    return kill.unsent


@pytest.mark.full
def test_a_second_run_finishes_the_copy_wherever_the_first_stopped(source, target, copy, kill):
    assert target.schema_registry_url
    with registry.RegistryClient(source.schema_registry_url) as schemas:
        for nth in itertools.count():
            topic = f"t{nth}"
            source.create_topic(topic, 2, {"message.timestamp.type": "LogAppendTime"})
            framing = b"\0" + schemas.register(f"{topic}-value", registry.record_schema(topic)).to_bytes(4)
            for index, partition in enumerate([0, 0, 0, 1]):
                source.produce(topic, framing + BIG, str(index), partition=partition)
            commit(source, topic, topic, 2, 1)
            was_killed = kill(copy, [topic, "--last", 3, "--group", topic], nth)
            copy(topic, "--last", 3, "--group", topic)
            assert contents(target, topic) == contents(source, topic)[1:]
            assert settings_of(target, topic) == settings_of(source, topic)
            assert target.committed(topic) == {(topic, 0): 1, (topic, 1): 1}
            with registry.RegistryClient(target.schema_registry_url) as copied:
                assert copied.read(f"/subjects/{topic}-value/versions") == [1]
                assert copied.read(f"/mode/{topic}-value?defaultToGlobal=true") == {"mode": "READWRITE"}
            if not was_killed:
                break
    assert nth > 14


def test_a_batch_that_arrives_after_the_next_run_is_dropped(source, target, copy, kill):
    source.produce("a", "0")
    late = kill_at_the_first_batch(kill, copy, target)
    source.produce("a", "1")
    copy("a")
    with Wire(target.bootstrap_servers) as wire:
        wire.call(late, 11)
    assert values(target, "a") == [b"0", b"1"]


def test_a_batch_that_arrives_during_the_next_run_is_not_doubled(source, target, copy, kill, monkeypatch):
    source.produce("a", "0")
    late = kill_at_the_first_batch(kill, copy, target)
    source.produce("a", "1")
    call = Connection.call

    def overtaken(connection, request):
        if isinstance(request, ProduceRequest) and request.topic_data[0].name == "a":
            call(connection, late)
        return call(connection, request)

    with monkeypatch.context() as patch:
        patch.setattr(Connection, "call", overtaken)
        assert "another copy has just written" in copy.error("a")
    copy("a")
    assert values(target, "a") == [b"0", b"1"]


def test_a_record_in_the_place_of_a_batch_that_never_arrived_is_noticed(source, target, copy, kill):
    source.produce("a", "0")
    kill_at_the_first_batch(kill, copy, target)
    target.produce("a", "mine")
    assert "holds records that were not copied there" in copy.error("a")


def test_a_cluster_that_loses_a_reply_gets_each_record_once(source, kafka_broker_factory):
    target = kafka_broker_factory.cluster({"default.replication.factor": 3})
    for key in "012":
        source.produce("a", BIG, key)
    target.faults.drop_response("Produce", topic="a")
    target.faults.drop_response("Produce", topic="_kbroker_copy", times=2)
    copy = Copier(source.bootstrap_servers, target.bootstrap_servers)
    copy("a")
    assert "Copied 0 records" in copy("a")
    assert contents(target, "a") == contents(source, "a")
