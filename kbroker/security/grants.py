"""ACLs as a person names them: a user, some operations, and resources whose names may end in `*`."""

from collections.abc import Iterable, Sequence

from kbroker.security.acls import WILDCARD, Acl, PatternType, Permission
from kbroker.security.resources import CLUSTER, OPERATIONS_ON, Operation, Resource, ResourceType

NAMED_TYPES = ResourceType.TOPIC, ResourceType.GROUP, ResourceType.TRANSACTIONAL_ID


def acls_for(
    user: str, permission: Permission, operations: Sequence[str], resources: Iterable[Resource], host: str = WILDCARD
) -> list[Acl]:
    """Each operation on each resource. Raises ValueError."""
    return [
        Acl(kind, *pattern_of(name), principal_of(user), host, find_operation(operation, kind), permission)
        for kind, name in resources
        for operation in operations
    ]


def acls_by_names(
    user: str, permission: Permission, operations: Sequence[str], names: Sequence[str | None], host: str = WILDCARD
) -> list[Acl]:
    """`names` has a name or None for each of `NAMED_TYPES`. With no name at all, the ACLs are on the cluster."""
    if resources := [Resource(kind, name) for kind, name in zip(NAMED_TYPES, names, strict=True) if name is not None]:
        return acls_for(user, permission, operations, resources, host)
    try:
        return acls_for(user, permission, operations, [CLUSTER], host)
    except ValueError as error:
        raise ValueError(f"{error}; for another resource, pass topic=, group= or transactional_id=") from None


def principal_of(user: str) -> str:
    return f"User:{user.removeprefix('User:')}"


def pattern_of(name: str) -> tuple[str, PatternType]:
    is_prefix = name.endswith(WILDCARD) and name != WILDCARD
    return (name[:-1], PatternType.PREFIXED) if is_prefix else (name, PatternType.LITERAL)


def find_operation(name: str, resource_type: ResourceType | None = None) -> Operation:
    """One that there is on this type of resource, or on any. Raises ValueError."""
    known = sorted({Operation.ALL, *OPERATIONS_ON[resource_type]} if resource_type else Operation)
    for operation in known:
        if name.replace("_", "").lower() == str(operation).lower():
            return operation
    where = f" on a {resource_type}" if resource_type else ""
    raise ValueError(f"an operation{where} is one of {', '.join(map(str, known))}, and not {name!r}")
