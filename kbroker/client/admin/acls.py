"""Finding, adding and removing ACLs. A change is visible to the next request by the time its function returns."""

from collections.abc import Sequence

from msgspec.structs import astuple

from kbroker.client.connecting.cluster import ClusterConnection
from kbroker.client.errors import check
from kbroker.security.acls import Acl, AclFilter, PatternType, Permission
from kbroker.security.resources import Operation, ResourceType
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.create_acls import AclCreation, CreateAclsRequest
from kbroker_protocol.messages.delete_acls import DeleteAclsFilter, DeleteAclsRequest
from kbroker_protocol.messages.describe_acls import DescribeAclsRequest

EVERY_ACL = AclFilter()


def find(connection: ClusterConnection, wanted: AclFilter = EVERY_ACL) -> list[Acl]:
    """In order of resource, and then of principal."""
    response = connection.ask(DescribeAclsRequest(*wanted))
    _check(response.error_code, "list the ACLs", response.error_message)
    found = [
        _acl(resource.resource_type, resource.resource_name, resource.pattern_type, *astuple(entry))
        for resource in response.resources
        for entry in resource.acls
    ]
    return sorted(found, key=astuple)


def add(connection: ClusterConnection, acls: Sequence[Acl]) -> None:
    """One that exists already is no error. The broker takes or refuses each alone."""
    request = CreateAclsRequest([AclCreation(*astuple(acl)) for acl in acls])

    def attempt() -> None:
        for acl, result in zip(acls, connection.controller().call(request).results, strict=True):
            _check(result.error_code, f"add an ACL for {acl.principal}", result.error_message)

    connection.retrying(attempt)
    connection.wait_for(lambda: set(acls) <= set(find(connection)), "the new ACLs to show")


def remove(connection: ClusterConnection, filters: Sequence[AclFilter]) -> list[Acl]:
    """Returns those that matched any of the filters."""
    request = DeleteAclsRequest([DeleteAclsFilter(*each) for each in filters])
    removed: set[Acl] = set()

    def attempt() -> None:
        for result in connection.controller().call(request).filter_results:
            _check(result.error_code, "remove ACLs", result.error_message)
            for match in result.matching_acls:
                error_code, error_message, *fields = astuple(match)
                _check(error_code, f"remove an ACL of {match.principal}", error_message)
                removed.add(_acl(*fields))

    connection.retrying(attempt)
    connection.wait_for(lambda: removed.isdisjoint(find(connection)), "the ACLs to go")
    return sorted(removed, key=astuple)


def _acl(
    resource_type: int, name: str, pattern_type: int, principal: str, host: str, operation: int, permission: int
) -> Acl:
    pattern = ResourceType(resource_type), name, PatternType(pattern_type)
    return Acl(*pattern, principal, host, Operation(operation), Permission(permission))


def _check(code: int, action: str, explanation: str | None) -> None:
    if code == ErrorCode.SECURITY_DISABLED:
        explanation = "ACLs are off on this broker; start it with authorizer.class.name set"
    check(code, action, explanation)
