"""Names the leader to a client that asked another node, which saves it a Metadata request."""

from collections.abc import Iterable
from typing import Any

from kbroker.api.dispatch.call import Call, Endpoint
from kbroker_protocol.errors import ErrorCode

_WRONG_NODE = (ErrorCode.NOT_LEADER_OR_FOLLOWER, ErrorCode.FENCED_LEADER_EPOCH)


def hint_at_leaders(call: Call, parts: Iterable[tuple[str | bytes, int, Any]]) -> list[Endpoint]:
    """Fills in `current_leader` in each partition's part that needs it. Returns where those leaders are."""
    image, leader_ids = call.image, set()
    for name_or_id, index, part in parts:
        topic = call.cluster.topics.find(name_or_id) if part.error_code in _WRONG_NODE else None
        if topic and 0 <= index < topic.partition_count and (state := image.state_of(topic.partitions[index])):
            part.current_leader.leader_id, part.current_leader.leader_epoch = state.leader, state.leader_epoch
            leader_ids.add(state.leader)
    return [call.endpoint_of(node_id) for node_id in sorted(leader_ids & image.live)]
