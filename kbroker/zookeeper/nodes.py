"""The paths and contents of the nodes that Kafka writes."""

import base64
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec

from kbroker.controller.partition_state import PartitionState

BROKER_IDS = "/brokers/ids"
BROKER_SEQUENCE = "/brokers/seqid"
CLUSTER_ID = "/cluster/id"
CONSUMERS = "/consumers"
CONTROLLER = "/controller"
CONTROLLER_EPOCH = "/controller_epoch"
TOPICS = "/brokers/topics"
TOPIC_CONFIGS = "/config/topics"

_UNFIT_FOR_A_NODE_NAME = re.compile("^\\.{0,2}$|[/\x00-\x1f\x7f-\x9f\ud800-\uf8ff\ufff0-\U0010ffff]")


class Endpoint(NamedTuple):
    listener_name: str
    host: str
    port: int
    protocol: str


class TopicState(NamedTuple):
    topic_id: bytes
    partitions: list[PartitionState]
    configs: Mapping[str, str]


def broker_node(endpoints: Sequence[Endpoint], rack: str | None, now_ms: int) -> bytes:
    content = {
        "features": {},
        "listener_security_protocol_map": {endpoint.listener_name: endpoint.protocol for endpoint in endpoints},
        "endpoints": [f"{name}://{f'[{host}]' if ':' in host else host}:{port}" for name, host, port, _ in endpoints],
        "jmx_port": -1,
        "port": endpoints[0].port,
        "host": endpoints[0].host,
        "version": 5,
        "timestamp": str(now_ms),
    }
    return msgspec.json.encode(content | ({"rack": rack} if rack else {}))


def controller_node(node_id: int, now_ms: int) -> bytes:
    return msgspec.json.encode(
        {"version": 2, "brokerid": node_id, "timestamp": str(now_ms), "kraftControllerEpoch": -1}
    )


class _ClusterId(msgspec.Struct, kw_only=True):
    version: str = "1"
    id: str


def cluster_id_node(cluster_id: str) -> bytes:
    return msgspec.json.encode(_ClusterId(id=cluster_id))


def read_cluster_id(content: bytes) -> str:
    """Content that is not Kafka's is returned as it is, and so matches no cluster."""
    try:
        return msgspec.json.decode(content, type=_ClusterId).id
    except msgspec.DecodeError:
        return repr(content[:100])


def topic_nodes(name: str, topic: TopicState, controller_epoch: int) -> dict[str, bytes]:
    """By path, each after its parent. The settings come first, as in Kafka, for whoever watches for new topics."""
    numbered = {str(index): partition for index, partition in enumerate(topic.partitions)}
    assignment = {
        "partitions": {index: partition.replicas for index, partition in numbered.items()},
        "topic_id": base64.urlsafe_b64encode(topic.topic_id).decode().rstrip("="),
        "adding_replicas": {index: each.adding for index, each in numbered.items() if each.adding},
        "removing_replicas": {index: each.removing for index, each in numbered.items() if each.removing},
        "version": 3,
    }
    nodes = {
        f"{TOPIC_CONFIGS}/{name}": msgspec.json.encode({"version": 1, "config": topic.configs}),
        f"{TOPICS}/{name}": msgspec.json.encode(assignment),
        f"{TOPICS}/{name}/partitions": b"",
    }
    for index, partition in numbered.items():
        state = {
            "controller_epoch": controller_epoch,
            "leader": partition.leader,
            "version": 1,
            "leader_epoch": partition.leader_epoch,
            "isr": partition.in_sync,
        }
        nodes[f"{TOPICS}/{name}/partitions/{index}"] = b""
        nodes[f"{TOPICS}/{name}/partitions/{index}/state"] = msgspec.json.encode(state)
    return nodes


def offset_path(group_id: str, topic: str, partition_index: int) -> str | None:
    """None for a group whose id cannot be the name of one node."""
    if _UNFIT_FOR_A_NODE_NAME.search(group_id):
        return None
    return f"{CONSUMERS}/{group_id}/offsets/{topic}/{partition_index}"
