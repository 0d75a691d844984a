"""The ACL calls. There is no authorizer, so each is refused as Kafka refuses it then, which tools expect."""

from kbroker.api.access import on_cluster
from kbroker.api.call import Call
from kbroker.api.handler import handles
from kbroker.security.resources import Operation
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages.create_acls import AclCreationResult, CreateAclsRequest, CreateAclsResponse
from kbroker_protocol.messages.delete_acls import DeleteAclsFilterResult, DeleteAclsRequest, DeleteAclsResponse
from kbroker_protocol.messages.describe_acls import DescribeAclsRequest, DescribeAclsResponse

_NO_AUTHORIZER = "No Authorizer is configured on the broker: every client may do everything."


def _refuse_description(call: Call, request: DescribeAclsRequest, error: KafkaError) -> DescribeAclsResponse:
    return DescribeAclsResponse(error_code=error.code, error_message=error.message)


@handles(DescribeAclsRequest, versions=range(4), access=on_cluster(Operation.DESCRIBE), refuse=_refuse_description)
def describe_acls(call: Call, request: DescribeAclsRequest) -> DescribeAclsResponse:
    raise KafkaError(ErrorCode.SECURITY_DISABLED, _NO_AUTHORIZER)


def _refuse_creation(call: Call, request: CreateAclsRequest, error: KafkaError) -> CreateAclsResponse:
    return CreateAclsResponse(results=[AclCreationResult(error.code, error.message) for _ in request.creations])


@handles(CreateAclsRequest, versions=range(4), access=on_cluster(Operation.ALTER), refuse=_refuse_creation)
def create_acls(call: Call, request: CreateAclsRequest) -> CreateAclsResponse:
    raise KafkaError(ErrorCode.SECURITY_DISABLED, _NO_AUTHORIZER)


def _refuse_deletion(call: Call, request: DeleteAclsRequest, error: KafkaError) -> DeleteAclsResponse:
    return DeleteAclsResponse(
        filter_results=[DeleteAclsFilterResult(error.code, error.message) for _ in request.filters]
    )


@handles(DeleteAclsRequest, versions=range(4), access=on_cluster(Operation.ALTER), refuse=_refuse_deletion)
def delete_acls(call: Call, request: DeleteAclsRequest) -> DeleteAclsResponse:
    raise KafkaError(ErrorCode.SECURITY_DISABLED, _NO_AUTHORIZER)
