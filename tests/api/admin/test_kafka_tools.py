"""Apache Kafka's own command-line tools against kbroker, with what they print checked."""

import json
import re
import shlex
import time
from contextlib import closing
from datetime import UTC, datetime

import pytest
from confluent_kafka import Consumer

from kbroker_protocol.messages.metadata import MetadataRequest
from kbroker_protocol.messages.offset_fetch import OffsetFetchRequest
from kbroker_protocol.records import Record, build_batch
from tests.groups.consumers import WireConsumer, settle
from tests.groups.streams import WireStreams, counting
from tests.groups.streams import settle as settle_tasks
from tests.support.batches import batch_of, values_in
from tests.support.java import run_kafka_tool
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.full, pytest.mark.timeout(600)]

HOUR_MS = 3_600_000


@pytest.fixture
def tool(broker):
    def run(command_line, **options):
        name, *arguments = shlex.split(command_line)
        finished = run_kafka_tool(name, "--bootstrap-server", broker.address, *arguments, **options)
        return finished.stdout + finished.stderr if finished.returncode else finished.stdout

    return run


def table(printed):
    """The rows under the first heading, by column."""
    heading, *rows = (line.split() for line in printed.splitlines() if line.strip())
    return [dict(zip(heading, row, strict=True)) for row in rows]


def test_topic_command_creates_grows_describes_and_deletes(tool, wire):
    wire.create_topic("other")
    create = "TopicCommand --create --topic orders --partitions 2 --replication-factor 3 --config retention.ms=5000"
    assert tool(create) == "Created topic orders.\n"
    assert "Topic 'orders' already exists" in tool(create, status=1)
    tool("TopicCommand --alter --topic orders --partitions 3")
    summary, *partitions = tool("TopicCommand --describe --topic orders").splitlines()
    assert summary.endswith("PartitionCount: 3\tReplicationFactor: 1\tConfigs: min.insync.replicas=1,retention.ms=5000")
    assert [line.split()[:10] for line in partitions] == [
        f"Topic: orders Partition: {index} Leader: 1 Replicas: 1 Isr: 1".split() for index in range(3)
    ]
    tool("TopicCommand --delete --topic orders")
    assert tool("TopicCommand --list") == "other\n"


def test_consumer_group_command_describes_a_group_of_the_consumer_protocol(tool, wire):
    wire.create_topic("orders", 3)
    first, second = WireConsumer(wire, "first"), WireConsumer(wire, "second")
    tool("ConfigCommand --group billing --alter --add-config consumer.session.timeout.ms=60000")
    for member in (first, second):
        member.join("orders")
    settle(first, second)
    second.commit("orders", 2)
    members = table(tool("ConsumerGroupCommand --group billing --describe --members --verbose"))
    columns = "CONSUMER-ID", "CURRENT-EPOCH", "CURRENT-ASSIGNMENT", "TARGET-ASSIGNMENT"
    assert sorted([row[column] for column in columns] for row in members) == [
        ["first", "3", "orders:0,1", "orders:0,1"],
        ["second", "3", "orders:2", "orders:2"],
    ]
    settle(first, second)
    offsets = table(tool("ConsumerGroupCommand --group billing --describe"))
    assert ("2", "7", "second") in [(row["PARTITION"], row["CURRENT-OFFSET"], row["CONSUMER-ID"]) for row in offsets]
    settle(first, second)
    assert table(tool("ConsumerGroupCommand --list --state --type")) == [
        {"GROUP": "billing", "TYPE": "Consumer", "STATE": "Stable"}
    ]


@pytest.mark.parametrize(
    "settings", [{"group.streams.max.session.timeout.ms": HOUR_MS, "group.streams.session.timeout.ms": HOUR_MS}]
)
def test_streams_group_command_describes_resets_and_deletes(tool, wire):
    wire.create_topic("orders", 2)
    wire.produce("orders", batch_of(*[b"x"] * 9))
    member = WireStreams(wire, "first", "counter")
    member.join(counting(prefix="counter-totals-"))
    settle_tasks(member)
    for partition in (0, 1):
        member.commit("orders", partition)
    members = tool("StreamsGroupCommand --group counter --describe --members")
    assert re.search(r"counter +first +first +wire +ACTIVE: 0:\[0,1\]; 1:\[0,1\]", members), members
    lags = table(tool("StreamsGroupCommand --group counter --describe"))
    assert {"GROUP": "counter", "TOPIC": "orders", "PARTITION": "0", "OFFSET-LAG": "2"} in lags
    member.leave()
    tool("StreamsGroupCommand --group counter --reset-offsets --input-topic orders --to-offset 3 --execute")
    assert wire.call(OffsetFetchRequest("counter", None), 7).topics[0].partitions[0].committed_offset == 3
    assert "was successful" in tool("StreamsGroupCommand --group counter --delete --delete-all-internal-topics")
    assert [topic.name for topic in wire.call(MetadataRequest(None)).topics if not topic.is_internal] == ["orders"]


def test_config_command_alters_and_describes_topics_and_brokers(tool, wire):
    wire.create_topic("orders", 1, {"flush.ms": 9})
    tool("ConfigCommand --topic orders --alter --add-config cleanup.policy=[compact,delete] --delete-config flush.ms")
    tool("ConfigCommand --broker-defaults --alter --add-config log.retention.ms=7000")
    tool("ConfigCommand --broker 1 --alter --add-config log.cleaner.threads=2")
    assert tool("ConfigCommand --entity-type topics --describe").splitlines() == [
        "Dynamic configs for topic orders are:",
        "  cleanup.policy=compact,delete sensitive=false synonyms="
        "{DYNAMIC_TOPIC_CONFIG:cleanup.policy=compact,delete, DEFAULT_CONFIG:log.cleanup.policy=delete}",
    ]
    everything = tool("ConfigCommand --broker 1 --describe --all")
    assert "log.retention.ms=7000 sensitive=false synonyms={DYNAMIC_DEFAULT_BROKER_CONFIG:" in everything
    assert "log.cleaner.threads=2 sensitive=false synonyms={DYNAMIC_BROKER_CONFIG:" in everything
    refusal = tool("ConfigCommand --topic orders --alter --add-config retention.ms=soon", status=1)
    assert "Invalid value 'soon' for configuration retention.ms" in refusal


def test_config_command_reads_back_a_quota(tool):
    tool("ConfigCommand --user app --client-defaults --alter --add-config producer_byte_rate=1024")
    assert tool("ConfigCommand --entity-type users --entity-type clients --describe") == (
        "Quota configs for user-principal 'app', the default client-id are producer_byte_rate=1024.0\n"
    )


def test_consumer_group_command_describes_resets_and_deletes(tool, wire, tmp_path):
    wire.create_topic("orders")
    now_ms = int(time.time() * 1000)
    for age_hours in range(10, 0, -1):
        wire.produce("orders", build_batch([Record(value=b"x", timestamp_ms=now_ms - age_hours * HOUR_MS)]))
    (plan := tmp_path / "plan.csv").write_text("orders,0,6\n")
    between_third_and_fourth = datetime.fromtimestamp(now_ms / 1000 - 7.5 * 3600, UTC).strftime("%Y-%m-%dT%H:%M:%S.000")
    for reset, offset in [
        ("--topic orders --to-latest", 10),
        ("--topic orders --to-earliest", 0),
        ("--topic orders:0 --to-offset 7", 7),
        ("--all-topics --shift-by -2", 5),
        ("--all-topics --to-current", 5),
        (f"--topic orders --to-datetime {between_third_and_fourth}", 3),
        ("--topic orders --by-duration PT2H30M", 8),
        (f"--from-file {plan}", 6),
    ]:
        [row] = table(tool(f"ConsumerGroupCommand --group billing --reset-offsets --execute {reset}"))
        [stored] = wire.call(OffsetFetchRequest("billing", None), 2).topics
        assert (row["NEW-OFFSET"], stored.partitions[0].committed_offset) == (str(offset), offset), reset
    [row] = table(tool("ConsumerGroupCommand --group billing --describe"))
    assert [row[column] for column in ("TOPIC", "CURRENT-OFFSET", "LOG-END-OFFSET", "LAG")] == [
        "orders",
        "6",
        "10",
        "4",
    ]
    assert table(tool("ConsumerGroupCommand --list --state")) == [{"GROUP": "billing", "STATE": "Empty"}]
    [_, deleted] = tool("ConsumerGroupCommand --group billing --delete-offsets --topic orders").split("\n", 1)
    assert table(deleted) == [{"TOPIC": "orders", "PARTITION": "0", "STATUS": "Successful"}]
    assert "was successful" in tool("ConsumerGroupCommand --group billing --delete")
    assert tool("ConsumerGroupCommand --list") == ""


def test_consumer_group_command_shows_the_members_of_a_live_group_and_cannot_delete_it(tool, broker, wire):
    wire.create_topic("orders", 2)
    with closing(Consumer({"bootstrap.servers": broker.address, "group.id": "billing", "client.id": "app"})) as member:
        member.subscribe(["orders"])
        wait_until(lambda: member.poll(0) or member.assignment(), "an assignment")
        [row] = table(tool("ConsumerGroupCommand --group billing --describe --members"))
        assert [row[column] for column in ("HOST", "CLIENT-ID", "#PARTITIONS")] == ["/127.0.0.1", "app", "2"]
        assert "GroupNotEmptyException" in tool("ConsumerGroupCommand --group billing --delete")


def test_the_offset_deletion_and_log_dir_tools_agree_on_a_log(tool, broker, wire, tmp_path):
    wire.create_topic("orders", 2)
    wire.produce("orders", batch := batch_of(b"a", b"b", b"c"))
    (cut := tmp_path / "cut.json").write_text('{"partitions": [{"topic": "orders", "partition": 0, "offset": 2}]}')
    assert "partition: orders-0\tlow_watermark: 2" in tool(f"DeleteRecordsCommand --offset-json-file {cut}")
    assert tool("GetOffsetShell --topic orders --time earliest").split() == ["orders:0:2", "orders:1:0"]
    assert tool("GetOffsetShell --topic orders").split() == ["orders:0:3", "orders:1:0"]
    [described] = json.loads(tool("LogDirsCommand --describe --topic-list orders").splitlines()[-1])["brokers"]
    [folder] = described["logDirs"]
    assert broker.data_dir.samefile(folder["logDir"])
    assert {each["partition"]: each["size"] for each in folder["partitions"]} == {"orders-0": len(batch), "orders-1": 0}


def test_the_cluster_tools_see_one_broker_that_needs_no_election(tool, broker, wire):
    wire.create_topic("orders")
    versions = tool("BrokerApiVersionsCommand")
    assert versions.startswith(f"{broker.address} (id: 1 rack: null")
    assert {int(key) for key in re.findall(r"\((\d+)\): [\d to]+ \[usable: \d+\]", versions)} == set(wire.versions)
    assert re.search(r"LeaderId: +1\n", tool("MetadataQuorumCommand describe --status"))
    assert "Valid replica already elected" in tool(
        "LeaderElectionCommand --election-type preferred --topic orders --partition 0"
    )
    assert tool("ReassignPartitionsCommand --list") == "No partition reassignments found.\n"


def test_the_console_consumer_prints_what_was_typed_into_the_console_producer(tool, wire):
    lines = "k1\tone\nk2\ttwo\n"
    tool("ConsoleProducer --topic typed --reader-property parse.key=true", typed=lines)
    assert values_in(wire.fetch("typed")) == [b"one", b"two"]
    consume = "ConsoleConsumer --topic typed --from-beginning --max-messages 2 --formatter-property print.key=true"
    assert tool(consume) == lines


def test_the_performance_tools_move_every_record(tool, wire):
    sent = tool("ProducerPerformance --topic load --num-records 5000 --record-size 100 --throughput -1")
    assert sent.splitlines()[-1].startswith("5000 records sent")
    assert wire.list_offset("load", -1).offset == 5000
    heading, figures = tool("ConsumerPerformance --topic load --num-records 5000 --timeout 60000").splitlines()
    assert dict(zip(heading.split(", "), figures.split(", "), strict=True))["data.consumed.in.nMsg"] == "5000"
