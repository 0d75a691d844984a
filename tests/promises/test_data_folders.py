"""Every kind of state that a release stored is there when this version opens its data folder.

Never change a sample, or what is expected of it; see README.md. The tests of one sample share a broker, so each
changes only state that no other reads.
"""

import json
import ssl

import pytest
from click.testing import CliRunner

from kbroker.cli import main
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.describe_acls import DescribeAclsRequest
from kbroker_protocol.messages.describe_groups import DescribeGroupsRequest
from kbroker_protocol.messages.describe_log_dirs import DescribeLogDirsRequest
from kbroker_protocol.messages.describe_user_scram_credentials import DescribeUserScramCredentialsRequest
from kbroker_protocol.messages.heartbeat import HeartbeatRequest
from kbroker_protocol.messages.init_producer_id import InitProducerIdRequest
from kbroker_protocol.messages.metadata import MetadataRequest
from kbroker_protocol.messages.offset_fetch import OffsetFetchRequest
from kbroker_protocol.messages.share_group_describe import ShareGroupDescribeRequest
from tests.groups.consumers import WireConsumer, describe
from tests.groups.offsets import committed, group_ids
from tests.promises.samples import (
    ACLS,
    BROKER,
    GROUP,
    HOUR_MS,
    IDEMPOTENT,
    MADE_AT_MS,
    NODE_ID,
    PASSWORD,
    QUOTAS,
    TOPIC,
    one_record,
    opened,
    records,
    samples,
    unpack,
    values,
)
from tests.support import admin_requests as admin
from tests.support.share import ShareMember, share_offsets
from tests.support.transactions import LATEST, WireProducer, last_stable_offset
from tests.support.waiting import wait_until
from tests.support.wire import Wire
from tests.zookeeper.conftest import ZooKeeper

EARLIEST = -2
OPENSSL_NO_CHECK_TIME = 0x200000


@pytest.fixture(scope="module", params=samples(), ids=lambda path: path.stem)
def sample(request):
    return request.param


@pytest.fixture(scope="module", params=["first start", "second start"])
def broker(request, sample, tmp_path_factory):
    """The second start reads whatever the first one converted or repaired."""
    with opened(sample, tmp_path_factory.mktemp("sample")) as running:
        if request.param == "second start":
            running.restart()
        yield running


def setting(wire, resource_type, name, key):
    return wire.call(admin.describe(resource_type, name, key)).results[0].configs[0].value


def resume(wire, transactional_id, **options):
    producer = WireProducer(wire, transactional_id, **options)
    producer.id, producer.epoch = producer.describe().producer_id, producer.describe().producer_epoch
    return producer


def test_the_cluster_and_its_topics_keep_their_ids(broker, wire):
    cluster = wire.call(MetadataRequest(None))
    assert (cluster.cluster_id, cluster.brokers[0].node_id) == (broker.ids["cluster"], NODE_ID)
    topics = {topic.name: topic for topic in cluster.topics}
    assert {name: topics[name].topic_id.hex() for name in broker.ids["topics"]} == broker.ids["topics"]
    assert [len(topics[name].partitions) for name in ("events", "__consumer_offsets")] == [4, 2]
    assert not topics.keys() & {"deleted", "unknown"}
    assert values(wire, "reborn") == {0: b"second life"}
    assert values(wire, "seeded") == {0: b"sown"}


def test_records_keep_their_codecs_headers_and_times(wire):
    assert values(wire, "events") == dict(enumerate([b"NONE", b"GZIP", b"SNAPPY", b"LZ4", b"ZSTD"]))
    for record in records(wire, "events"):
        assert (record.key, list(record.headers)) == (None, [("source", b"web"), ("empty", None)])
        assert record.timestamp_ms == MADE_AT_MS + record.offset
        assert wire.list_offset("events", record.timestamp_ms).offset == record.offset
    assert MADE_AT_MS < records(wire, "stamped")[0].timestamp_ms < MADE_AT_MS + HOUR_MS
    assert wire.produce("events", one_record(b"first"), 3).base_offset == 0


def test_logs_keep_their_starts_ends_and_gaps(wire):
    assert values(wire, "trimmed") == {3: b"3", 4: b"4"}
    assert wire.fetch("trimmed", 2).error_code == ErrorCode.OFFSET_OUT_OF_RANGE
    assert [wire.list_offset("emptied", end).offset for end in (EARLIEST, LATEST)] == [2, 2]
    assert values(wire, "prices") == {1: b"new", 3: None, 4: b"last"}


def test_a_moved_partition_stays_in_its_new_folder(broker, wire):
    folders = wire.call(DescribeLogDirsRequest(None)).results
    [home] = (folder.log_dir for folder in folders for topic in folder.topics if topic.name == "moved")
    assert home == str(broker.data_dir.with_name(broker.ids["moved_to"]))
    assert values(wire, "moved") == {0: b"carried"}


def test_what_recovery_set_aside_is_left_alone(broker, wire):
    assert values(wire, "damaged") == {0: b"sound"}
    [cut] = broker.data_dir.parent.glob("*/damaged-0/*.cut")
    [stray] = broker.data_dir.parent.glob("*/unknown-0.*-stray/*.log")
    assert b"SPOILT" in cut.read_bytes()
    assert b"spoilt" in stray.read_bytes()


def test_a_producers_last_five_batches_are_still_duplicates(wire):
    def send(sequence, **changes):
        return wire.produce("events", one_record(b"again", base_sequence=sequence, **IDEMPOTENT | changes), 1)

    assert [send(sequence).base_offset for sequence in range(1, 6)] == [1, 2, 3, 4, 5]
    assert send(7).error_code == ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER
    assert send(6, producer_epoch=2).error_code == ErrorCode.INVALID_PRODUCER_EPOCH
    assert send(6).base_offset == 6


def test_settings_and_quotas_are_kept(wire):
    assert setting(wire, TOPIC, "prices", "cleanup.policy") == "compact"
    assert setting(wire, BROKER, "", "message.max.bytes") == "500000"
    assert setting(wire, BROKER, str(NODE_ID), "message.max.bytes") == "600000"
    assert setting(wire, TOPIC, "events", "retention.bytes") == "123456789"
    assert setting(wire, GROUP, "workers", "share.delivery.count.limit") == "7"
    assert setting(wire, GROUP, "shifting", "consumer.session.timeout.ms") == "60000"
    quotas = [
        ({part.entity_type: part.entity_name for part in entry.entity}, {one.key: one.value for one in entry.values})
        for entry in wire.call(admin.find_quotas()).entries
    ]
    assert len(quotas) == len(QUOTAS)
    assert all(quota in quotas for quota in QUOTAS)


def test_acls_are_kept(wire):
    assert {
        (
            on.resource_type,
            on.resource_name,
            on.pattern_type,
            acl.principal,
            acl.host,
            acl.operation,
            acl.permission_type,
        )
        for on in wire.call(DescribeAclsRequest(1, None, 1, None, None, 1, 1)).resources
        for acl in on.acls
    } == ACLS


@pytest.mark.parametrize("mechanism", ["SCRAM-SHA-256", "SCRAM-SHA-512"])
def test_a_stored_user_logs_in_and_sees_what_the_acls_allow(broker, wire, tmp_path, mechanism):
    assert [each.user for each in wire.call(DescribeUserScramCredentialsRequest(None)).results] == ["carol"]
    login = f'org.apache.kafka.common.security.scram.ScramLoginModule required username="carol" password="{PASSWORD}";'
    path = tmp_path / "client.properties"
    path.write_text(f"security.protocol=SASL_PLAINTEXT\nsasl.mechanism={mechanism}\nsasl.jaas.config={login}")
    address = dict(broker.server.addresses)["SASL_PLAINTEXT"]
    result = CliRunner().invoke(main, ["topics", "list", "--json", "-b", address, "--command-config", str(path)])
    assert result.exit_code == 0, result.output
    assert [topic["name"] for topic in json.loads(result.stdout)] == ["events"]


def test_a_client_that_trusted_the_local_ca_still_connects(sample, broker, tmp_path):
    unpack(sample, tmp_path)
    trust = ssl.create_default_context(cafile=tmp_path / "first" / "tls-ca.pem")
    trust.verify_flags |= OPENSSL_NO_CHECK_TIME  # the broker's clock is in the past
    with Wire(dict(broker.server.addresses)["SSL"], tls=trust) as secured:
        assert secured.call(MetadataRequest([])).cluster_id == broker.ids["cluster"]


def test_committed_offsets_are_kept_and_deleted_ones_stay_deleted(wire):
    [topic] = wire.call(OffsetFetchRequest("billing", None), 7).topics
    [one] = topic.partitions
    assert (topic.name, one.committed_offset, one.committed_leader_epoch, one.metadata) == ("events", 3, 0, "note")
    expected = {"brief": 2, "mirrored": 4, "unmirrored": 2, "classic": 1, "deserted": 1}
    assert {group: committed(wire, group)["events"] for group in expected} == expected
    assert "disbanded" not in group_ids(wire)


def test_a_classic_member_goes_on_without_joining_again(wire):
    stable, empty = wire.call(DescribeGroupsRequest(["classic", "deserted"])).groups
    assert (empty.group_state, empty.protocol_type, empty.members) == ("Empty", "custom", [])
    assert (stable.group_state, stable.protocol_type, stable.protocol_data) == ("Stable", "custom", "sticky")
    [member] = stable.members
    assert (member.group_instance_id, member.client_id) == ("host-1", "wire")
    assert (member.member_metadata, member.member_assignment) == (b"subscription", b"assignment")
    assert wire.call(HeartbeatRequest("classic", 1, member.member_id, "host-1")).error_code == ErrorCode.NONE


def test_a_consumer_group_finishes_the_rebalance_that_it_was_in(wire):
    group = describe(wire, "shifting")
    assert (group.group_state, group.group_epoch, group.assignment_epoch) == ("Reconciling", 3, 3)
    assert group.assignor_name == "range"
    members = {member.member_id: member for member in group.members}
    assert (members["giver"].instance_id, members["giver"].rack_id) == ("host-1", "left")
    assert [members[name].subscribed_topic_names for name in ("giver", "taker")] == [["events"], ["events"]]
    giver, taker = WireConsumer(wire, "giver", "shifting", "host-1"), WireConsumer(wire, "taker", "shifting")
    giver.epoch, taker.epoch = 2, 3
    assert (taker.beat(), taker.partitions) == (ErrorCode.NONE, [])
    assert (giver.beat(), giver.epoch) == (ErrorCode.NONE, 3)
    assert (taker.beat(), taker.partitions) == (ErrorCode.NONE, [2, 3])


def test_consumer_groups_keep_their_patterns_and_absent_static_members(wire):
    [matcher] = describe(wire, "matching").members
    assert matcher.subscribed_topic_regex == "pri.*"
    assert [topic.topic_name for topic in matcher.assignment.topic_partitions] == ["prices"]
    assert [(one.instance_id, one.member_epoch) for one in describe(wire, "resting").members] == [("host-2", -2)]


def test_a_share_group_delivers_only_what_was_not_finished(broker, wire):
    [member] = wire.call(ShareGroupDescribeRequest(["workers"])).groups[0].members
    assert (member.member_id, member.subscribed_topic_names) == ("worker", ["jobs"])
    assert share_offsets(wire, "workers") == {("jobs", 0): (1, 3)}
    with ShareMember(broker.address, "workers", "jobs") as worker:
        worker.member_id, worker.member_epoch = "worker", member.member_epoch
        worker.topic_id = member.assignment.topic_partitions[0].topic_id
        assert worker.heartbeat().error_code == ErrorCode.NONE
        assert worker.acquire() == [(1, 1, 2), (4, 5, 1)]


def test_transactional_ids_keep_their_producers(broker, wire):
    for name, producer_id in broker.ids["producers"].items():
        assert WireProducer(wire, name).describe().producer_id == producer_id
    states = [WireProducer(wire, f"till-{name}").describe() for name in ("idle", "committed", "aborted")]
    assert [each.transaction_state for each in states] == ["Empty", "CompleteCommit", "CompleteAbort"]
    assert {each.transaction_timeout_ms for each in states} == {900_000}
    assert WireProducer(wire, "till-expired").describe().error_code == ErrorCode.TRANSACTIONAL_ID_NOT_FOUND
    assert wire.call(InitProducerIdRequest(None)).producer_id > max(broker.ids["producers"].values())


def test_a_producer_whose_epochs_ran_out_may_repeat_its_last_commit(broker, wire):
    producer = WireProducer(wire, "till-worn", version_2=True)
    producer.id, producer.epoch = broker.ids["worn_producer"], 32766
    assert (producer.commit(), producer.id) == (ErrorCode.NONE, broker.ids["producers"]["till-worn"])


def test_open_transactions_can_be_ended_with_their_offsets(wire):
    assert (values(wire, "payments"), last_stable_offset(wire, "payments")) == ({0: b"committed"}, 4)
    assert (committed(wire, "paid-committed"), committed(wire, "paid-aborted")) == ({"events": 5}, {})
    assert committed(wire, "paid-open") == committed(wire, "paid-open-2") == {}
    assert resume(wire, "till-open").commit() == ErrorCode.NONE
    assert resume(wire, "till-open-2", version_2=True).abort() == ErrorCode.NONE
    assert (values(wire, "payments"), last_stable_offset(wire, "payments")) == ({0: b"committed", 4: b"open"}, 8)
    assert (committed(wire, "paid-open"), committed(wire, "paid-open-2")) == ({"events": 5}, {})


def test_stored_deadlines_and_time_jumps_still_count(sample, tmp_path):
    with opened(sample, tmp_path) as broker:
        wire = broker.connect()
        assert values(wire, "aged") == {0: b"six hours old", 1: b"new"}
        broker.advance(5 * HOUR_MS)
        wait_until(lambda: wire.list_offset("aged", EARLIEST).offset == 1, "the aged record to expire")
        wait_until(lambda: 3 not in values(wire, "prices"), "the tombstone to go")
        wait_until(lambda: not committed(wire, "brief"), "the offset with its own retention to expire")
        wait_until(lambda: last_stable_offset(wire, "payments") == 8, "the open transactions to time out")
        assert (values(wire, "aged"), committed(wire, "billing")) == ({1: b"new"}, {"events": 3})


@pytest.mark.parametrize("killed", samples("killed"), ids=lambda path: path.stem)
def test_work_that_a_kill_interrupted_is_finished_or_undone(killed, tmp_path):
    with opened(killed, tmp_path, {"log.cleaner.backoff.ms": HOUR_MS}) as broker:
        wire = broker.connect()
        assert not {topic.name for topic in wire.call(MetadataRequest(None)).topics} & {"half-deleted", "half-seeded"}
        for topic in ("torn", "half-copied", "half-moved", "half-trimmed"):
            assert values(wire, topic) == {0: b"kept"}
            assert wire.produce(topic, one_record(b"next")).base_offset == 1
        assert values(wire, "half-cleaned") == {0: b"old", 1: b"new", 2: b"old", 3: None, 4: b"last"}
        assert values(wire, "half-swapped") == {1: b"new", 2: b"old", 3: None, 4: b"last"}
        assert (values(wire, "half-committed"), values(wire, "half-aborted")) == ({0: b"decided"}, {})
        assert last_stable_offset(wire, "half-aborted") == 2
    for leftover in ("*-delete", "*-future", "*-moved", "*.cleaned.*", "*.swap", "*.deleted"):
        assert not list(tmp_path.rglob(leftover))


@pytest.mark.full
def test_offsets_that_were_mirrored_to_zookeeper_still_are(sample, tmp_path):
    with ZooKeeper(tmp_path) as zookeeper, zookeeper.client() as nodes:
        with opened(sample, tmp_path / "sample", {"zookeeper.connect": zookeeper.address}):
            assert nodes.json("/consumers/mirrored/offsets/events/0") == 4
            assert nodes.json(f"/brokers/ids/{NODE_ID}")
        assert not nodes.exists("/consumers/unmirrored/offsets/events/0")
