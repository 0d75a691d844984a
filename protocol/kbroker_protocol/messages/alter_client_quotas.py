"""Written by scripts/generate-messages; do not edit."""

from __future__ import annotations

from kbroker_protocol.schema import Bool, Float64, Int16, Int32, Message, Request, Struct


class EntityData(Struct):
    entity_type: str = ""
    entity_name: str | None = ""


class EntryData(Struct):
    error_code: Int16 = 0
    error_message: str | None = ""
    entity: list[EntityData] = []


class AlterClientQuotasResponse(Message):
    VERSIONS = range(0, 2)
    FLEXIBLE_SINCE = 1

    throttle_time_ms: Int32 = 0
    entries: list[EntryData] = []


class OpData(Struct):
    key: str = ""
    value: Float64 = 0.0
    remove: Bool = False


class RequestEntryData(Struct):
    entity: list[EntityData] = []
    ops: list[OpData] = []


class AlterClientQuotasRequest(Request[AlterClientQuotasResponse]):
    API_KEY = 49
    RESPONSE = AlterClientQuotasResponse
    VERSIONS = range(0, 2)
    FLEXIBLE_SINCE = 1

    entries: list[RequestEntryData] = []
    validate_only: Bool = False
