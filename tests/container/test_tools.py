"""The stand-in tools, in this process. Most lines are also given to Kafka's own tools, which must print the same."""

import io
import re
import shlex
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, redirect_stderr, redirect_stdout
from unittest.mock import patch

import pytest
from confluent_kafka import Consumer

from kbroker.cli import kafka_tools
from kbroker.testing import EmbeddedBroker
from tests.container.real_tools import RealTools
from tests.support.waiting import wait_until

WITH_ACLS = {"authorizer.class.name": "StandardAuthorizer", "super.users": "User:ANONYMOUS", "cluster.id": "same"}

# A line that begins with ! must fail. What follows <<< is its input.
SCRIPTS = {
    "topics": r"""
        topics --list
        topics --create --topic a.b --partitions 2 --config retention.ms=5 --config cleanup.policy=compact,delete
        topics -create -topic=t -partitions=2 --replication-factor 1 a-stray-word
        ! topics --create --topic t
        topics --create --topic t --if-not-exists
        topics --create --topic u --replica-assignment 1,1
        ! topics --create --topic v --partitions=-1
        ! topics --cre --topic v
        ! topics --delete --topic t --partitions 1
        topics --list --topic 't,a\..*' --exclude-internal
        topics --describe
        topics --describe --topics-with-overrides
        topics --describe --under-replicated-partitions --unavailable-partitions
        topics --describe --at-min-isr-partitions --topic u
        ! topics --describe --topic absent
        topics --describe --topic absent --if-exists
        topics --alter --topic u --partitions 3
        ! topics --alter --topic u --partitions 2
        topics --delete --topic 'u|a.b'
        ! topics --delete --topic u
        topics --list
    """,
    "records": r"""
        console-producer --topic t --reader-property parse.key=true --reader-property key.separator=: <<< a:1\nb:2:3\n
        console-producer --topic t --compression-codec --sync --request-required-acks -1 <<< x\n\n  \ny
        console-producer --topic t --reader-config {headers} <<< h:1,g:N\tk\tN\n
        ! console-producer --topic t --reader-property parse.key=true <<< no key\n
        console-producer --topic numbers <<< 1234\n
        console-consumer --topic t --from-beginning --max-messages 7
        console-consumer --topic t --partition 0 --offset 1 --max-messages 6 --formatter-config {everything}
        console-consumer --include 'numb.*' --from-beginning --max-messages 1 --value-deserializer {integer}
        console-consumer --topic t --timeout-ms 300
        ! console-consumer --topic t --offset 1
        get-offsets --exclude-internal-topics
        get-offsets --topic-partitions 't:0,n.*:1-' --time -2
        get-offsets --topic t --partitions 0,1 --time latest
        ! get-offsets --topic absent
    """,
    "groups": r"""
        topics --create --topic t --partitions 2
        console-producer --topic t --reader-property parse.key=true <<< a\t1\na\t2\na\t3\n
        console-consumer --topic t --group g --from-beginning --max-messages 2
        consumer-groups --describe --group g
        console-consumer --topic t --group g --from-beginning --max-messages 1
        consumer-groups --list
        consumer-groups --list --state Empty --type
        consumer-groups --list --state Stable
        consumer-groups --describe --all-groups --state
        consumer-groups --describe --group g --members
        consumer-groups --describe --group absent
        consumer-groups --reset-offsets --group n --topic t --to-earliest --execute
        consumer-groups --reset-offsets --group n --topic t:0 --to-offset 99
        consumer-groups --reset-offsets --group g --all-topics --shift-by -1 --execute --export
        consumer-groups --reset-offsets --group g --topic t --to-datetime 2001-01-01T00:00:00.000 --dry-run
        consumer-groups --reset-offsets --group g --topic t --by-duration PT1H --dry-run
        consumer-groups --reset-offsets --group n --from-file {plan} --execute
        consumer-groups --describe --group n --offsets
        consumer-groups --delete-offsets --group n --topic t:1
        consumer-groups --delete --group g
        consumer-groups --delete --group g --group n
        ! consumer-groups --describe
    """,
    "configs": r"""
        topics --create --topic t --config segment.ms=100000
        configs --topic t --alter --add-config cleanup.policy=[compact,delete],flush.ms=5 --delete-config segment.ms
        configs --entity-type topics --entity-name t --alter --add-config-file {settings}
        ! configs --topic t --alter --add-config unheard.of=1
        ! configs --entity-type topics --alter --add-config retention.ms=1
        configs --entity-type topics --describe
        configs --topic t --describe --all
        configs --topic absent --describe
        configs --broker 1 --alter --add-config log.retention.ms=100000000
        configs --broker-defaults --alter --add-config message.max.bytes=2000000
        configs --entity-type brokers --describe
        configs --entity-type brokers --entity-default --describe
        configs --group g --alter --add-config consumer.session.timeout.ms=50000
        configs --entity-type groups --describe
        configs --user al --alter --add-config 'SCRAM-SHA-256=[iterations=8192,password=a=b]'
        configs --user al --alter --add-config producer_byte_rate=1024,consumer_byte_rate=20000000
        configs --entity-type users --entity-default --entity-type clients --entity-name c --alter --add-config {quota}
        configs --ip 10.0.0.1 --alter --add-config connection_creation_rate=5
        configs --entity-type users --describe
        configs --entity-type clients --entity-type users --describe
        configs --entity-type ips --describe
        configs --user al --alter --delete-config SCRAM-SHA-256
        configs --user al --describe
    """,
    "acls": r"""
        acls --add --allow-principal User:a --operation Read --operation DescribeConfigs --topic t
        acls --add --allow-principal User:a --operation READ --topic t
        acls --add --allow-principal User:b --producer --consumer --idempotent --topic p --group p {prefixed}
        acls --add --allow-principal User:b --producer --topic=* --transactional-id x
        acls --add --deny-principal User:b --deny-host 10.0.0.1 --cluster
        ! acls --add --allow-principal User:b --operation Write --group g
        ! acls --add --topic t
        acls --list
        acls --list --principal User:a
        acls --list --topic pq --resource-pattern-type match
        acls --remove --allow-principal User:b --operation Write --topic p {prefixed} --force
        acls --remove --topic t --force
        acls --list
    """,
    "health": "cluster cluster-id\ncluster list-endpoints",
}
FILES = {
    "headers": "parse.headers=true\nparse.key=true\nnull.marker=N\n",
    "everything": "".join(f"print.{field}=true\n" for field in ("timestamp", "partition", "offset", "headers", "key")),
    "plan": "t,0,1\nt,1,99\n",
    "settings": "retention.ms=7000000\n",
}
WORDS = {
    "integer": "org.apache.kafka.common.serialization.IntegerDeserializer",
    "quota": "request_percentage=5.5",
    "prefixed": "--resource-pattern-type prefixed",
}


def run_stand_in(name, *arguments, typed=""):
    """Returns the exit status, the output and the errors."""
    output, errors = io.TextIOWrapper(io.BytesIO(), write_through=True), io.StringIO()
    stdin = io.TextIOWrapper(io.BytesIO(typed.encode()))
    with redirect_stdout(output), redirect_stderr(errors), patch.object(sys, "stdin", stdin):
        status = kafka_tools.run(name, arguments)
    return status, output.buffer.getvalue().decode(), errors.getvalue()


def on(broker, line, run=run_stand_in):
    command, _, typed = line.partition(" <<< ")
    name, *arguments = shlex.split(command)
    servers = f"--bootstrap-server={broker.bootstrap_servers}"
    return run(f"kafka-{name}", *arguments, servers, typed=typed.encode().decode("unicode_escape"))


def comparable(printed, broker):
    """Without what differs between two brokers, or follows the order of a Java hash table."""
    printed = re.sub(r"(TopicId: |CreateTime:)\S+", r"\1", printed)
    printed = printed.replace(broker.bootstrap_servers.rpartition(":")[2], "PORT").replace("\n \t(", "\n\t(")
    in_any_order = r"(?<=Configs: ).*|(?<= are ).+"
    printed = re.sub(in_any_order, lambda found: ",".join(sorted(re.split(", ?", found[0]))), printed)
    return sorted(printed.split("\n"))


@pytest.fixture(scope="module")
def real_tools():
    with closing(RealTools()) as tools:
        yield tools


@pytest.mark.full
@pytest.mark.parametrize("subject", SCRIPTS)
def test_a_stand_in_takes_and_prints_what_kafkas_tool_does(real_tools, tmp_path, subtests, subject):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    script = SCRIPTS[subject].format(**WORDS, **{name: tmp_path / name for name in FILES})
    with EmbeddedBroker(WITH_ACLS) as ours, EmbeddedBroker(WITH_ACLS) as theirs:
        for line in map(str.strip, script.strip().splitlines()):
            with subtests.test(line):
                status, printed, errors = on(ours, line.removeprefix("! "))
                real_status, real_printed, real_errors = on(theirs, line.removeprefix("! "), real_tools.run)
                assert (status, real_status) == (line.startswith("!"),) * 2, f"{errors}\n{real_errors}"
                assert comparable(printed, ours) == comparable(real_printed, theirs)


@pytest.fixture
def broker():
    with EmbeddedBroker() as broker:
        yield broker


def test_the_spellings_of_older_tools_work_too(broker):
    assert on(broker, "topics --create --topic t --force --disable-rack-aware")[0] == 0
    assert on(broker, "topics --alter --topic t --config retention.ms=900000")[1] == "Updated config for topic t.\n"
    assert (
        on(broker, r"console-producer --topic t --property parse.key=true --producer-property acks=1 <<< k\tv")[0] == 0
    )
    consume = "console-consumer --new-consumer --whitelist t --property print.key=true --max-messages 1"
    assert on(broker, f"{consume} --consumer-property auto.offset.reset=earliest") == (
        0,
        "k\tv\n",
        "Processed a total of 1 messages\n",
    )


def test_what_kafkas_tools_refuse_and_the_first_release_took_still_runs(broker):
    for line, expected in (
        ("topics --create --topic first --topic t --partitions 2 --replication-factor 0", "Created topic t.\n"),
        ("topics --create --list --partitions 1 --config a=b --replication-factor 1 --if-not-exists", "t\n"),
        ("topics --alter --topic t --partitions 2 --replication-factor 1", ""),
        ("console-producer --topic first --topic t <<< v", ""),
        ("console-consumer --topic t --from-beginning --max-messages 2 --max-messages 1", "v\n"),
    ):
        assert on(broker, line)[:2] == (0, expected), line
    assert "already exists" in on(broker, "topics --create --topic t")[2]
    assert "PartitionCount: 2" in on(broker, "topics --describe --topic t --replication-factor 1")[1]
    ignored = "--replication-factor is ignored with --delete\n"
    assert on(broker, "topics --delete --topic t --replication-factor 1") == (0, "", ignored)


def test_a_dot_in_a_topics_name_deletes_no_other_topic(broker):
    for name in "a.b", "a-b":
        on(broker, f"topics --create --topic {name}")
    for _ in range(2):
        assert on(broker, "topics --delete --topic a.b --if-exists")[0] == 0
    assert on(broker, "topics --list --exclude-internal")[1] == "a-b\n"


def test_formatting_passes_over_unknown_options_and_can_be_repeated(monkeypatch, tmp_path):
    monkeypatch.setenv("KBROKER_LOG_DIRS", str(tmp_path))
    words = ["format", "--unheard-of", "1", "--add-scram", "SCRAM-SHA-256=[name=a,password=b]"]
    status, printed, errors = run_stand_in("kafka-storage", *words)
    assert (status, printed) == (0, f"Formatting {tmp_path} for kbroker.\n")
    assert "unheard-of is not a recognized option" in errors
    (tmp_path / "meta.properties").write_text("cluster.id=used\n")
    status, _, errors = run_stand_in("kafka-storage", *words)
    assert status == 0
    assert "no user is added" in errors
    monkeypatch.setenv("KBROKER_LOG_DIRS", str(tmp_path / "meta.properties" / "below-a-file"))
    status, _, errors = run_stand_in("kafka-storage", "format")
    assert status == 0
    assert "Nothing is formatted: cannot write to" in errors


def test_each_address_of_a_list_is_tried(broker):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        down = f"127.0.0.1:{unheard.getsockname()[1]}"
        both = f"{down},{broker.bootstrap_servers}"
        for line in (
            f"kafka-topics --list --bootstrap-server {both}",
            f"kafka-cluster cluster-id -b{both}",
            f"cub kafka-ready -b {both} 1 30",
            f"cub zk-ready {both}/kafka 0",
        ):
            assert run_stand_in(*line.split())[::2] == (0, ""), line
        assert "nothing listens" in run_stand_in("cub", "zk-ready", f"{down},{down}", "0")[2]


def test_a_quorum_is_one_leader_with_no_lag(broker):
    headings, row = (line.split() for line in on(broker, "metadata-quorum describe --replication")[1].splitlines())
    assert dict(zip(headings, row, strict=True)).items() >= {"NodeId": "1", "Lag": "0", "Status": "Leader"}.items()


def test_a_single_broker_takes_any_replication_factor(broker):
    assert on(broker, "topics --create --topic t --replication-factor 3")[:2] == (0, "Created topic t.\n")


def test_dub_checks_variables_and_paths(monkeypatch, tmp_path):
    monkeypatch.setenv("FULL", "1")
    monkeypatch.setenv("EMPTY", "")
    for words, status in (
        (["ensure", "FULL"], 0),
        (["ensure", "EMPTY"], 1),
        (["ensure-atleast-one", "EMPTY", "FULL"], 0),
        (["path", str(tmp_path), "writable"], 0),
        (["path", str(tmp_path / "absent"), "exists"], 1),
        (["template", "a", "b"], 1),
    ):
        assert run_stand_in("dub", *words)[0] == status, words


@pytest.mark.parametrize(
    ("plan", "outcome"),
    [
        ('\ufeff"t", 0 ,1,\r\n\r\n', "t,0,1\n"),
        ("other,t,0,0\ng,t,0,1", "t,0,1\n"),
        ("t,0,1\nt,0,1,500", "line 2: expected TOPIC,PARTITION,OFFSET"),
        ("other,t,0,0", "has no offsets for group 'g'"),
    ],
)
def test_a_file_of_offsets_is_read_as_it_was_meant_or_refused(broker, tmp_path, plan, outcome):
    on(broker, "console-producer --topic t <<< v")
    (path := tmp_path / "plan.csv").write_bytes(plan.encode())
    assert outcome in "".join(on(broker, f"consumer-groups --reset-offsets --group g --from-file {path} --export")[1:])


def test_a_single_brokers_advertised_address_is_changed_and_taken_back(broker):
    alter = "configs --broker 1 --alter"
    assert (
        "is not among the listeners" in on(broker, f"{alter} --add-config advertised.listeners=OTHER://elsewhere:1")[2]
    )
    assert on(broker, f"{alter} --add-config advertised.listeners=PLAINTEXT://elsewhere:1")[0] == 0
    assert on(broker, "broker-api-versions")[1].startswith("elsewhere:1 (id: 1 ")
    assert on(broker, f"{alter} --delete-config advertised.listeners")[0] == 0
    assert on(broker, "broker-api-versions")[1].startswith(f"{broker.bootstrap_servers} (id: 1 ")


def test_a_console_consumer_shares_its_group_with_a_real_consumer(broker):
    on(broker, "topics --create --topic t --partitions 2")
    on(broker, r"console-producer --topic t --property parse.key=true <<< " + "".join(rf"{n}\tv\n" for n in range(9)))
    settings = {"group.id": "g", "enable.auto.commit": False, "heartbeat.interval.ms": 100, "client.id": "real"}
    with closing(Consumer({"bootstrap.servers": broker.bootstrap_servers, **settings})) as real:
        real.subscribe(["t"])
        wait_until(lambda: real.poll(0.05) or real.assignment(), "the real consumer to join")
        assert re.search(
            r"\ng +real-\S+ +/127\S+ +real +2 +t:0,1\n",
            on(broker, "consumer-groups --describe --group g --members --verbose")[1],
        )
        assert (
            "can only be reset"
            in on(broker, "consumer-groups --reset-offsets --group g --topic t --to-latest --execute")[1]
        )
        assert "GroupNotEmptyException" in on(broker, "consumer-groups --delete --group g")[1]
        with ThreadPoolExecutor() as pool:
            consuming = pool.submit(
                on, broker, "console-consumer --topic t --group g --from-beginning --max-messages 1"
            )
            shares = set()
            wait_until(lambda: real.poll(0.05) or shares.add(len(real.assignment())) or consuming.done(), "a record")
    assert consuming.result()[:2] == (0, "v\n")
    assert min(shares) < 2


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("topics --list --unheard-of", "unheard-of is not a recognized option"),
        ("topics --create --topic t --partitions many", "--partitions must be a whole number"),
        ("topics --list --topic '('", "invalid regex"),
        ("topics --create --topic caf\udce9", "not UTF-8"),
        pytest.param(f"topics --create --topic {'t' * 40_000}", "longer than", id="a long name"),
        ("topics --list --command-config /absent", "cannot read /absent"),
        ("console-consumer --topic t --formatter com.example.Mine", "has no Java"),
        ("console-producer --topic t --line-reader com.example.Mine", "not a recognized option"),
        ("configs --user a --alter --add-config 'SCRAM-SHA-256=[password=hunter2,x]'", "cannot hold a comma"),
        ("configs --entity-type nodes --describe", "--entity-type of topics"),
        ("acls --list", "ACLs are off"),
        ("acls --remove --topic t", "pass --force"),
        ("consumer-groups --reset-offsets --group g --topic absent --to-latest", "does not exist"),
    ],
)
def test_what_cannot_be_done_fails_with_its_cause(broker, line, reason):
    status, printed, errors = on(broker, line)
    assert status == 1
    assert reason in printed + errors
    assert "hunter2" not in printed + errors
