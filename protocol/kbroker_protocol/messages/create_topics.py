"""Written by scripts/generate-messages; do not edit."""

from __future__ import annotations

from typing import Annotated

from kbroker_protocol.schema import ZERO_UUID, Bool, Int8, Int16, Int32, Message, Request, Struct, Uuid, Wire


class CreatableTopicConfigs(Struct):
    name: Annotated[str, Wire(since=5)] = ""
    value: Annotated[str | None, Wire(since=5)] = ""
    read_only: Annotated[Bool, Wire(since=5)] = False
    config_source: Annotated[Int8, Wire(since=5)] = -1
    is_sensitive: Annotated[Bool, Wire(since=5)] = False


class CreatableTopicResult(Struct):
    name: str = ""
    topic_id: Annotated[Uuid, Wire(since=7)] = ZERO_UUID
    error_code: Int16 = 0
    error_message: Annotated[str | None, Wire(since=1)] = ""
    topic_config_error_code: Annotated[Int16, Wire(since=5, tag=0)] = 0
    num_partitions: Annotated[Int32, Wire(since=5)] = -1
    replication_factor: Annotated[Int16, Wire(since=5)] = -1
    configs: Annotated[list[CreatableTopicConfigs] | None, Wire(since=5)] = []


class CreateTopicsResponse(Message):
    VERSIONS = range(0, 8)
    FLEXIBLE_SINCE = 5

    throttle_time_ms: Annotated[Int32, Wire(since=2)] = 0
    topics: list[CreatableTopicResult] = []


class CreatableReplicaAssignment(Struct):
    partition_index: Int32 = 0
    broker_ids: list[Int32] = []


class CreatableTopicConfig(Struct):
    name: str = ""
    value: str | None = ""


class CreatableTopic(Struct):
    name: str = ""
    num_partitions: Int32 = 0
    replication_factor: Int16 = 0
    assignments: list[CreatableReplicaAssignment] = []
    configs: list[CreatableTopicConfig] = []


class CreateTopicsRequest(Request[CreateTopicsResponse]):
    API_KEY = 19
    RESPONSE = CreateTopicsResponse
    VERSIONS = range(0, 8)
    FLEXIBLE_SINCE = 5

    topics: list[CreatableTopic] = []
    timeout_ms: Int32 = 60000
    validate_only: Annotated[Bool, Wire(since=1)] = False
