"""AlterClientQuotas and DescribeClientQuotas. Each entity is altered or refused alone, and whole."""

import ipaddress
from collections import Counter
from collections.abc import Collection, Mapping
from enum import IntEnum

from kbroker.api.dispatch.access import on_cluster
from kbroker.api.dispatch.call import Call
from kbroker.api.dispatch.handler import Stored, handles
from kbroker.api.dispatch.pacing import paced
from kbroker.broker.metadata.client_quotas import Entity
from kbroker.broker.runtime.safe_writes import Steps
from kbroker.config.entry import shorten
from kbroker.config.value_types import INT_MAX, LONG_MAX
from kbroker.security.resources import Operation
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages import alter_client_quotas as alter
from kbroker_protocol.messages import describe_client_quotas as describe

_IP = "ip"
_ENTITY_TYPES = ("user", "client-id", _IP)
# The largest value of each quota that must be a whole number, and None for the others.
_CLIENT_QUOTAS: Mapping[str, int | None] = {
    "producer_byte_rate": LONG_MAX,
    "consumer_byte_rate": LONG_MAX,
    "request_percentage": None,
    "controller_mutation_rate": None,
}
_IP_QUOTAS: Mapping[str, int | None] = {"connection_creation_rate": INT_MAX}


class _Match(IntEnum):
    EXACT = 0
    DEFAULT = 1
    ANY = 2


def _invalid(message: str) -> KafkaError:
    return KafkaError(ErrorCode.INVALID_REQUEST, message)


def _check_entity_types(types: Collection[str], code_if_unknown: ErrorCode) -> None:
    for entity_type in types:
        if entity_type not in _ENTITY_TYPES:
            message = f"{shorten(entity_type)!r} is not a type of entity; use one of {', '.join(_ENTITY_TYPES)}."
            raise KafkaError(code_if_unknown, message)
    if _IP in types and len(types) > 1:
        raise _invalid("An ip cannot be combined with a user or a client-id.")


def _refuse_alteration(
    call: Call, request: alter.AlterClientQuotasRequest, error: KafkaError
) -> alter.AlterClientQuotasResponse:
    entries = [alter.EntryData(error.code, error.message, entry.entity) for entry in request.entries]
    return alter.AlterClientQuotasResponse(entries=entries)


@handles(
    alter.AlterClientQuotasRequest,
    versions=range(2),
    uses=Stored.METADATA,
    access=on_cluster(Operation.ALTER_CONFIGS),
    refuse=_refuse_alteration,
)
@paced
def alter_client_quotas(call: Call, request: alter.AlterClientQuotasRequest) -> Steps[alter.AlterClientQuotasResponse]:
    keys = [frozenset(_entity_of(entry).items()) for entry in request.entries]
    mentions = Counter(keys)
    response = alter.AlterClientQuotasResponse()
    for key, entry in dict(zip(keys, request.entries, strict=True)).items():
        yield None
        try:
            if mentions[key] > 1:
                raise _invalid("The request names this entity more than once.")
            entity = _entity_of(entry)
            _check_entity(entity)
            changes = _changes(entry.ops, _IP_QUOTAS if _IP in entity else _CLIENT_QUOTAS)
            if not request.validate_only:
                call.cluster.client_quotas.alter(entity, changes)
            response.entries.append(alter.EntryData(error_message=None, entity=entry.entity))
        except KafkaError as error:
            response.entries.append(alter.EntryData(error.code, error.message, entry.entity))
    return response


def _entity_of(entry: alter.RequestEntryData) -> Entity:
    return {part.entity_type: part.entity_name for part in entry.entity}


def _check_entity(entity: Entity) -> None:
    if not entity or "" in entity.values():
        raise _invalid("Name a user, a client-id or an ip, or give null for the default.")
    _check_entity_types(entity, ErrorCode.INVALID_REQUEST)
    if address := entity.get(_IP):
        try:
            ipaddress.ip_address(address)
        except ValueError:
            raise _invalid(f"{shorten(address)!r} is not an IP address.") from None


def _changes(operations: list[alter.OpData], known: Mapping[str, int | None]) -> dict[str, float | None]:
    changes = {operation.key: None if operation.remove else operation.value for operation in operations}
    if len(changes) < len(operations):
        raise _invalid("The request names a quota of this entity more than once.")
    for name, value in changes.items():
        if value is None:
            continue
        if name not in known:
            raise _invalid(f"{shorten(name)!r} is not a quota of this entity; use one of {', '.join(known)}.")
        if not 0 < value < float("inf"):
            raise _invalid(f"Quota {name} must be a number above 0, not {value}.")
        if (largest := known[name]) and not (value.is_integer() and value <= float(largest)):
            raise _invalid(f"Quota {name} must be a whole number up to {largest}, not {value}.")
    return changes


@handles(
    describe.DescribeClientQuotasRequest,
    versions=range(2),
    access=on_cluster(Operation.DESCRIBE_CONFIGS),
    refuse=lambda call, request, error: describe.DescribeClientQuotasResponse(0, error.code, error.message, None),
)
def describe_client_quotas(
    call: Call, request: describe.DescribeClientQuotasRequest
) -> describe.DescribeClientQuotasResponse:
    _check_filter(request.components)
    entries = [
        describe.EntryData(
            [describe.EntityData(*part) for part in record.entity.items()],
            [describe.ValueData(*quota) for quota in record.quotas.items()],
        )
        for record in call.cluster.client_quotas
        if _matches(record.entity, request)
    ]
    return describe.DescribeClientQuotasResponse(entries=entries)


def _check_filter(components: list[describe.ComponentData]) -> None:
    types = {component.entity_type for component in components}
    if "" in types or len(types) < len(components):
        raise _invalid("Each part of a filter needs an entity type of its own.")
    _check_entity_types(types, ErrorCode.UNSUPPORTED_VERSION)
    for component in components:
        if component.match_type not in set(_Match):
            raise _invalid(f"{component.match_type} is not a type of match.")
        if (component.match is None) == (component.match_type == _Match.EXACT):
            raise _invalid("An exact match needs a name, and the other matches take none.")


def _matches(entity: Entity, request: describe.DescribeClientQuotasRequest) -> bool:
    if request.strict and len(entity) != len(request.components):
        return False
    return all(
        part.entity_type in entity and (part.match_type == _Match.ANY or entity[part.entity_type] == part.match)
        for part in request.components
    )
