import re
from contextlib import closing, contextmanager

import confluent_kafka
import pytest

from tests.groups.consumers import WireConsumer
from tests.groups.streams import WireStreams, counting, settle
from tests.support.share import ACCEPT, ShareMember, configure_group
from tests.support.waiting import PATIENCE_S, wait_until
from tests.support.wire import Wire


@pytest.fixture
def orders(kbroker, topic):
    """Three records in partition 0, and two in partition 1."""
    kbroker("topics", "create", topic, "-p", 2)
    kbroker.produce(topic, [{"value": str(n), "partition": n % 2} for n in range(5)])
    return topic


@contextmanager
def member(address, group, topic, settings=None):
    defaults = {"client.id": "billing", "enable.auto.commit": False, "fetch.wait.max.ms": 10}
    everything = {"bootstrap.servers": address, "group.id": group, **defaults, **(settings or {})}
    with closing(confluent_kafka.Consumer(everything)) as consumer:
        consumer.subscribe([topic])
        wait_until(lambda: consumer.poll(0.01) is None and consumer.assignment(), "an assignment")
        yield consumer


def committed(kbroker, group):
    return [row["committed_offset"] for row in kbroker.json("groups", "describe", group)["offsets"]]


def test_members_assignments_and_lag_are_shown(kbroker, orders, group):
    with member(kbroker.address, group, orders) as consumer:
        consumer.commit(offsets=[confluent_kafka.TopicPartition(orders, 0, 1)], asynchronous=False)
        described = kbroker.json("groups", "describe", group)
        rows = kbroker.rows("groups", "describe", group)
        assert [group, "classic", "Stable", "1", "2", orders] in kbroker.rows("groups", "list")
    assert (described["state"], described["protocol"], described["lag"]) == ("Stable", "classic", 2)
    [shown] = described["members"]
    assert (shown["client_id"], shown["host"], shown["assignment"]) == ("billing", "127.0.0.1", {orders: [0, 1]})
    assert [orders, "0", "1", "3", "2", "billing"] in rows
    assert [orders, "1", "-", "2", "-", "billing"] in rows
    assert ["billing", "127.0.0.1", f"{orders}:0,1", shown["member_id"]] in rows


@pytest.mark.parametrize("server", ["shared_broker", pytest.param("apache_kafka", marks=pytest.mark.full)])
def test_a_group_of_the_consumer_protocol_is_shown(request, commands_at, server, topic, group):
    kbroker = commands_at(request.getfixturevalue(server).address)
    kbroker("topics", "create", topic, "-p", 2)
    with member(kbroker.address, group, topic, {"group.protocol": "consumer"}):
        described = kbroker.json("groups", "describe", group)
    assert (described["protocol"], described["members"][0]["assignment"]) == ("consumer", {topic: [0, 1]})


def test_a_share_group_is_shown_reset_and_deleted(commands_at, shared_broker, topic, group):
    kbroker = commands_at(shared_broker.address)
    kbroker.produce(topic, [{"value": "job"}] * 4)
    with ShareMember(kbroker.address, group, topic) as worker:
        configure_group(worker, group, {"share.auto.offset.reset": "earliest"})
        worker.join().acquire()
        worker.acknowledge((0, 0, ACCEPT), (2, 2, ACCEPT))
        assert [group, "share", "Stable", "1", "2", topic] in kbroker.rows("groups", "list")
        assert [topic, "0", "1", "4", "2", "wire"] in kbroker.rows("groups", "describe", group)
        worker.leave()
        kbroker("groups", "reset", group, "--to", "3")
        assert worker.acquire() == [(3, 3, 1)]
    kbroker("groups", "delete", group, "--yes")
    assert group not in kbroker("groups", "list")


def test_a_streams_group_is_shown_reset_and_deleted(commands_at, shared_broker, topic, group):
    kbroker = commands_at(shared_broker.address)
    kbroker.produce(topic, [{"value": "word"}] * 9)
    with Wire(kbroker.address) as wire:
        counter = WireStreams(wire, "a", group)
        counter.join(counting(topic, f"{topic}-"))
        settle(counter)
        counter.commit(topic, 0)
        assert [group, "streams", "Stable", "1", "2"] in [row[:5] for row in kbroker.rows("groups", "list")]
        assert [topic, "0", "7", "9", "2", "wire"] in kbroker.rows("groups", "describe", group)
        assert ["wire", "0_0,1_0"] in [row[:2] for row in kbroker.rows("groups", "describe", group)]
        [shown] = kbroker.json("groups", "describe", group)["members"]
        assert (shown["active_tasks"], shown["standby_tasks"]) == (["0_0", "1_0"], [])
        counter.leave()
    kbroker("groups", "reset", group, "--to", "3")
    assert [topic, "0", "3", "9", "6"] in [row[:5] for row in kbroker.rows("groups", "describe", group)]
    kbroker("groups", "delete", group, "--yes")
    assert group not in kbroker("groups", "list")


def test_reset_moves_the_offsets_unless_it_is_a_dry_run(kbroker, orders, group):
    kbroker("groups", "reset", group, "--topic", orders, "--to", "end")
    assert committed(kbroker, group) == [3, 2]
    assert [orders, "0", "3", "0", "3"] in kbroker.rows("groups", "reset", group, "--to", "beginning", "--dry-run")
    assert committed(kbroker, group) == [3, 2]
    kbroker("groups", "reset", group, "--to", 1, "-p", 0)
    assert committed(kbroker, group) == [1, 2]
    kbroker("groups", "reset", group, "--to", "1h")
    assert {
        "name": group,
        "protocol": "classic",
        "state": "Empty",
        "members": 0,
        "lag": 5,
        "topics": [orders],
    } in kbroker.json("groups", "list")


def test_a_group_with_members_is_neither_reset_nor_deleted(kbroker, orders, group):
    kbroker("groups", "reset", group, "--topic", orders, "--to", "end")
    with member(kbroker.address, group, orders):
        for command in (["reset", "--to", "beginning"], ["delete"]):
            assert "it has 1 member (billing on 127.0.0.1); stop" in kbroker.error("groups", *command, group)
    assert committed(kbroker, group) == [3, 2]
    assert kbroker("groups", "delete", group) == f"Deleted group '{group}'.\n"
    assert group not in kbroker("groups", "list", "-q")


def test_a_misspelt_group_gets_a_suggestion(kbroker, orders, group):
    kbroker("groups", "reset", group, "--topic", orders, "--to", "end")
    for command in (["describe"], ["reset", "--to", "end"], ["delete"]):
        assert f"did you mean '{group}'?" in kbroker.error("groups", *command, group[1:])


def test_a_group_name_or_client_id_is_never_a_control_sequence(kbroker, orders, group):
    controls = "\x1b[2J\x9b\u202e\n"
    with member(kbroker.address, group + controls, orders, {"client.id": controls}):
        commands = [["list"], ["list", "-q"], ["list", "--json"]]
        commands += [[*words, group + controls] for words in (["describe"], ["describe", "--json"], ["delete"])]
        for command in commands:
            output = kbroker.attempt("groups", *command).output
            assert f"{group}\\" in output
            assert output.replace("\n", "").isprintable()
        assert kbroker.json("groups", "describe", group + controls)["members"][0]["client_id"] == controls


def test_an_empty_variable_in_a_script_creates_no_group(kbroker, orders):
    assert kbroker.error("groups", "reset", "", "-t", orders, "--to", "end") == "Error: the group's name is empty"


def test_a_mixed_group_is_shown_with_the_protocol_of_each_member(kbroker, orders, group):
    with member(kbroker.address, group, orders, {"client.id": "old"}), Wire(kbroker.address) as wire:
        WireConsumer(wire, "new", group).join(orders)
        members = kbroker.json("groups", "describe", group)["members"]
        assert {each["client_id"] == "old": each["protocol"] for each in members} == {
            True: "classic",
            False: "consumer",
        }
        assert "consumer (1 classic)" in kbroker.attempt("groups", "list").output
        assert re.search(r"^old .* classic$", kbroker.attempt("groups", "describe", group).output, re.MULTILINE)


def test_a_shift_counts_records_and_stays_within_the_log(kbroker, topic, group):
    def shift(count, *flags):
        moves = kbroker.json("groups", "reset", group, "--shift", count, *flags)
        return {move["partition"]: move["new_offset"] for move in moves}

    kbroker("topics", "create", topic, "-p", 2)
    producer = confluent_kafka.Producer({"bootstrap.servers": kbroker.address, "transactional.id": topic})
    producer.init_transactions(PATIENCE_S)
    for value in "abc":  # at offsets 0, 2 and 4, each before a marker
        producer.begin_transaction()
        producer.produce(topic, value, partition=0)
        producer.commit_transaction(PATIENCE_S)
    wait_until(lambda: len(kbroker.values(topic)) == 3, "the last commit to show")
    kbroker("groups", "reset", group, "-t", topic, "-p", 0, "--to", 1)  # where a consumer commits after "a"
    assert [shift(count) for count in (1, "+99", -2, 0, -99)] == [{0: 3}, {0: 5}, {0: 1}, {0: 1}, {0: 0}]
    assert (shift(1, "--dry-run"), shift(0)) == ({0: 1}, {0: 0})
    assert "no offsets there to shift" in kbroker.error("groups", "reset", group, "--shift", 1, "-p", 1)
    for flags in [], ["--shift", 1, "--to", "end"]:
        assert "either --to or --shift" in kbroker.error("groups", "reset", group, *flags)
