"""How a handler declares the resources that a request touches, and the operation on each."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from kbroker.api.dispatch.call import Call
from kbroker.security.resources import CLUSTER, Operation, Resource, ResourceType


class Need(NamedTuple):
    operation: Operation
    resource: Resource
    for_whole_request: bool
    """If not, a refusal concerns only this resource's part of the reply."""
    or_on_cluster: Operation | None = None
    """An operation on the cluster that will do in its place."""


Access = Callable[[Call, Any], Iterable[Need]]


def anyone(call: Call, request: object) -> Iterable[Need]:
    return ()


def on_cluster(operation: Operation) -> Access:
    return lambda call, request: [Need(operation, CLUSTER, True)]


def on_group(operation: Operation) -> Access:
    """For a request that has a `group_id`."""
    return lambda call, request: [Need(operation, Resource(ResourceType.GROUP, request.group_id), True)]


def on_transactional_id(operation: Operation) -> Access:
    """For a request that has a `transactional_id`, which may be null."""

    def needs(call: Call, request: Any) -> Iterator[Need]:
        if request.transactional_id is not None:
            yield Need(operation, Resource(ResourceType.TRANSACTIONAL_ID, request.transactional_id), True)

    return needs


def each(resource_type: ResourceType, operation: Operation, names: Callable[[Any], Iterable[str]]) -> Access:
    return lambda call, request: [Need(operation, Resource(resource_type, name), False) for name in names(request)]


def each_group(operation: Operation, group_ids: Callable[[Any], Iterable[str]]) -> Access:
    return each(ResourceType.GROUP, operation, group_ids)


def each_topic(
    operation: Operation, names_or_ids: Callable[[Any], Iterable[str | bytes]], or_on_cluster: Operation | None = None
) -> Access:
    def needs(call: Call, request: Any) -> Iterator[Need]:
        for name_or_id in names_or_ids(request):
            if isinstance(name_or_id, str):
                yield Need(operation, Resource(ResourceType.TOPIC, name_or_id), False, or_on_cluster)
            elif topic := call.cluster.topics.find(name_or_id):
                yield Need(operation, Resource(ResourceType.TOPIC, topic.name), False, or_on_cluster)

    return needs


def all_of(*accesses: Access) -> Access:
    return lambda call, request: [need for access in accesses for need in access(call, request)]
