"""Written by scripts/generate-messages; do not edit."""

from __future__ import annotations

from typing import Annotated

from kbroker_protocol.schema import Bool, Int16, Int32, Int64, Message, Request, Struct, Wire


class DescribeLogDirsPartition(Struct):
    partition_index: Int32 = 0
    partition_size: Int64 = 0
    offset_lag: Int64 = 0
    is_future_key: Bool = False


class DescribeLogDirsTopic(Struct):
    name: str = ""
    partitions: list[DescribeLogDirsPartition] = []


class DescribeLogDirsResult(Struct):
    error_code: Int16 = 0
    log_dir: str = ""
    topics: list[DescribeLogDirsTopic] = []
    total_bytes: Annotated[Int64, Wire(since=4)] = -1
    usable_bytes: Annotated[Int64, Wire(since=4)] = -1
    is_cordoned: Annotated[Bool, Wire(since=5)] = False


class DescribeLogDirsResponse(Message):
    VERSIONS = range(0, 6)
    FLEXIBLE_SINCE = 2

    throttle_time_ms: Int32 = 0
    error_code: Annotated[Int16, Wire(since=3)] = 0
    results: list[DescribeLogDirsResult] = []


class DescribableLogDirTopic(Struct):
    topic: str = ""
    partitions: list[Int32] = []


class DescribeLogDirsRequest(Request[DescribeLogDirsResponse]):
    API_KEY = 35
    RESPONSE = DescribeLogDirsResponse
    VERSIONS = range(0, 6)
    FLEXIBLE_SINCE = 2

    topics: list[DescribableLogDirTopic] | None = []
