"""ACLs as a test names them."""

from kbroker.broker.cluster import Cluster
from kbroker.security.acls import WILDCARD, Acl, PatternType, Permission
from kbroker.security.resources import CLUSTER, OPERATIONS_ON, Operation, Resource, ResourceType

_NAMED_TYPES = ResourceType.TOPIC, ResourceType.GROUP, ResourceType.TRANSACTIONAL_ID


def add_acls(
    cluster: Cluster, user: str, operations: tuple[str, ...], names: tuple[str | None, ...], *, is_allowed: bool
) -> None:
    """`names` has a name or None for each of `_NAMED_TYPES`. With no name at all, the ACLs are on the cluster.

    Raises ValueError.
    """
    if cluster.acls is None:
        raise ValueError('ACLs are off; start the broker with {"authorizer.class.name": "StandardAuthorizer"}')
    principal = f"User:{user.removeprefix('User:')}"
    permission = Permission.ALLOW if is_allowed else Permission.DENY
    named = zip(_NAMED_TYPES, names, strict=True)
    resources = [Resource(kind, name) for kind, name in named if name is not None]
    acls = [
        Acl(kind, *pattern_of(name), principal, WILDCARD, _find_operation(operation, kind), permission)
        for kind, name in resources or [CLUSTER]
        for operation in operations
    ]
    for acl in acls:
        cluster.acls.create(acl)


def pattern_of(name: str) -> tuple[str, PatternType]:
    is_prefix = name.endswith(WILDCARD) and name != WILDCARD
    return (name[:-1], PatternType.PREFIXED) if is_prefix else (name, PatternType.LITERAL)


def _find_operation(name: str, resource_type: ResourceType) -> Operation:
    known = sorted({Operation.ALL, *OPERATIONS_ON[resource_type]})
    for operation in known:
        if name.replace("_", "").lower() == str(operation).lower():
            return operation
    message = f"an operation on a {resource_type} is one of {', '.join(map(str, known))}, and not {name!r}"
    if resource_type is ResourceType.CLUSTER:
        message += "; for another resource, pass topic=, group= or transactional_id="
    raise ValueError(message)
