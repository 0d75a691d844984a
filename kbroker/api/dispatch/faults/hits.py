"""What a request concerns, and which part of that a fault is for."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

from kbroker.api.dispatch.access import Need
from kbroker.api.dispatch.call import Call
from kbroker.api.dispatch.handler import Answer, Handler
from kbroker.faults import FaultRule, Target
from kbroker.security.resources import ResourceType
from kbroker_protocol.messages import ApiKey
from kbroker_protocol.topic_partition import TopicPartition

_Mentions = Iterator[tuple[str | bytes, int, Any]]
"""A topic's name or id, a partition's index, and what the request says of that partition."""


class Hit(NamedTuple):
    """A request, and a rule that is for it."""

    handler: Handler
    call: Call
    needs: list[Need]
    target: Target
    rule: FaultRule

    @property
    def request(self) -> Any:
        return self.target.request

    @property
    def topics(self) -> list[str]:
        if self.rule.partition is not None:
            return [name.topic for name in self.partitions]
        return [name for name in self.target.topics if self.rule.topic in (None, name)]

    @property
    def partitions(self) -> dict[TopicPartition, Any]:
        return {name: part for name, part in self.target.partitions().items() if self.rule.covers(name)}

    @property
    def groups(self) -> list[str]:
        return [group_id for group_id in self.target.groups if self.rule.group in (None, group_id)]

    @property
    def members(self) -> list[tuple[str, str]]:
        """Those whom the request speaks for, each after its group."""
        request = self.request
        if self.rule.api_key is ApiKey.OFFSET_FETCH:
            named = [(each.group_id, each.member_id) for each in request.groups]
        else:
            named = [(request.group_id, each.member_id) for each in getattr(request, "members", None) or [request]]
        return [(group_id, member_id) for group_id, member_id in named if member_id and group_id in self.groups]

    @property
    def transactional_id(self) -> str | None:
        return next(iter(_names(self.needs, ResourceType.TRANSACTIONAL_ID)), None)

    def handle(self) -> Answer:
        """As if there were no fault."""
        return self.handler.handle(self.call, self.request)


def target_of(call: Call, request: Any, needs: list[Need]) -> Target:
    topics, groups = _names(needs, ResourceType.TOPIC), _names(needs, ResourceType.GROUP)
    return Target(request, call.client_id, topics, groups, call.node.id, cache(partial(_partitions_in, call, request)))


def name_of(call: Call, name_or_id: str | bytes) -> str:
    """Empty for an id that no topic has."""
    if isinstance(name_or_id, str):
        return name_or_id
    topic = call.cluster.topics.find(name_or_id)
    return topic.name if topic else ""


def name_or_id_of(topic: Any) -> str | bytes:
    """For a topic in a request, whose later versions may have an id in place of the name."""
    name_or_id: str | bytes = topic.name or getattr(topic, "topic_id", "")
    return name_or_id


def _names(needs: list[Need], wanted: ResourceType) -> set[str]:
    return {need.resource.name for need in needs if need.resource.type is wanted}


def _partitions_in(call: Call, request: Any) -> dict[TopicPartition, Any]:
    mentions = _MENTIONS[request.API_KEY](call, request)
    return {TopicPartition(name_of(call, topic), index): part for topic, index, part in mentions}


def _in_produce(call: Call, request: Any) -> _Mentions:
    return ((t.name or t.topic_id, part.index, part) for t in request.topic_data for part in t.partition_data)


def _in_fetch(call: Call, request: Any) -> _Mentions:
    """It also reads the partitions that its session remembers."""
    forgotten = {(t.topic or t.topic_id, index) for t in request.forgotten_topics_data for index in t.partitions}
    session = call.node.fetch_sessions.find(call.session, request)
    remembered = session.wanted() if session else {}
    yield from ((*place, part) for place, part in remembered.items() if place not in forgotten)
    yield from ((t.topic or t.topic_id, part.partition, part) for t in request.topics for part in t.partitions)


def _in_share_request(call: Call, request: Any) -> _Mentions:
    return ((t.topic_id, part.partition_index, part) for t in request.topics for part in t.partitions)


def _in_share_fetch(call: Call, request: Any) -> _Mentions:
    forgotten = {(t.topic_id, index) for t in request.forgotten_topics_data for index in t.partitions}
    session = call.node.share_sessions.find(request.group_id, request.member_id)
    yield from ((*each, None) for each in (session.partitions if session else ()) if each not in forgotten)
    yield from _in_share_request(call, request)


def _in_metadata(call: Call, request: Any) -> _Mentions:
    topics = filter(None, (call.cluster.topics.find(each.name or each.topic_id) for each in request.topics or ()))
    return ((topic.name, index, None) for topic in topics for index in range(topic.partition_count))


def _in_offset_fetch(call: Call, request: Any) -> _Mentions:
    topics = (topic for asker in (request, *request.groups) for topic in asker.topics or ())
    return ((name_or_id_of(topic), index, None) for topic in topics for index in topic.partition_indexes)


def _in_topics(call: Call, request: Any) -> _Mentions:
    return ((name_or_id_of(t), part.partition_index, part) for t in request.topics for part in t.partitions)


_MENTIONS: dict[int, Callable[[Call, Any], _Mentions]] = {
    ApiKey.PRODUCE: _in_produce,
    ApiKey.FETCH: _in_fetch,
    ApiKey.SHARE_FETCH: _in_share_fetch,
    ApiKey.SHARE_ACKNOWLEDGE: _in_share_request,
    ApiKey.METADATA: _in_metadata,
    ApiKey.OFFSET_FETCH: _in_offset_fetch,
    ApiKey.LIST_OFFSETS: _in_topics,
    ApiKey.DELETE_RECORDS: _in_topics,
    ApiKey.OFFSET_COMMIT: _in_topics,
    ApiKey.TXN_OFFSET_COMMIT: _in_topics,
    ApiKey.OFFSET_DELETE: _in_topics,
    ApiKey.OFFSET_FOR_LEADER_EPOCH: lambda _, request: (
        (t.topic, part.partition, part) for t in request.topics for part in t.partitions
    ),
    ApiKey.DESCRIBE_PRODUCERS: lambda _, request: (
        (t.name, index, None) for t in request.topics for index in t.partition_indexes
    ),
    ApiKey.ADD_PARTITIONS_TO_TXN: lambda _, request: (
        (t.name, index, None) for t in request.v3_and_below_topics for index in t.partitions
    ),
}
