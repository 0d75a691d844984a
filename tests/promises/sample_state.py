"""What a sample holds, written by requests. `test_data_folders.py` expects each piece."""

import hashlib

from kbroker_protocol.compression import Compression
from kbroker_protocol.messages import alter_replica_log_dirs as moves
from kbroker_protocol.messages import alter_user_scram_credentials as scram
from kbroker_protocol.messages import offset_commit, offset_delete, txn_offset_commit
from kbroker_protocol.messages.create_acls import AclCreation, CreateAclsRequest
from kbroker_protocol.messages.delete_acls import DeleteAclsFilter, DeleteAclsRequest
from kbroker_protocol.messages.delete_groups import DeleteGroupsRequest
from kbroker_protocol.messages.delete_records import DeleteRecordsPartition, DeleteRecordsRequest, DeleteRecordsTopic
from kbroker_protocol.messages.delete_topics import DeleteTopicsRequest
from kbroker_protocol.messages.join_group import JoinGroupRequest, JoinGroupRequestProtocol
from kbroker_protocol.messages.leave_group import LeaveGroupRequest, MemberIdentity
from kbroker_protocol.messages.sync_group import SyncGroupRequest, SyncGroupRequestAssignment
from tests.groups.consumers import WireConsumer
from tests.groups.offsets import commit_alone
from tests.promises.samples import ACLS, BROKER, HOUR_MS, IDEMPOTENT, NODE_ID, PASSWORD, QUOTAS, one_record
from tests.support import admin_requests as admin
from tests.support.share import ACCEPT, REJECT, RELEASE, ShareMember, configure_group
from tests.support.transactions import WireProducer

SMALL_SEGMENTS = {"internal.segment.bytes": 200}
COMPACTED = {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": 0, **SMALL_SEGMENTS}
_LAST_EPOCH = 32766
_TIMEOUT_MS = 900_000


def fill(wire, topic, *values, **configs):
    wire.create_topic(topic, configs=configs)
    for value in values:
        assert not wire.produce(topic, one_record(value)).error_code


def delete_records(wire, topic, offset):
    wire.call(DeleteRecordsRequest([DeleteRecordsTopic(topic, [DeleteRecordsPartition(0, offset)])]))


def delete_topic(wire, topic):
    wire.call(DeleteTopicsRequest(topic_names=[topic]), 5)


def move(wire, topic, folder):
    """To whichever data folder does not have it."""
    [other] = (path for path in (folder / "first", folder / "second") if not (path / f"{topic}-0").exists())
    wanted = moves.AlterReplicaLogDir(str(other), [moves.AlterReplicaLogDirTopic(topic, [0])])
    wire.call(moves.AlterReplicaLogDirsRequest([wanted]))
    return other


def write_logs(wire):
    wire.create_topic("events", 1, {"index.interval.bytes": 1, "internal.segment.bytes": 400})
    wire.call(admin.grow("events", 4))
    for codec in Compression:
        headers = [("source", b"web"), ("empty", None)]
        wire.produce("events", one_record(codec.name.encode(), None, codec, headers, compression=codec))
    for sequence in range(6):
        wire.produce("events", one_record(b"%d" % sequence, base_sequence=sequence, **IDEMPOTENT), 1)
    fill(wire, "stamped", b"late", **{"message.timestamp.type": "LogAppendTime"})
    fill(wire, "trimmed", b"0", b"1", b"2", b"3", b"4", **SMALL_SEGMENTS)
    delete_records(wire, "trimmed", 3)
    fill(wire, "emptied", b"0", b"1")
    delete_records(wire, "emptied", 2)
    fill(wire, "reborn", b"first life", b"first life")
    delete_topic(wire, "reborn")
    fill(wire, "reborn", b"second life")
    fill(wire, "deleted", b"gone")
    delete_topic(wire, "deleted")
    wire.create_topic("prices", configs=COMPACTED | {"delete.retention.ms": HOUR_MS})
    write_keys(wire, "prices")


def write_keys(wire, topic):
    for key, value in [(b"a", b"old"), (b"a", b"new"), (b"b", b"old"), (b"b", None), (b"c", b"last")]:
        wire.produce(topic, one_record(value, key))


def write_settings(wire):
    wire.call(admin.replace(BROKER, "", {"log.retention.bytes": "123456789", "message.max.bytes": "500000"}))
    wire.call(admin.replace(BROKER, str(NODE_ID), {"message.max.bytes": "600000"}))
    for entity, quotas in QUOTAS:
        wire.call(admin.set_quotas(entity, quotas))
    withdrawn = (2, "prices", 3, "User:carol", "*", 3, 3)
    wire.call(CreateAclsRequest([AclCreation(*acl) for acl in [*sorted(ACLS), withdrawn]]))
    wire.call(DeleteAclsRequest([DeleteAclsFilter(*withdrawn)]))
    for user, mechanism, digest in [("carol", 1, "sha256"), ("carol", 2, "sha512"), ("dave", 1, "sha256")]:
        salted = hashlib.pbkdf2_hmac(digest, PASSWORD.encode(), b"salt", 4096)
        credential = scram.ScramCredentialUpsertion(user, mechanism, 4096, b"salt", salted)
        wire.call(scram.AlterUserScramCredentialsRequest([], [credential]))
    wire.call(scram.AlterUserScramCredentialsRequest([scram.ScramCredentialDeletion("dave", 1)], []))
    # Enough to make the metadata log roll and be compacted.
    for rate in range(1, 10):
        wire.call(admin.set_quotas({"client-id": "x" * 16_000}, {"producer_byte_rate": rate}))
    wire.call(admin.set_quotas({"client-id": "x" * 16_000}, {"producer_byte_rate": None}))


def write_offsets(wire):
    commit = offset_commit.OffsetCommitRequestPartition(0, 3, committed_leader_epoch=0, committed_metadata="note")
    topics = [offset_commit.OffsetCommitRequestTopic("events", partitions=[commit])]
    wire.call(offset_commit.OffsetCommitRequest("billing", topics=topics), 8)
    commit_alone(wire, "prices", 1, "billing", 8)
    partitions = [offset_delete.OffsetDeleteRequestPartition(0)]
    wire.call(
        offset_delete.OffsetDeleteRequest("billing", [offset_delete.OffsetDeleteRequestTopic("prices", partitions)])
    )
    commit_alone(wire, "events", 2, "brief", 2, retention_time_ms=HOUR_MS)
    commit_alone(wire, "events", 1, "disbanded", 8)
    wire.call(DeleteGroupsRequest(["disbanded"]))
    commit_alone(wire, "events", 4, "mirrored", 0)
    commit_alone(wire, "events", 1, "unmirrored", 0)
    commit_alone(wire, "events", 2, "unmirrored", 8)


def write_classic_groups(wire):
    for group in ("classic", "deserted"):
        protocols = [JoinGroupRequestProtocol("sticky", b"subscription")]
        joined = wire.call(JoinGroupRequest(group, 600_000, 600_000, "", "host-1", "custom", protocols))
        shares = [SyncGroupRequestAssignment(joined.member_id, b"assignment")]
        wire.call(SyncGroupRequest(group, joined.generation_id, joined.member_id, "host-1", assignments=shares), 3)
        member = {"generation_id_or_member_epoch": joined.generation_id, "member_id": joined.member_id}
        commit_alone(wire, "events", 1, group, 8, **member)
    wire.call(LeaveGroupRequest("deserted", members=[MemberIdentity(joined.member_id, "host-1")]))


def write_consumer_groups(wire):
    """In `shifting`, one member has been told to give up two partitions, and the other waits for them."""
    configure_group(wire, "shifting", {"consumer.session.timeout.ms": 60_000})
    giver = WireConsumer(wire, "giver", "shifting", "host-1")
    giver.join("events", rack_id="left", server_assignor="range", rebalance_timeout_ms=600_000)
    WireConsumer(wire, "taker", "shifting").join("events", server_assignor="range")
    giver.beat()
    WireConsumer(wire, "matcher", "matching").join(subscribed_topic_regex="pri.*")
    for member in (WireConsumer(wire, "away", "resting", "host-2"), WireConsumer(wire, "gone", "resting")):
        member.join("prices")
        member.leave()


def write_share_group(wire, address):
    fill(wire, "jobs", *(b"%d" % number for number in range(6)))
    configure_group(wire, "workers", {"share.auto.offset.reset": "earliest", "share.delivery.count.limit": 7})
    worker = ShareMember(address, "workers", "jobs")
    worker.member_id = "worker"
    assert worker.join().acquire() == [(0, 5, 1)]
    assert not worker.acknowledge((0, 3, ACCEPT, RELEASE, ACCEPT, REJECT))
    return worker  # closing its connection would release the rest


def wear_out_a_producer(wire):
    """Its last commit uses up its epochs, so its transactional id goes over to a new producer id."""
    producer = WireProducer(wire, "till-worn", version_2=True).start(_TIMEOUT_MS)
    while producer.epoch < _LAST_EPOCH:
        producer.init(_TIMEOUT_MS)
    worn_id = producer.id
    wire.create_topic("worn")
    send(producer, "worn", b"last")
    producer.commit()
    assert producer.id != worn_id
    return worn_id


def write_transactions(wire):
    WireProducer(wire, "till-idle").start(_TIMEOUT_MS)
    wire.create_topic("payments", configs=SMALL_SEGMENTS)
    for name in ("committed", "aborted", "open", "open-2"):
        producer = begin(wire, f"till-{name}", "payments", name.encode(), version_2=name == "open-2")
        producer.add_offsets(f"paid-{name}")
        partitions = [txn_offset_commit.TxnOffsetCommitRequestPartition(0, 5)]
        topics = [txn_offset_commit.TxnOffsetCommitRequestTopic("events", partitions=partitions)]
        sender = producer.transactional_id, f"paid-{name}", producer.id, producer.epoch
        wire.call(txn_offset_commit.TxnOffsetCommitRequest(*sender, topics=topics), 3)
        if not name.startswith("open"):
            producer.end(name == "committed")


def begin(wire, transactional_id, topic, value, *, version_2=False):
    producer = WireProducer(wire, transactional_id, version_2=version_2).start(_TIMEOUT_MS)
    send(producer, topic, value)
    return producer


def send(producer, topic, value):
    if not producer.version_2:
        producer.add(topic, 0)
    sender = {"producer_id": producer.id, "producer_epoch": producer.epoch, "base_sequence": 0}
    options = {"version": 12 if producer.version_2 else 11, "transactional_id": producer.transactional_id}
    assert not producer.wire.produce(topic, one_record(value, transactional=True, **sender), **options).error_code
