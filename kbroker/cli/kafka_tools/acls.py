"""`kafka-acls`."""

import sys
from collections.abc import Collection, Iterable, Sequence
from itertools import groupby, product
from typing import NamedTuple

from msgspec.structs import astuple

from kbroker.cli.kafka_tools.connecting import CONNECTION_OPTIONS, connect
from kbroker.cli.kafka_tools.options import Finished, Options, ToolError
from kbroker.cli.kafka_tools.output import say
from kbroker.client.admin import acls
from kbroker.client.connecting.cluster import ClusterConnection
from kbroker.client.errors import ClientError
from kbroker.security.acls import ANY, MATCH, WILDCARD, Acl, AclFilter, PatternType, Permission
from kbroker.security.resources import CLUSTER, OPERATIONS_ON, Operation, ResourceType

_RESOURCE_OPTIONS = {
    "topic": ResourceType.TOPIC,
    "group": ResourceType.GROUP,
    "transactional-id": ResourceType.TRANSACTIONAL_ID,
    "delegation-token": ResourceType.DELEGATION_TOKEN,
    "user-principal": ResourceType.USER,
}
_OPTIONS = f"""{CONNECTION_OPTIONS} bootstrap-controller= zookeeper|authorizer-properties= authorizer= add remove list
    {" ".join(f"{name}=" for name in _RESOURCE_OPTIONS)} cluster resource-pattern-type= operation= allow-principal=
    deny-principal= allow-host= deny-host= principal=? producer consumer idempotent force"""
_PATTERN_TYPES = {"ANY": ANY, "MATCH": MATCH, **PatternType.__members__}
_OPERATIONS = {str(operation).lower(): operation for operation in Operation}
_SUPPORTED = OPERATIONS_ON | {
    ResourceType.TRANSACTIONAL_ID: OPERATIONS_ON[ResourceType.TRANSACTIONAL_ID] | {Operation.TWO_PHASE_COMMIT},
    ResourceType.DELEGATION_TOKEN: {Operation.DESCRIBE},
    ResourceType.USER: {Operation.CREATE_TOKENS, Operation.DESCRIBE_TOKENS},
}
_ROLES: dict[str, dict[ResourceType, tuple[Operation, ...]]] = {
    "producer": {
        ResourceType.TOPIC: (Operation.WRITE, Operation.DESCRIBE, Operation.CREATE),
        ResourceType.TRANSACTIONAL_ID: (Operation.WRITE, Operation.DESCRIBE),
    },
    "consumer": {ResourceType.TOPIC: (Operation.READ, Operation.DESCRIBE), ResourceType.GROUP: (Operation.READ,)},
    "idempotent": {ResourceType.CLUSTER: (Operation.IDEMPOTENT_WRITE,)},
}


class _Resource(NamedTuple):
    type: ResourceType
    name: str
    pattern_type: int

    def __str__(self) -> str:
        [pattern] = (name for name, code in _PATTERN_TYPES.items() if code == self.pattern_type)
        return f"ResourcePattern(resourceType={self.type.name}, name={self.name}, patternType={pattern})"


class _Rule(NamedTuple):
    principal: str
    host: str
    operation: Operation
    permission: Permission

    def __str__(self) -> str:
        return (
            f"(principal={self.principal}, host={self.host}, operation={self.operation.name}, "
            f"permissionType={self.permission.name})"
        )


def main(arguments: Sequence[str]) -> None:
    options = Options(_OPTIONS, arguments)
    action, resources = options.one_of("list add remove"), _resources(options)
    if action == "list":
        options.refuse("producer consumer allow-principal deny-principal allow-host deny-host", action)
    elif not resources:
        raise ToolError("You must provide at least one resource: --topic <topic> or --cluster or --group <group>")
    try:
        with connect(options) as connection:
            {"list": _list, "add": _add, "remove": _remove}[action](connection, options, resources)
    except ClientError as error:
        say(f"Error while executing ACL command: {error}")
        raise Finished(1) from None


def _resources(options: Options) -> list[_Resource]:
    pattern_type = _PATTERN_TYPES.get((options.one("resource-pattern-type") or "literal").upper())
    if pattern_type is None:
        raise ToolError(f"--resource-pattern-type is one of {', '.join(_PATTERN_TYPES)}")
    found = [
        _Resource(resource_type, name.strip(), pattern_type)
        for option, resource_type in _RESOURCE_OPTIONS.items()
        for name in options.all(option)
    ]
    if "cluster" in options or ("idempotent" in options and "producer" in options):
        found.append(_Resource(*CLUSTER, PatternType.LITERAL))
    return list(dict.fromkeys(found))


def _rules(options: Options, resources: Iterable[_Resource]) -> dict[_Resource, list[_Rule]]:
    """A resource that the role has no use for is left out. With no principal, each has no rules."""
    operations = {resource: _operations(options, resource.type) for resource in resources}
    return {
        resource: [
            _Rule(principal.strip(), host.strip(), operation, permission)
            for word, permission in (("allow", Permission.ALLOW), ("deny", Permission.DENY))
            for principal, host, operation in product(
                options.all(f"{word}-principal"), options.all(f"{word}-host") or [WILDCARD], sorted(wanted)
            )
        ]
        for resource, wanted in operations.items()
        if wanted
    }


def _operations(options: Options, resource_type: ResourceType) -> Collection[Operation]:
    if "producer" in options or "consumer" in options:
        options.refuse("operation deny-principal deny-host", "producer" if "producer" in options else "consumer")
        if "topic" not in options or ("consumer" in options and "group" not in options):
            raise ToolError("With --producer you must specify a --topic, and with --consumer a --group too")
        return {each for role, uses in _ROLES.items() if role in options for each in uses.get(resource_type, ())}
    supported = {*_SUPPORTED[resource_type], Operation.ALL}
    wanted = {_OPERATIONS.get(name.strip().lower().replace("_", "")) for name in options.all("operation") or ["all"]}
    if not wanted <= supported:
        names = ", ".join(each.name for each in sorted(supported))
        raise ToolError(f"ResourceType {resource_type.name} only supports operations [{names}]")
    return supported & wanted


def _add(connection: ClusterConnection, options: Options, resources: Sequence[_Resource]) -> None:
    if any(resource.pattern_type in (ANY, MATCH) for resource in resources):
        raise ToolError("A '--resource-pattern-type' of any or match is not valid when adding acls.")
    rules_of = _rules(options, resources)
    if not all(rules_of.values()):
        raise ToolError("You must specify one of: --allow-principal, --deny-principal when trying to add ACLs.")
    for resource, rules in rules_of.items():
        existing = set(map(_rule_of, acls.find(connection, AclFilter(*resource))))
        for rule in filter(existing.__contains__, rules):
            say(f"Acl (pattern={resource}, entry={rule}) already exists.")
        if new := [rule for rule in rules if rule not in existing]:
            say(f"Adding ACLs for resource `{resource}`: \n {_listed(new)}\n")
            pattern_type = PatternType(resource.pattern_type)
            acls.add(connection, [Acl(resource.type, resource.name, pattern_type, *rule) for rule in new])


def _remove(connection: ClusterConnection, options: Options, resources: Sequence[_Resource]) -> None:
    for resource, rules in _rules(options, resources).items():
        what = f"remove ACLs: \n {_listed(rules)}\n from" if rules else "delete all ACLs for"
        if "force" in options or _is_confirmed(f"Are you sure you want to {what} resource filter `{resource}`? (y/n)"):
            whole = AclFilter(*resource)
            acls.remove(connection, [whole._replace(**rule._asdict()) for rule in rules] or [whole])


def _is_confirmed(question: str) -> bool:
    say(question)
    sys.stdout.flush()
    if not (answer := sys.stdin.readline()):
        raise ToolError("nobody answered, so nothing was removed; pass --force")
    return answer.strip().lower() == "y"


def _list(connection: ClusterConnection, options: Options, resources: Sequence[_Resource]) -> None:
    filters = [AclFilter(*resource) for resource in resources] or [acls.EVERY_ACL]
    found = sorted({acl for each in filters for acl in acls.find(connection, each)}, key=astuple)
    for principal in options.all("principal") or [""]:
        if principal:
            say(f"ACLs for principal `{principal}`")
        its_acls = [acl for acl in found if principal in ("", acl.principal)]
        for pattern, group in groupby(its_acls, key=lambda acl: acl.pattern):
            say(f"Current ACLs for resource `{_Resource(*pattern)}`:\n{_listed(map(_rule_of, group))}\n")


def _rule_of(acl: Acl) -> _Rule:
    return _Rule(acl.principal, acl.host, acl.operation, acl.permission)


def _listed(rules: Iterable[_Rule]) -> str:
    return "\n".join(f"\t{rule}" for rule in rules)
