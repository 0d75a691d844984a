"""Real consumers with `group.protocol=consumer`."""

import pytest

from tests.clients.waves import values, wait_for_values, wave
from tests.groups.consumers import describe
from tests.support.clients import Client
from tests.support.members import Member, wait_for_split
from tests.support.processes import BrokerProcess
from tests.support.wire import Wire

pytestmark = pytest.mark.needs("consumer protocol")

PROTOCOL = {"group.protocol": "consumer", "enable.auto.commit": False}


def test_members_share_a_topic_and_carry_on_through_a_crash_of_the_broker(driver, tmp_path, topic, group):
    settings = PROTOCOL | {"reconnect.backoff.max.ms": 100}
    with BrokerProcess(tmp_path) as broker, Client(driver, broker.address) as client:
        client.create_topic(topic, 6)
        first = Member(client, topic, group, settings)
        wait_for_split([first], [6])
        second = Member(client, topic, group, settings)
        wait_for_split([first, second], [3, 3])
        revoked = [index for kind, indexes in first.rebalances if kind == "revoked" for index in indexes]
        assert sorted(revoked) == sorted(second.partitions)
        client.produce(topic, before := wave("before", range(6)))
        assert wait_for_values([first, second], len(before)) == values(before)
        second.commit()
        rebalances = list(first.rebalances), list(second.rebalances)

        broker.kill()
        broker.start()

        client.produce(topic, after := wave("after", range(6)))
        assert wait_for_values([first, second], len(before + after)) == values(before + after)
        second.commit()
        assert (first.rebalances, second.rebalances) == rebalances
        second.close()
        wait_for_split([first], [6])
        client.produce(topic, last := wave("last", range(6)))
        assert wait_for_values([first, second], len(before + after + last)) == values(before + after + last)


def test_a_static_member_of_a_range_group_returns_without_a_rebalance(client, bootstrap, topic, group):
    def start(instance):
        return Member(
            client, topic, group, PROTOCOL | {"group.instance.id": instance, "group.remote.assignor": "range"}
        )

    client.create_topic(topic, 4)
    stays, restarts = start("b"), start("a")
    wait_for_split([stays, restarts], [2, 2])
    rebalances = list(stays.rebalances)

    restarts.close()
    restarts = start("a")

    wait_for_split([stays, restarts], [2, 2])
    assert (restarts.partitions, stays.rebalances) == ({0, 1}, rebalances)
    with Wire(bootstrap) as wire:
        assert describe(wire, group).assignor_name == "range"


def test_a_stopped_classic_group_changes_protocol_and_reads_on_from_its_offsets(client, topic, group):
    client.create_topic(topic, 2)
    client.produce(topic, old := wave("old", range(2)))
    classic = Member(client, topic, group)
    wait_for_values([classic], len(old))
    classic.commit()
    classic.close()
    client.produce(topic, new := wave("new", range(2)))

    assert wait_for_values([Member(client, topic, group, PROTOCOL)], len(new)) == values(new)
