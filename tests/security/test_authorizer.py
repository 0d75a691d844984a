import pytest
from hypothesis import given
from hypothesis import strategies as st

from kbroker.security.acls import Permission
from kbroker.security.authorizer import Authorizer
from kbroker.security.resources import Operation, Resource, ResourceType
from tests.support.acls import allow, deny
from tests.support.strategies import numbers

TOPIC, READ, WRITE, DESCRIBE = ResourceType.TOPIC, Operation.READ, Operation.WRITE, Operation.DESCRIBE


def authorizer_of(acls, *, is_open=False):
    authorizer = Authorizer(["User:root"], open_without_acls=is_open)
    for acl in acls:
        authorizer.add(acl)
    return authorizer


def allows(authorizer, operation=READ, name="orders", principal="User:alice", host="10.1.2.3"):
    return authorizer.allows(principal, host, operation, Resource(TOPIC, name))


@pytest.mark.parametrize(
    ("acls", "operation", "expected"),
    [
        ([], READ, False),
        ([allow(READ, TOPIC, "orders")], READ, True),
        ([allow(READ, TOPIC, "orders")], WRITE, False),
        ([allow(READ, TOPIC, "order")], READ, False),
        ([allow(READ, TOPIC, "order*")], READ, True),
        ([allow(READ, TOPIC, "orders*")], READ, True),
        ([allow(READ, TOPIC, "orders-*")], READ, False),
        ([allow(READ, TOPIC, "*")], READ, True),
        ([allow(READ, TOPIC, "**")], READ, False),  # as a prefix, a star is only a star
        ([allow(READ, ResourceType.GROUP, "orders")], READ, False),
        ([allow(READ, TOPIC, "orders", principal="User:bob")], READ, False),
        ([allow(READ, TOPIC, "orders", principal="Group:alice")], READ, False),
        ([allow(READ, TOPIC, "orders", principal="User:*")], READ, True),
        ([allow(Operation.ALL, TOPIC, "orders")], WRITE, True),
        ([allow(READ, TOPIC, "orders"), deny(Operation.ALL, TOPIC, "*", principal="User:*")], READ, False),
        ([allow(WRITE, TOPIC, "orders")], DESCRIBE, True),
        ([allow(READ, TOPIC, "orders"), deny(READ, TOPIC, "orders")], DESCRIBE, True),
        ([allow(Operation.CREATE, TOPIC, "orders")], DESCRIBE, False),
        ([allow(Operation.ALTER_CONFIGS, TOPIC, "orders")], Operation.DESCRIBE_CONFIGS, True),
    ],
)
def test_a_decision(acls, operation, expected):
    assert allows(authorizer_of(acls), operation) is expected


@pytest.mark.parametrize(
    ("in_acl", "client", "expected"),
    [
        ("10.1.2.3", "10.1.2.3", True),
        ("10.1.2.3", "10.1.2.30", False),
        ("10.0.0.0/8", "10.1.2.3", True),
        ("10.0.0.0/16", "10.1.2.3", False),
        ("10.0.0.0/8", "::1", False),
        ("0:0:0:0:0:0:0:1", "::1", True),
        ("localhost", "127.0.0.1", False),
    ],
)
def test_a_host_is_an_address_or_a_range(in_acl, client, expected):
    assert allows(authorizer_of([allow(READ, TOPIC, "orders", host=in_acl)]), host=client) is expected


def test_a_super_user_outranks_a_denial():
    assert allows(authorizer_of([deny(READ, TOPIC, "*", principal="User:*")]), principal="User:root")


def test_an_open_resource_closes_with_its_first_acl_whoever_that_is_for():
    acl = allow(WRITE, TOPIC, "ord*", principal="User:bob")
    authorizer = authorizer_of([acl], is_open=True)
    assert (allows(authorizer), allows(authorizer, name="audit")) == (False, True)
    authorizer.remove(acl)
    assert allows(authorizer)


NAMES = ["a", "b", "aa", "ab", "ba", "bb"]
ACLS = st.builds(
    allow,
    st.sampled_from([WRITE, READ, Operation.ALL]),
    st.just(TOPIC),
    st.sampled_from(["*", *NAMES, *(f"{name}*" for name in NAMES)]),
    principal=st.sampled_from(["User:alice", "User:bob", "User:*"]),
    permission=st.sampled_from(Permission),
)


@given(st.lists(ACLS, max_size=8, unique=True), numbers(0, 4), st.booleans())
def test_the_index_decides_as_a_scan_of_every_acl_would(acls, removed_count, is_open):
    authorizer, kept = authorizer_of(acls, is_open=is_open), acls[removed_count:]
    for acl in acls[:removed_count]:
        authorizer.remove(acl)

    def by_scan(name):
        covering = [acl for acl in kept if acl.pattern.covers(name)]
        said = {acl.permission for acl in covering if acl.principal != "User:bob" and acl.operation != READ}
        return said == {Permission.ALLOW} if covering else is_open

    names = ["z", *NAMES, *(f"{name}z" for name in NAMES)]
    assert set(authorizer) == set(kept)
    assert [allows(authorizer, WRITE, name) for name in names] == [by_scan(name) for name in names]
    assert authorizer.allows_on_some("User:alice", "", WRITE, TOPIC) == any(map(by_scan, names))
