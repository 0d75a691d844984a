"""ACLs as a test names them."""

from kbroker.broker.cluster import Cluster
from kbroker.security.acls import Permission
from kbroker.security.grants import acls_by_names


def add_acls(
    cluster: Cluster, user: str, operations: tuple[str, ...], names: tuple[str | None, ...], *, is_allowed: bool
) -> None:
    """`names` is a topic, a group and a transactional id, each of which may be None. Raises ValueError."""
    if cluster.acls is None:
        raise ValueError('ACLs are off; start the broker with {"authorizer.class.name": "StandardAuthorizer"}')
    permission = Permission.ALLOW if is_allowed else Permission.DENY
    for acl in acls_by_names(user, permission, operations, names):
        cluster.acls.create(acl)
