"""Holds producers and consumers to their byte rates. As in Kafka, each node measures for itself."""

from collections import OrderedDict
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import msgspec

from kbroker.api.dispatch.call import Call
from kbroker.api.dispatch.handler import Answer, Handler
from kbroker.api.dispatch.pacing import once_answered
from kbroker.api.dispatch.throttling.byte_rate import ByteRate
from kbroker.api.dispatch.throttling.muting import throttled
from kbroker.broker.cluster import Cluster
from kbroker.broker.metadata.client_quotas import Entity
from kbroker_protocol.codec import writer
from kbroker_protocol.framing import SIZE_PREFIX
from kbroker_protocol.messages import ApiKey
from kbroker_protocol.messages.fetch import FetchResponse

_PRODUCED, _CONSUMED = "producer_byte_rate", "consumer_byte_rate"
_QUOTA_NAMES: dict[int, str] = {ApiKey.PRODUCE: _PRODUCED, ApiKey.FETCH: _CONSUMED, ApiKey.SHARE_FETCH: _CONSUMED}


class _Quota(NamedTuple):
    bytes_per_second: float
    sharers: int
    """A hash of who shares it, since a client id can be long."""


class Quotas:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._window_count = cluster.config.quota_window_num
        self._window_ms = cluster.config.quota_window_size_seconds * 1000
        self._rates: OrderedDict[int, ByteRate] = OrderedDict()
        """By `sharers`, the least recently used first."""
        cluster.client_quotas.on_emptied = self._rates.clear  # so that a reset leaves the next test no debt

    def concern(self, api_key: int) -> bool:
        return api_key in _QUOTA_NAMES

    def meter(self, handler: Handler, call: Call, request_bytes: int) -> Handler:
        """The handler for this one request."""
        name = _QUOTA_NAMES[handler.request_type.API_KEY]
        if (quota := self._find(call, name)) is None:
            return handler

        def handle(call: Call, request: Any) -> Answer:
            if name == _PRODUCED:
                charge = partial(self._charge_producer, quota, request_bytes)
            else:  # a reply that is larger than this could never be sent
                most_bytes = quota.bytes_per_second * (self._window_count - 1) * self._window_ms / 1000
                request.max_bytes = min(request.max_bytes, int(most_bytes))
                charge = partial(self._charge_consumer, quota)
            return once_answered(handler.handle(call, request), partial(charge, call, request))

        return msgspec.structs.replace(handler, handle=handle)

    def _find(self, call: Call, name: str) -> _Quota | None:
        own = {"user": call.session.principal.removeprefix("User:"), "client-id": call.client_id}
        for entity in _entities(own["user"], call.client_id):
            if limit := self._cluster.client_quotas.of(entity).get(name):
                # A default is not one quota for all: each user or client id gets its own.
                return _Quota(limit, hash((call.node.id, name, *((kind, own[kind]) for kind in entity))))
        return None

    def _charge_producer(self, quota: _Quota, size_bytes: int, call: Call, request: Any, response: Any) -> Answer:
        duration_ms = self._add(quota, size_bytes).throttle_ms(quota.bytes_per_second)
        return throttled(call, request, duration_ms, response) if duration_ms else response

    def _charge_consumer(self, quota: _Quota, call: Call, request: Any, response: Any) -> Answer:
        size_bytes = SIZE_PREFIX.size + sum(map(len, writer(type(response), call.version)(response)))
        duration_ms = self._add(quota, size_bytes).throttle_ms(quota.bytes_per_second)
        if duration_ms and isinstance(response, FetchResponse):  # its records will not be sent
            self._add(quota, -size_bytes)
        return throttled(call, request, duration_ms, response) if duration_ms else response

    def _add(self, quota: _Quota, size_bytes: int) -> ByteRate:
        rates, now_ms = self._rates, self._cluster.clock.monotonic_ms()
        while rates and next(iter(rates.values())).is_forgotten(now_ms):
            rates.popitem(last=False)
        rate = rates.setdefault(quota.sharers, ByteRate(self._window_count, self._window_ms))
        rates.move_to_end(quota.sharers)
        rate.add(size_bytes, now_ms)
        return rate


def _entities(user: str, client_id: str) -> Iterator[Entity]:
    """In Kafka's order of precedence. A client with no id meets only the quotas of users."""
    client_ids = (client_id, None) if client_id else ()
    for user_or_default in (user, None):
        yield from ({"user": user_or_default, "client-id": each} for each in client_ids)
        yield {"user": user_or_default}
    yield from ({"client-id": each} for each in client_ids)
