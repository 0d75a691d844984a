"""The things that have settings, as the config requests name them, and ListConfigResources."""

from enum import IntEnum
from typing import Any

from kbroker.api.dispatch.access import Access, Need, on_cluster
from kbroker.api.dispatch.call import Call
from kbroker.api.dispatch.handler import handles
from kbroker.config.entry import shorten
from kbroker.security.resources import CLUSTER, Operation, Resource, ResourceType
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages.list_config_resources import (
    ConfigResource,
    ListConfigResourcesRequest,
    ListConfigResourcesResponse,
)


class ConfigResourceType(IntEnum):
    TOPIC = 2
    BROKER = 4
    BROKER_LOGGER = 8
    CLIENT_METRICS = 16
    GROUP = 32


_GUARDED_AS = {ConfigResourceType.TOPIC: ResourceType.TOPIC, ConfigResourceType.GROUP: ResourceType.GROUP}


def each_config_resource(operation: Operation) -> Access:
    """For a request that has `resources`."""
    return lambda call, request: [Need(operation, guarded_as(wanted), False) for wanted in request.resources]


def guarded_as(wanted: Any) -> Resource:
    resource_type = _GUARDED_AS.get(wanted.resource_type)
    return Resource(resource_type, wanted.resource_name) if resource_type else CLUSTER


def unknown_resource_type(resource_type: int) -> KafkaError:
    return KafkaError(ErrorCode.INVALID_REQUEST, f"{resource_type} is not a type of resource that has settings.")


def check_is_this_broker(call: Call, resource_name: str) -> None:
    node_id = call.node.id
    if resource_name != str(node_id):
        message = f"This is broker {node_id}, not {shorten(resource_name)!r}. Ask each broker about its own settings."
        raise KafkaError(ErrorCode.INVALID_REQUEST, message)


def configured_node(call: Call, resource_name: str) -> int | None:
    """None for the defaults of all nodes."""
    if not resource_name:
        return None
    check_is_this_broker(call, resource_name)
    return call.node.id


@handles(
    ListConfigResourcesRequest,
    versions=range(2),
    access=on_cluster(Operation.DESCRIBE_CONFIGS),
    refuse=lambda call, request, error: ListConfigResourcesResponse(error_code=error.code),
)
def list_config_resources(call: Call, request: ListConfigResourcesRequest) -> ListConfigResourcesResponse:
    """No metrics subscription ever has settings here, and version 0 asks only for those."""
    if call.version == 0:
        return ListConfigResourcesResponse()
    wanted = set(request.resource_types or ConfigResourceType)
    if not wanted <= set(ConfigResourceType):
        raise KafkaError(ErrorCode.UNSUPPORTED_VERSION)
    node_ids = list(map(str, sorted(call.image.live)))
    resources = [
        *(ConfigResource(group_id, ConfigResourceType.GROUP) for group_id in call.cluster.group_configs),
        *(ConfigResource(node_id, ConfigResourceType.BROKER_LOGGER) for node_id in node_ids),
        *(ConfigResource(node_id, ConfigResourceType.BROKER) for node_id in node_ids),
        *(ConfigResource(topic.name, ConfigResourceType.TOPIC) for topic in call.cluster.topics),
    ]
    return ListConfigResourcesResponse(config_resources=[each for each in resources if each.resource_type in wanted])
