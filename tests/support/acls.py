"""A broker with an authorizer, and ACL requests in brief."""

from msgspec.structs import astuple

from kbroker.security.acls import Acl, AclFilter, Permission
from kbroker.security.grants import pattern_of
from kbroker_protocol.messages.create_acls import AclCreation, CreateAclsRequest
from kbroker_protocol.messages.delete_acls import DeleteAclsFilter, DeleteAclsRequest
from kbroker_protocol.messages.describe_acls import DescribeAclsRequest

AUTHORIZER = {"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer"}


def allow(operation, resource_type, name, *, principal="User:alice", host="*", permission=Permission.ALLOW):
    """A name such as `orders-*` is a prefix."""
    return Acl(resource_type, *pattern_of(name), principal, host, operation, permission)


def deny(*what, **who):
    return allow(*what, **who, permission=Permission.DENY)


def create_acls(wire, *acls, version=None):
    """Returns each one's error code."""
    request = CreateAclsRequest([AclCreation(*astuple(acl)) for acl in acls])
    return [result.error_code for result in wire.call(request, version).results]


def describe_acls(wire, version=None, **narrowing):
    found = wire.call(DescribeAclsRequest(*AclFilter(**narrowing)), version).resources
    return {Acl(*astuple(resource)[:3], *astuple(acl)) for resource in found for acl in resource.acls}


def delete_acls(wire, version=None, **narrowing):
    [result] = wire.call(DeleteAclsRequest([DeleteAclsFilter(*AclFilter(**narrowing))]), version).filter_results
    return {Acl(*astuple(match)[2:]) for match in result.matching_acls}
