"""Decides as Kafka's StandardAuthorizer does.

A super user may do everything. For anyone else a denial outranks an allowance, and no word either way is a refusal,
unless the resource has no ACL at all and such resources are open.
"""

from collections import Counter
from collections.abc import Collection, Iterator

from kbroker.security.acls import WILDCARD, Acl, Pattern, PatternType, Permission
from kbroker.security.resources import Operation, Resource, ResourceType

_EVERY_USER = "User:*"
# Only an allowance implies another operation: whoever is denied Read may still be allowed Describe.
_IMPLIED_BY = {
    Operation.DESCRIBE: (Operation.READ, Operation.WRITE, Operation.DELETE, Operation.ALTER),
    Operation.DESCRIBE_CONFIGS: (Operation.ALTER_CONFIGS,),
}

_ByPrincipal = dict[str, dict[Acl, None]]  # each a set that keeps its order


class Authorizer:
    def __init__(self, super_users: Collection[str], *, open_without_acls: bool) -> None:
        self._super_users = frozenset(super_users)
        self._open_without_acls = open_without_acls
        self._by_pattern: dict[Pattern, _ByPrincipal] = {}
        self._prefix_lengths: Counter[int] = Counter()

    def __iter__(self) -> Iterator[Acl]:
        return (acl for by_principal in self._by_pattern.values() for acls in by_principal.values() for acl in acls)

    def __contains__(self, acl: Acl) -> bool:
        return acl in self._by_pattern.get(acl.pattern, {}).get(acl.principal, ())

    def add(self, acl: Acl) -> None:
        if acl.pattern_type is PatternType.PREFIXED and acl.pattern not in self._by_pattern:
            self._prefix_lengths[len(acl.resource_name)] += 1
        self._by_pattern.setdefault(acl.pattern, {}).setdefault(acl.principal, {})[acl] = None

    def remove(self, acl: Acl) -> None:
        by_principal = self._by_pattern[acl.pattern]
        del by_principal[acl.principal][acl]
        if not by_principal[acl.principal]:
            del by_principal[acl.principal]
        if not by_principal:
            del self._by_pattern[acl.pattern]
            if acl.pattern_type is PatternType.PREFIXED:
                self._prefix_lengths -= Counter([len(acl.resource_name)])

    def allows(self, principal: str, host: str, operation: Operation, resource: Resource) -> bool:
        if principal in self._super_users:
            return True
        covering = self._covering(resource)
        if not covering:
            return self._open_without_acls
        acls = (acl for each in covering for who in (principal, _EVERY_USER) for acl in each.get(who, ()))
        return {acl.permission for acl in acls if _applies(acl, host, operation)} == {Permission.ALLOW}

    def allows_on_some(self, principal: str, host: str, operation: Operation, resource_type: ResourceType) -> bool:
        """Whether there is any name for which `allows` holds."""
        # No ACL can have the empty name, so it stands for the names that only a wildcard covers.
        if self.allows(principal, host, operation, Resource(resource_type, "")):
            return True
        for acl in self:
            if acl.resource_type is resource_type and acl.principal in (principal, _EVERY_USER):
                # A literal denial of the prefix itself still leaves the longer names.
                example = acl.resource_name + ("\0" if acl.pattern_type is PatternType.PREFIXED else "")
                if self.allows(principal, host, operation, Resource(resource_type, example)):
                    return True
        return False

    def _covering(self, resource: Resource) -> list[_ByPrincipal]:
        resource_type, name = resource
        prefixes = (name[:length] for length in self._prefix_lengths if length <= len(name))
        patterns = [Pattern(resource_type, literal, PatternType.LITERAL) for literal in (name, WILDCARD)]
        patterns += [Pattern(resource_type, prefix, PatternType.PREFIXED) for prefix in prefixes]
        return [self._by_pattern[pattern] for pattern in patterns if pattern in self._by_pattern]


def _applies(acl: Acl, host: str, operation: Operation) -> bool:
    implied_by = _IMPLIED_BY.get(operation, ()) if acl.permission is Permission.ALLOW else ()
    return acl.operation in (operation, Operation.ALL, *implied_by) and acl.covers_host(host)
