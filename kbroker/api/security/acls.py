"""The ACL calls. With no authorizer, each is refused as Kafka refuses it then, which tools expect."""

from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import astuple

from kbroker.api.dispatch.access import on_cluster
from kbroker.api.dispatch.call import Call
from kbroker.api.dispatch.handler import Stored, handles
from kbroker.api.dispatch.pacing import paced
from kbroker.broker.runtime.safe_writes import Steps
from kbroker.security.acls import Acl, AclFilter, Pattern
from kbroker.security.resources import Operation
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages.create_acls import AclCreation, AclCreationResult, CreateAclsRequest, CreateAclsResponse
from kbroker_protocol.messages.delete_acls import (
    DeleteAclsFilterResult,
    DeleteAclsMatchingAcl,
    DeleteAclsRequest,
    DeleteAclsResponse,
)
from kbroker_protocol.messages.describe_acls import (
    AclDescription,
    DescribeAclsRequest,
    DescribeAclsResource,
    DescribeAclsResponse,
)

if TYPE_CHECKING:
    from kbroker.broker.metadata.acl_store import AclStore

_MAX_CHANGES_PER_REQUEST = 10_000  # as in Kafka


def _store_of(call: Call) -> "AclStore":
    if call.cluster.acls is None:
        message = "No Authorizer is configured on the broker: every client may do everything."
        raise KafkaError(ErrorCode.SECURITY_DISABLED, message)
    return call.cluster.acls


def _check_change_count(count: int) -> None:
    if count > _MAX_CHANGES_PER_REQUEST:
        raise KafkaError(ErrorCode.POLICY_VIOLATION, f"One request may change at most {_MAX_CHANGES_PER_REQUEST} ACLs.")


def _refuse_description(call: Call, request: DescribeAclsRequest, error: KafkaError) -> DescribeAclsResponse:
    return DescribeAclsResponse(error_code=error.code, error_message=error.message)


@handles(DescribeAclsRequest, versions=range(4), access=on_cluster(Operation.DESCRIBE), refuse=_refuse_description)
def describe_acls(call: Call, request: DescribeAclsRequest) -> DescribeAclsResponse:
    found: dict[Pattern, list[AclDescription]] = {}
    for acl in filter(AclFilter(*astuple(request)).matches, _store_of(call).authorizer):
        found.setdefault(acl.pattern, []).append(AclDescription(acl.principal, acl.host, acl.operation, acl.permission))
    return DescribeAclsResponse(resources=[DescribeAclsResource(*pattern, acls) for pattern, acls in found.items()])


def _refuse_creation(call: Call, request: CreateAclsRequest, error: KafkaError) -> CreateAclsResponse:
    return CreateAclsResponse(results=[AclCreationResult(error.code, error.message) for _ in request.creations])


@handles(
    CreateAclsRequest,
    versions=range(4),
    uses=Stored.METADATA,
    access=on_cluster(Operation.ALTER),
    refuse=_refuse_creation,
)
@paced
def create_acls(call: Call, request: CreateAclsRequest) -> Steps[CreateAclsResponse]:
    """Each ACL succeeds or fails alone."""
    store, response = _store_of(call), CreateAclsResponse()
    _check_change_count(len(request.creations))
    for creation in request.creations:
        yield None
        try:
            store.create(_acl_of(creation))
            response.results.append(AclCreationResult())
        except KafkaError as error:
            response.results.append(AclCreationResult(error.code, error.message))
    return response


def _acl_of(creation: AclCreation) -> Acl:
    try:
        return msgspec.convert(dict(zip(Acl.__struct_fields__, astuple(creation), strict=True)), Acl)
    except msgspec.ValidationError as error:
        raise KafkaError(ErrorCode.INVALID_REQUEST, f"This is not an ACL: {error}.") from None


def _refuse_deletion(call: Call, request: DeleteAclsRequest, error: KafkaError) -> DeleteAclsResponse:
    return DeleteAclsResponse(
        filter_results=[DeleteAclsFilterResult(error.code, error.message) for _ in request.filters]
    )


@handles(
    DeleteAclsRequest,
    versions=range(4),
    uses=Stored.METADATA,
    access=on_cluster(Operation.ALTER),
    refuse=_refuse_deletion,
)
@paced
def delete_acls(call: Call, request: DeleteAclsRequest) -> Steps[DeleteAclsResponse]:
    """An ACL that two filters match is reported by both."""
    store, response = _store_of(call), DeleteAclsResponse()
    doomed: list[Acl] = []
    for wanted in request.filters:
        yield None
        acl_filter = AclFilter(*astuple(wanted))
        if not acl_filter.is_valid():
            message = "The filter has an unknown resource type, pattern type, operation or permission."
            response.filter_results.append(DeleteAclsFilterResult(ErrorCode.INVALID_REQUEST, message))
            continue
        matches = list(filter(acl_filter.matches, store.authorizer))
        doomed += matches
        _check_change_count(len(doomed))
        reported = [DeleteAclsMatchingAcl(ErrorCode.NONE, None, *astuple(acl)) for acl in matches]
        response.filter_results.append(DeleteAclsFilterResult(ErrorCode.NONE, None, reported))
    for acl in doomed:
        yield None
        store.delete(acl)
    return response
