"""Real consumers share a topic, and carry on as members come and go."""

import pytest

from tests.clients.waves import values, wait_for_values, wave
from tests.support.clients import Client, Driver
from tests.support.members import Member, wait_for_split


def assignor(name):
    return {"partition.assignment.strategy": name}


@pytest.mark.parametrize(
    ("strategy", "shares"),
    [
        pytest.param("range", [[0, 1, 2, 3], [4, 5, 6], [7, 8, 9]], id="range-4-3-3"),
        pytest.param("range", [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9, 10]], id="range-4-4-3"),
        pytest.param("roundrobin", [[0, 3, 6, 9], [1, 4, 7], [2, 5, 8]], id="roundrobin"),
        pytest.param("range", [[], [0], [1]], id="surplus-member-idle"),
    ],
)
def test_three_members_split_a_topic_and_read_only_their_shares(client, topic, group, strategy, shares):
    sizes = [len(share) for share in shares]
    client.create_topic(topic, sum(sizes))
    members = [Member(client, topic, group, assignor(strategy)) for _ in range(3)]

    assert wait_for_split(members, sizes) == shares

    client.produce(topic, sent := wave("record", range(sum(sizes))))
    assert wait_for_values(members, len(sent)) == values(sent)
    for member in members:
        assert {record.partition for record in member.records} == member.partitions


@pytest.mark.needs("cooperative-sticky")
def test_a_cooperative_member_gives_up_only_what_the_newcomer_takes(client, topic, group):
    client.create_topic(topic, 6)
    first = Member(client, topic, group, assignor("cooperative-sticky"))
    wait_for_split([first], [6])

    second = Member(client, topic, group, assignor("cooperative-sticky"))
    wait_for_split([first, second], [3, 3])

    revoked = [partition for kind, partitions in first.rebalances if kind == "revoked" for partition in partitions]
    assert sorted(revoked) == sorted(second.partitions)
    client.produce(topic, sent := wave("record", range(6)))
    assert wait_for_values([first, second], len(sent)) == values(sent)


def test_two_groups_each_get_every_record(client, topic, group):
    client.create_topic(topic, 3)
    client.produce(topic, sent := wave("record", range(3)))

    for name in (f"{group}-a", f"{group}-b"):
        member = Member(client, topic, name)
        assert wait_for_values([member], len(sent)) == values(sent)
        member.commit()


def test_a_member_that_leaves_hands_over_without_waiting_for_its_session_to_end(client, topic, group):
    # The session outlasts this test's patience, so only the leaving can explain the handover.
    settings = {"session.timeout.ms": 120_000}
    client.create_topic(topic, 4)
    leaver, stayer = (Member(client, topic, group, settings) for _ in range(2))
    wait_for_split([leaver, stayer], [2, 2])

    leaver.close()

    assert wait_for_split([stayer], [4]) == [[0, 1, 2, 3]]


@pytest.mark.needs("static members")
def test_a_static_member_returns_to_its_partitions_without_a_rebalance(client, topic, group):
    def start(instance):
        return Member(client, topic, group, {"group.instance.id": instance} | assignor("range"))

    client.create_topic(topic, 4)
    leader = start("leader")
    wait_for_split([leader], [4])
    follower = start("follower")
    wait_for_split([leader, follower], [2, 2])
    share, rebalances = follower.partitions, list(leader.rebalances)

    follower.close()
    follower = start("follower")
    wait_for_split([leader, follower], [2, 2])
    client.produce(topic, sent := wave("record", range(4)))

    assert wait_for_values([leader, follower], len(sent)) == values(sent)
    assert follower.partitions == share
    assert leader.rebalances == rebalances


@pytest.mark.full
def test_a_member_killed_mid_stream_loses_no_record(client, library, bootstrap, topic, group, shortest_session_ms):
    manual = {"enable.auto.commit": False}
    client.create_topic(topic, 4)
    producer = client.producer()
    doomed_driver = Driver(library)
    client.cleanup.callback(doomed_driver.kill)
    doomed_client = client.cleanup.enter_context(Client(doomed_driver, bootstrap))
    survivor = Member(client, topic, group, manual)
    victim = Member(doomed_client, topic, group, manual | {"session.timeout.ms": shortest_session_ms})
    wait_for_split([survivor, victim], [2, 2])
    share = victim.partitions

    producer.send(topic, committed := wave("committed", share))
    wait_for_values([victim], len(committed))
    victim.commit()
    producer.send(topic, uncommitted := wave("uncommitted", share))
    wait_for_values([victim], len(committed + uncommitted))
    doomed_driver.kill()
    producer.send(topic, unread := wave("unread", share))

    assert wait_for_values([survivor], len(uncommitted + unread)) == values(uncommitted + unread)
    assert survivor.partitions == {0, 1, 2, 3}


@pytest.fixture
def shortest_session_ms(request):
    """Kafka's own minimum for a broker given by `--bootstrap`; the shared broker allows less."""
    return 6000 if request.config.getoption("--bootstrap") else 1500
