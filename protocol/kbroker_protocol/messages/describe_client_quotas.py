"""Written by scripts/generate-messages; do not edit."""

from __future__ import annotations

from kbroker_protocol.schema import Bool, Float64, Int8, Int16, Int32, Message, Request, Struct


class EntityData(Struct):
    entity_type: str = ""
    entity_name: str | None = ""


class ValueData(Struct):
    key: str = ""
    value: Float64 = 0.0


class EntryData(Struct):
    entity: list[EntityData] = []
    values: list[ValueData] = []


class DescribeClientQuotasResponse(Message):
    VERSIONS = range(0, 2)
    FLEXIBLE_SINCE = 1

    throttle_time_ms: Int32 = 0
    error_code: Int16 = 0
    error_message: str | None = ""
    entries: list[EntryData] | None = []


class ComponentData(Struct):
    entity_type: str = ""
    match_type: Int8 = 0
    match: str | None = ""


class DescribeClientQuotasRequest(Request[DescribeClientQuotasResponse]):
    API_KEY = 48
    RESPONSE = DescribeClientQuotasResponse
    VERSIONS = range(0, 2)
    FLEXIBLE_SINCE = 1

    components: list[ComponentData] = []
    strict: Bool = False
