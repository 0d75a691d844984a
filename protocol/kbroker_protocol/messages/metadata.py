"""Written by scripts/generate-messages; do not edit."""

from __future__ import annotations

from typing import Annotated

from kbroker_protocol.schema import ZERO_UUID, Bool, Int16, Int32, Message, Request, Struct, Uuid, Wire


class MetadataResponseBroker(Struct):
    node_id: Int32 = 0
    host: str = ""
    port: Int32 = 0
    rack: Annotated[str | None, Wire(since=1)] = None


class MetadataResponsePartition(Struct):
    error_code: Int16 = 0
    partition_index: Int32 = 0
    leader_id: Int32 = 0
    leader_epoch: Annotated[Int32, Wire(since=7)] = -1
    replica_nodes: list[Int32] = []
    isr_nodes: list[Int32] = []
    offline_replicas: Annotated[list[Int32], Wire(since=5)] = []


class MetadataResponseTopic(Struct):
    error_code: Int16 = 0
    name: Annotated[str | None, Wire(null_since=12)] = ""
    topic_id: Annotated[Uuid, Wire(since=10)] = ZERO_UUID
    is_internal: Annotated[Bool, Wire(since=1)] = False
    partitions: list[MetadataResponsePartition] = []
    topic_authorized_operations: Annotated[Int32, Wire(since=8)] = -2147483648


class MetadataResponse(Message):
    VERSIONS = range(0, 14)
    FLEXIBLE_SINCE = 9

    throttle_time_ms: Annotated[Int32, Wire(since=3)] = 0
    brokers: list[MetadataResponseBroker] = []
    cluster_id: Annotated[str | None, Wire(since=2)] = None
    controller_id: Annotated[Int32, Wire(since=1)] = -1
    topics: list[MetadataResponseTopic] = []
    cluster_authorized_operations: Annotated[Int32, Wire(since=8, until=10)] = -2147483648
    error_code: Annotated[Int16, Wire(since=13)] = 0


class MetadataRequestTopic(Struct):
    topic_id: Annotated[Uuid, Wire(since=10)] = ZERO_UUID
    name: Annotated[str | None, Wire(null_since=10)] = ""


class MetadataRequest(Request[MetadataResponse]):
    API_KEY = 3
    RESPONSE = MetadataResponse
    VERSIONS = range(0, 14)
    FLEXIBLE_SINCE = 9

    topics: Annotated[list[MetadataRequestTopic] | None, Wire(null_since=1)] = []
    allow_auto_topic_creation: Annotated[Bool, Wire(since=4)] = True
    include_cluster_authorized_operations: Annotated[Bool, Wire(since=8, until=10)] = False
    include_topic_authorized_operations: Annotated[Bool, Wire(since=8)] = False
