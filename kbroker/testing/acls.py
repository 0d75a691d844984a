"""Checks the types in a test's call of `allow` or `deny`."""

from kbroker.broker.cluster import Cluster
from kbroker.control import acls
from kbroker.testing.arguments import check_name


def add_acls(
    cluster: Cluster, user: str, operations: tuple[str, ...], names: tuple[str | None, ...], *, is_allowed: bool
) -> None:
    check_name("a user", user)
    if not operations:
        raise TypeError('name the user and then an operation, as in allow("alice", "Read", topic="orders")')
    for operation in operations:
        check_name("an operation", operation)
    for name in (name for name in names if name is not None):
        check_name("a resource", name)
    acls.add_acls(cluster, user, operations, names, is_allowed=is_allowed)
