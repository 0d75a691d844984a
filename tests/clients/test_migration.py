"""Real consumers move a live group to the consumer protocol and back, one member at a time."""

import itertools

import pytest

from kbroker_protocol.messages.list_groups import ListGroupsRequest
from tests.clients.waves import values, wait_for_values, wave
from tests.groups.consumers import describe
from tests.support.clients import Client
from tests.support.libraries import CONFLUENT_KAFKA
from tests.support.members import Member, wait_for_split
from tests.support.processes import BrokerProcess
from tests.support.waiting import wait_until
from tests.support.wire import Wire

pytestmark = [pytest.mark.needs("consumer protocol"), pytest.mark.full]

CLASSIC, CONSUMER = 0, 1


@pytest.mark.parametrize("is_static", [False, True], ids=["dynamic", "static"])
def test_a_rolling_restart_in_each_direction_delivers_every_record_once(
    library, driver, tmp_path, topic, group, is_static
):
    # As on Kafka, a group with librdkafka's cooperative assignor cannot be upgraded.
    is_cooperative = library is not CONFLUENT_KAFKA and not is_static
    everyone, running, sent, numbers = [], {}, [], itertools.count()

    def start(name, protocol):
        settings = {"enable.auto.commit": False, "reconnect.backoff.max.ms": 100, "retry.backoff.ms": 20}
        if protocol == CONSUMER:
            settings["group.protocol"] = "consumer"
        elif is_cooperative:
            settings["partition.assignment.strategy"] = "cooperative-sticky"
        if is_static:
            settings["group.instance.id"] = name
        running[name] = Member(client, topic, group, settings)
        everyone.append(running[name])

    def send():
        sent.extend(records := wave(next(numbers), range(4)))
        producer.send(topic, records)

    def read_and_commit():
        wait_for_split(list(running.values()), [2, 2])
        # An eager member may have yet to rejoin, and would then read again what it has not committed.
        with Wire(broker.address) as wire:
            wait_until(lambda: wire.call(ListGroupsRequest(["Stable"])).groups, "a stable group")
        send()
        assert wait_for_values(everyone, len(sent)) == values(sent)
        for member in running.values():
            member.commit()

    def roll(name, protocol):
        """Returns the types of the members, if it is then a consumer group."""
        running[name].close()
        start(name, protocol)
        read_and_commit()
        with Wire(broker.address) as wire:
            return sorted(member.member_type for member in describe(wire, group).members)

    with BrokerProcess(tmp_path) as broker, Client(driver, broker.address) as client:
        client.create_topic(topic, 4)
        producer = client.producer({"reconnect.backoff.max.ms": 100})
        start("a", CLASSIC)
        start("b", CLASSIC)
        read_and_commit()
        assert roll("a", CONSUMER) == [CLASSIC, CONSUMER]
        broker.kill()
        broker.start()
        read_and_commit()
        assert roll("b", CONSUMER) == [CONSUMER, CONSUMER]
        assert roll("a", CLASSIC) == [CLASSIC, CONSUMER]
        assert roll("b", CLASSIC) == []
