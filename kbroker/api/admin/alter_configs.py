"""AlterConfigs, which replaces all that a resource overrides, and IncrementalAlterConfigs, which edits it.

Each resource succeeds or fails alone, and whole.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from kbroker.api.admin.config_resources import (
    ConfigResourceType,
    check_is_this_broker,
    configured_node,
    each_config_resource,
    guarded_as,
    unknown_resource_type,
)
from kbroker.api.dispatch.call import Call
from kbroker.api.dispatch.handler import Stored, handles
from kbroker.api.dispatch.pacing import paced
from kbroker.broker.runtime.safe_writes import Steps
from kbroker.config import ConfigError
from kbroker.config.dynamic import editable_settings
from kbroker.config.edits import Edit, EditOperation, edited
from kbroker.config.entry import shorten
from kbroker.config.group import GROUP_SETTINGS
from kbroker.config.setting import Setting
from kbroker.config.topic import TOPIC_SETTINGS
from kbroker.security.resources import Operation
from kbroker.topics.names import check_topic_name
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages import alter_configs as whole
from kbroker_protocol.messages import incremental_alter_configs as incremental

_Request = whole.AlterConfigsRequest | incremental.IncrementalAlterConfigsRequest
_Resource = whole.AlterConfigsResource | incremental.AlterConfigsResource
_Outcome = tuple[int, str | None, int, str]
"""The fields of a resource's result, which both replies share."""

_ACCESS = each_config_resource(Operation.ALTER_CONFIGS)


def _whole_response(outcomes: Iterable[_Outcome]) -> whole.AlterConfigsResponse:
    return whole.AlterConfigsResponse(responses=[whole.AlterConfigsResourceResponse(*each) for each in outcomes])


def _incremental_response(outcomes: Iterable[_Outcome]) -> incremental.IncrementalAlterConfigsResponse:
    responses = [incremental.AlterConfigsResourceResponse(*each) for each in outcomes]
    return incremental.IncrementalAlterConfigsResponse(responses=responses)


@handles(
    whole.AlterConfigsRequest,
    versions=range(3),
    uses=Stored.METADATA,
    access=_ACCESS,
    refuse=lambda call, request, error: _whole_response(_refused(each, error) for each in request.resources),
)
@paced
def alter_configs(call: Call, request: whole.AlterConfigsRequest) -> Steps[whole.AlterConfigsResponse]:
    return _whole_response((yield from _alter_each(call, request)))


@handles(
    incremental.IncrementalAlterConfigsRequest,
    versions=range(2),
    uses=Stored.METADATA,
    access=_ACCESS,
    refuse=lambda call, request, error: _incremental_response(_refused(each, error) for each in request.resources),
)
@paced
def incremental_alter_configs(
    call: Call, request: incremental.IncrementalAlterConfigsRequest
) -> Steps[incremental.IncrementalAlterConfigsResponse]:
    return _incremental_response((yield from _alter_each(call, request)))


def _alter_each(call: Call, request: _Request) -> Steps[list[_Outcome]]:
    mentions = Counter((resource.resource_type, resource.resource_name) for resource in request.resources)
    outcomes: list[_Outcome] = []
    for resource in request.resources:
        yield None
        try:
            if mentions[resource.resource_type, resource.resource_name] > 1:
                raise KafkaError(ErrorCode.INVALID_REQUEST, "The request names this resource more than once.")
            _alter(call, resource, request.validate_only)
            outcomes.append((ErrorCode.NONE, None, resource.resource_type, resource.resource_name))
        except KafkaError as error:
            outcomes.append(_refused(resource, error))
    return outcomes


def _refused(resource: _Resource, error: KafkaError) -> _Outcome:
    return error.code, error.message, resource.resource_type, resource.resource_name


def _alter(call: Call, resource: _Resource, validate_only: bool) -> None:
    call.check(*guarded_as(resource))
    match resource.resource_type:
        case ConfigResourceType.TOPIC:
            _alter_topic(call, resource, validate_only)
        case ConfigResourceType.BROKER:
            _alter_broker(call, resource, validate_only)
        case ConfigResourceType.BROKER_LOGGER:
            check_is_this_broker(call, resource.resource_name)
            raise KafkaError(ErrorCode.INVALID_REQUEST, "The log level cannot change while the broker runs.")
        case ConfigResourceType.CLIENT_METRICS:
            raise KafkaError(ErrorCode.INVALID_REQUEST, "This broker does not collect metrics from clients.")
        case ConfigResourceType.GROUP:
            _alter_group(call, resource, validate_only)
        case other:
            raise unknown_resource_type(other)


def _alter_topic(call: Call, resource: _Resource, validate_only: bool) -> None:
    topics, name = call.cluster.topics, resource.resource_name
    existing = topics.find(name)
    configs = _new_values(resource, existing.record.configs if existing else {}, TOPIC_SETTINGS)
    if not name:
        raise KafkaError(ErrorCode.INVALID_REQUEST, "Name a topic; the defaults for all topics are broker settings.")
    check_topic_name(name)
    topics.check_configs(name, configs)  # as in Kafka, a bad value outranks a missing topic
    topic = call.topic(name)
    if not validate_only:
        topics.reconfigure(topic, configs)


def _alter_group(call: Call, resource: _Resource, validate_only: bool) -> None:
    configs, group_id = call.cluster.group_configs, resource.resource_name
    if not group_id:
        raise KafkaError(ErrorCode.INVALID_REQUEST, "Name a group; the defaults for all groups are broker settings.")
    values = _new_values(resource, configs.of(group_id).overrides, GROUP_SETTINGS)
    if validate_only:
        configs.check(values)
    else:
        configs.replace(group_id, values)


def _alter_broker(call: Call, resource: _Resource, validate_only: bool) -> None:
    dynamic_config, node_id = call.cluster.dynamic_config, configured_node(call, resource.resource_name)
    values = _new_values(resource, dynamic_config.values(node_id), editable_settings())
    if validate_only:
        dynamic_config.check(node_id, values)
    else:
        dynamic_config.replace(node_id, values)


def _new_values(resource: _Resource, current: Mapping[str, str], table: Mapping[str, Setting[Any]]) -> dict[str, str]:
    edits = [_edit(config) for config in resource.configs]
    if repeated := [name for name, count in Counter(edit.name for edit in edits).items() if count > 1]:
        raise KafkaError(ErrorCode.INVALID_REQUEST, f"The request names {shorten(repeated[0])} more than once.")
    try:
        return edited({} if isinstance(resource, whole.AlterConfigsResource) else current, edits, table)
    except ConfigError as error:
        raise KafkaError(ErrorCode.INVALID_CONFIG, str(error)) from None


def _edit(config: whole.AlterableConfig | incremental.AlterableConfig) -> Edit:
    code = config.config_operation if isinstance(config, incremental.AlterableConfig) else EditOperation.SET
    if code not in set(EditOperation):
        raise KafkaError(ErrorCode.INVALID_REQUEST, f"{code} is not an operation on a setting.")
    if config.value is None and code != EditOperation.DELETE:
        raise KafkaError(ErrorCode.INVALID_REQUEST, f"The value of {shorten(config.name)} cannot be null.")
    return Edit(config.name, EditOperation(code), config.value or "")
