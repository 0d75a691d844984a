"""What a user without rights is told by every API, and whether each asks for the same rights as in Apache Kafka."""

import uuid

import msgspec
import pytest

from kbroker.control.diagnosis.timeline import error_codes
from kbroker.security.resources import CLUSTER, OPERATIONS_ON, Operation, ResourceType
from kbroker_protocol.codec import encode
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages import ApiKey
from kbroker_protocol.messages.find_coordinator import FindCoordinatorRequest
from kbroker_protocol.messages.offset_commit import (
    OffsetCommitRequest,
    OffsetCommitRequestPartition,
    OffsetCommitRequestTopic,
)
from kbroker_protocol.schema import ZERO_UUID
from tests.security import requests
from tests.security.requests import LOGIN_APIS, NOTHING_SHOWN, rows
from tests.support.acls import AUTHORIZER, allow, create_acls, delete_acls, deny, describe_acls
from tests.support.batches import batch_of
from tests.support.processes import ApacheKafka, free_ports
from tests.support.transactions import WireProducer
from tests.support.waiting import wait_until
from tests.support.wire import Wire

DENIALS = {requests.TOPIC, requests.GROUP, requests.CLUSTER, requests.TRANSACTION}
# Whoever comes in without logging in is the administrator, as is Kafka's own controller.
SETTINGS = AUTHORIZER | {
    "super.users": "User:ANONYMOUS",
    "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,USERS:SASL_PLAINTEXT",
    "sasl.enabled.mechanisms": "PLAIN",
    "listener.name.users.plain.sasl.jaas.config": (
        'org.apache.kafka.common.security.plain.PlainLoginModule required user_alice="secret";'
    ),
}
TIME_SAVERS = {
    **{
        f"{log}.num.partitions": 1
        for log in ("offsets.topic", "transaction.state.log", "share.coordinator.state.topic")
    },
    **{f"{log}.append.linger.ms": 0 for log in ("controller.quorum", "group.coordinator", "share.coordinator")},
}


class Side:
    """One broker, with its administrator and a user who starts with no rights."""

    def __init__(self, admin_address, user_address):
        self.admin = Wire(admin_address)
        self.alice = Wire(user_address).log_in("alice", "secret")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.admin.close()
        self.alice.close()

    def furnish(self, name):
        """Makes a topic with a record, a group with a commit, and an open transaction. Returns the rows about them."""
        admin = self.admin
        topic_id = admin.create_topic(name).topic_id
        wait_until(lambda: not admin.produce(name, batch_of(b"private")).error_code, "a leader")
        admin.call(FindCoordinatorRequest(name), 0)  # on which Kafka makes its offsets topic
        commit = OffsetCommitRequest(
            name, topics=[OffsetCommitRequestTopic(name, partitions=[OffsetCommitRequestPartition(0, 1)])]
        )
        wait_until(lambda: not any(error_codes(admin.call(commit, 8))), "a commit")
        WireProducer(admin, name).start().add(name, 0)
        return rows(name, topic_id)

    def give(self, acls):
        """In place of the rights that the user had."""
        delete_acls(self.admin, principal="User:alice")
        assert not any(create_acls(self.admin, *acls))
        wait_until(lambda: describe_acls(self.admin, principal="User:alice") == set(acls), "the ACLs to apply")


@pytest.fixture
def settings():
    return SETTINGS | {"listeners": "PLAINTEXT://127.0.0.1:0,USERS://127.0.0.1:0"}


@pytest.fixture
def ours(broker):
    with Side(*(address for _, address in broker.server.addresses)) as side:
        yield side


def answers(wire, table):
    """At the oldest and the newest version. The comparison with Kafka takes those between."""
    ends = [(row, version) for row in table for version in {min(row.versions(wire)), max(row.versions(wire))}]
    return [(row, version, wire.call(row.request, version)) for row, version in ends]


def test_every_advertised_api_has_a_row(wire):
    assert {row.request.API_KEY for row in rows("x", ZERO_UUID)} | LOGIN_APIS == set(wire.versions)


def test_every_api_is_refused_to_a_stranger_and_changes_nothing(broker, ours):
    def log_ends():
        logs = [broker.server.cluster.metadata.replica.log, *broker.server.cluster.links.running()[0].logs.homes]
        return [(log.folder, log.log_start_offset, log.log_end_offset) for log in logs]

    table = ours.furnish("private")
    before = broker.run(log_ends)
    for row, version, response in answers(ours.alice, table):
        codes = set(error_codes(response)) - {ErrorCode.NONE}
        if row.refusal is NOTHING_SHOWN:
            assert b"private" not in encode(response, version), (version, response)
        assert codes == {row.refusal} - {NOTHING_SHOWN}, (version, response)
    assert broker.run(log_ends) == before


def test_a_stranger_cannot_tell_what_exists(ours):
    """An id is another matter: as in Kafka, whoever knows one is told whether it is still in use."""
    table = rows("private", uuid.uuid4().bytes)
    before = answers(ours.alice, table)
    ours.furnish("private")
    assert answers(ours.alice, table) == before


def test_a_topic_asked_for_by_its_id_does_not_give_away_its_name(ours):
    topic_id = ours.admin.create_topic("private").topic_id
    for _, version, response in answers(ours.alice, rows("guess", topic_id)):
        assert b"private" not in encode(response, version)


@pytest.fixture(scope="module")
def kafka(tmp_path_factory):
    server = ApacheKafka(tmp_path_factory.mktemp("apache-kafka"), SETTINGS | TIME_SAVERS)
    [users_port] = free_ports(1)
    server.settings["listeners"] = (
        f"PLAINTEXT://{server.address},USERS://127.0.0.1:{users_port},CONTROLLER://127.0.0.1:{server.controller_port}"
    )
    with server, Side(server.address, f"127.0.0.1:{users_port}") as side:
        yield side


OWN_TO_EACH = {"error_message", "topic_id", "cluster_id", "port", "api_keys", "supported_features"}
OWN_TO_EACH |= {"finalized_features", "finalized_features_epoch"}


def comparable(value):
    if isinstance(value, msgspec.Struct):
        return {
            name: comparable(each) for name, each in msgspec.structs.asdict(value).items() if name not in OWN_TO_EACH
        }
    return sorted(map(comparable, value), key=repr) if isinstance(value, list) else value


@pytest.mark.full
@pytest.mark.timeout(300)
def test_a_stranger_is_answered_as_kafka_answers(ours, kafka):
    kafka.give([])
    differences = []
    for row, twin in zip(ours.furnish("private"), kafka.furnish("private"), strict=True):
        for version in row.versions(ours.alice, kafka.alice):
            if row.request.API_KEY == ApiKey.PRODUCE and version < 3:
                continue  # Kafka advertises these, and hangs up on them
            replies = ours.alice.call(row.request, version), kafka.alice.call(twin.request, version)
            if comparable(replies[0]) != comparable(replies[1]):
                differences.append((version, *replies))
    assert not differences, "\n".join(map(str, differences))


RIGHTS = [(resource_type, each) for resource_type, operations in OPERATIONS_ON.items() for each in sorted(operations)]
RIGHTS += [(ResourceType.CLUSTER, Operation.DELETE)]  # which stands for Delete on every topic


def rights_shown(value, name):
    """What in a reply depends on rights: denials, sets of operations, and whether something is named at all."""
    if isinstance(value, list):
        return {fact for each in value for fact in rights_shown(each, name)}
    facts = set()
    for field, each in msgspec.structs.asdict(value).items() if isinstance(value, msgspec.Struct) else ():
        is_denial = field.endswith("error_code") and each in DENIALS
        if is_denial or each == name or (field.endswith("authorized_operations") and each >= 0):
            facts.add((field, each))
        facts |= rights_shown(each, name)
    return facts


@pytest.mark.full
@pytest.mark.timeout(300)
@pytest.mark.parametrize("has_all_others", [False, True], ids=["only", "all-but"])
def test_each_api_asks_for_the_same_rights_as_in_kafka(ours, kafka, has_all_others):
    differences = []
    for resource_type, operation in RIGHTS:
        name = f"{resource_type}-{operation}-{has_all_others}"
        scope = dict.fromkeys((each for each, _ in RIGHTS), f"{name}*") | {CLUSTER.type: CLUSTER.name}
        right = operation, resource_type, scope[resource_type]
        everything = [allow(Operation.ALL, *each) for each in scope.items()]
        tables = ours.furnish(name), kafka.furnish(name)
        for side in ours, kafka:
            side.give([*everything, deny(*right)] if has_all_others else [allow(*right)])
        for row, twin in zip(*tables, strict=True):
            version = row.versions(ours.alice, kafka.alice)[-1]
            replies = ours.alice.call(row.request, version), kafka.alice.call(twin.request, version)
            if rights_shown(replies[0], name) != rights_shown(replies[1], name):
                differences.append((name, *(str(reply)[:600] for reply in replies)))
            if row.request.API_KEY == ApiKey.DELETE_TOPICS and not any(error_codes(replies[0])):
                break
    assert not differences, "\n".join(map(str, differences))
