"""The client's calls for ACLs, users, quotas and settings."""

import pytest

from kbroker.client.admin import acls, configs, quotas, users
from kbroker.client.admin.configs import ALL_BROKERS, Kind, Owner
from kbroker.client.connecting.cluster import ClusterConnection
from kbroker.client.errors import ClientError
from kbroker.security.acls import Acl, AclFilter, PatternType, Permission
from kbroker.security.resources import Operation, ResourceType
from kbroker.testing import EmbeddedCluster

WITH_ACLS = {
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users": "User:ANONYMOUS",
}


@pytest.fixture(scope="module")
def connection():
    with EmbeddedCluster(config=WITH_ACLS) as cluster, ClusterConnection(cluster.bootstrap_servers) as connection:
        yield connection


def test_acls_are_added_found_and_removed(connection):
    read, write = (
        Acl(ResourceType.TOPIC, "orders", PatternType.PREFIXED, "User:shop", "*", operation, Permission.ALLOW)
        for operation in (Operation.READ, Operation.WRITE)
    )
    acls.add(connection, [write, read])
    assert acls.find(connection) == [read, write]
    assert acls.remove(connection, [AclFilter(operation=Operation.READ)]) == [read]
    assert acls.find(connection, AclFilter(principal="User:shop")) == [write]


def test_a_broker_without_acls_says_how_to_turn_them_on(bootstrap):
    with ClusterConnection(bootstrap) as connection, pytest.raises(ClientError, match=r"authorizer\.class\.name"):
        acls.find(connection)


def test_a_user_has_a_password_for_each_mechanism(connection):
    users.set_password(connection, "shop", "SCRAM-SHA-256", "sesame")
    users.set_password(connection, "shop", "SCRAM-SHA-512", "sesame", 8192)
    assert users.find(connection) == {"shop": {"SCRAM-SHA-256": 4096, "SCRAM-SHA-512": 8192}}
    users.delete_password(connection, "shop", "SCRAM-SHA-256")
    assert users.find(connection, ["shop", "nobody"]) == {"shop": {"SCRAM-SHA-512": 8192}}
    with pytest.raises(ClientError, match="cannot delete the SCRAM-SHA-256 password of user 'shop'"):
        users.delete_password(connection, "shop", "SCRAM-SHA-256")


def test_quotas_are_set_and_removed(connection):
    quotas.alter(connection, {"user": "shop"}, {"producer_byte_rate": 1024, "consumer_byte_rate": 2048})
    quotas.alter(connection, {"user": "shop"}, {"consumer_byte_rate": None})
    assert quotas.find(connection, {"user": quotas.ANY_NAME}) == [({"user": "shop"}, {"producer_byte_rate": 1024})]
    assert quotas.find(connection, {"user": None}) == []


@pytest.mark.parametrize(
    ("owner", "name", "value"),
    [
        (Owner(Kind.BROKER, "2"), "log.retention.ms", "60000"),
        (ALL_BROKERS, "message.max.bytes", "2000000"),
        (Owner(Kind.GROUP, "billing"), "share.auto.offset.reset", "earliest"),
    ],
    ids=str,
)
def test_a_setting_is_changed_and_taken_back(connection, owner, name, value):
    from_the_start = {"min.insync.replicas": "1"} if owner == ALL_BROKERS else {}  # as on Kafka 4
    configs.change(connection, owner, {name: value})
    assert configs.overrides(connection, owner) == from_the_start | {name: value}
    assert owner == ALL_BROKERS or owner in configs.owners(connection, owner.kind)
    configs.change(connection, owner, {name: None})
    assert configs.overrides(connection, owner) == from_the_start


def test_an_unknown_broker_is_refused_with_the_ids_that_exist(connection):
    with pytest.raises(ClientError, match="the ids are 1, 2, 3"):
        configs.read(connection, Owner(Kind.BROKER, "7"))
