"""An ACL, and the filters that find them. Numbered as on the wire."""

from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from typing import NamedTuple

import msgspec

from kbroker.security.resources import CLUSTER, Operation, ResourceType, Term
from kbroker_protocol.errors import ErrorCode, KafkaError

WILDCARD = "*"
ANY = 1
"""In a filter, in place of a resource type, a pattern type, an operation or a permission."""
MATCH = 2
"""In a filter, in place of a pattern type: every pattern that covers the name."""


class PatternType(Term):
    LITERAL = 3
    PREFIXED = 4


class Permission(Term):
    DENY = 2
    ALLOW = 3


class Pattern(NamedTuple):
    resource_type: ResourceType
    name: str
    type: PatternType

    def covers(self, name: str) -> bool:
        return name.startswith(self.name) if self.type is PatternType.PREFIXED else self.name in (name, WILDCARD)


class Acl(msgspec.Struct, frozen=True):
    """Stored as it is. Its fields are in the order of the wire's."""

    resource_type: ResourceType
    resource_name: str
    pattern_type: PatternType
    principal: str
    host: str
    operation: Operation
    permission: Permission

    @property
    def pattern(self) -> Pattern:
        return Pattern(self.resource_type, self.resource_name, self.pattern_type)

    def check(self) -> None:
        if not self.resource_name:
            raise KafkaError(ErrorCode.INVALID_REQUEST, "An ACL needs a resource name; * is every name.")
        if self.resource_type is ResourceType.CLUSTER and self.resource_name != CLUSTER.name:
            raise KafkaError(ErrorCode.INVALID_REQUEST, f"In an ACL, the cluster's name is {CLUSTER.name}.")
        if ":" not in self.principal:
            raise KafkaError(ErrorCode.INVALID_REQUEST, "A principal is a type and a name, such as User:alice.")
        if not self.host or ("/" in self.host and _network(self.host) is None):
            message = "An ACL's host is *, an IP address, or a range such as 10.0.0.0/8."
            raise KafkaError(ErrorCode.INVALID_REQUEST, message)

    def covers_host(self, client_host: str) -> bool:
        if self.host in (WILDCARD, client_host):
            return True
        network = _network(self.host)
        return network is not None and bool(client_host) and ip_address(client_host) in network


class AclFilter(NamedTuple):
    """None or ANY lets every value through."""

    resource_type: int = ANY
    resource_name: str | None = None
    pattern_type: int = ANY
    principal: str | None = None
    host: str | None = None
    operation: int = ANY
    permission: int = ANY

    def is_valid(self) -> bool:
        return (
            self.resource_type in (ANY, *ResourceType)
            and self.pattern_type in (ANY, MATCH, *PatternType)
            and self.operation in (ANY, *Operation)
            and self.permission in (ANY, *Permission)
        )

    def matches(self, acl: Acl) -> bool:
        return (
            self.resource_type in (ANY, acl.resource_type)
            and self.pattern_type in (ANY, MATCH, acl.pattern_type)
            and self.principal in (None, acl.principal)
            and self.host in (None, acl.host)
            and self.operation in (ANY, acl.operation)
            and self.permission in (ANY, acl.permission)
            and (
                self.resource_name in (None, acl.resource_name)
                or (self.pattern_type == MATCH and acl.pattern.covers(self.resource_name or ""))
            )
        )


def _network(host: str) -> IPv4Network | IPv6Network | None:
    """An address is a range of one, however it is spelt: Java writes ::1 as 0:0:0:0:0:0:0:1."""
    try:
        return ip_network(host, strict=False)
    except ValueError:
        return None
