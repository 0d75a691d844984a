"""Holds each request to what its handler declares. A broker with no authorizer does not use this.

A request that lacks something as a whole is refused before its handler runs. One that lacks something for a part is
handled with a `RestrictedCall`, which refuses that part.
"""

from collections.abc import Hashable
from functools import partial
from typing import Any

import msgspec

from kbroker.api.dispatch.call import Call, RestrictedCall
from kbroker.api.dispatch.handler import Answer, Handler
from kbroker.api.dispatch.pacing import take_turn
from kbroker.broker.events import AclChanged
from kbroker.broker.runtime.safe_writes import Steps
from kbroker.events import Event, EventBus
from kbroker.security.resources import CLUSTER, Resource
from kbroker.topics.events import TopicCreated
from kbroker_protocol.errors import KafkaError

_MAX_REMEMBERED_CHARS = 2**20
_MAX_REPORTED_PER_REQUEST = 3


class Enforcer:
    def __init__(self, events: EventBus) -> None:
        self._forget()
        events.subscribe(AclChanged, self._forget)
        events.subscribe(TopicCreated, self._forget)  # its id named nothing until now

    def guard(self, handler: Handler) -> Handler:
        handle, access_key = handler.handle, handler.access_key

        def handle_if_allowed(call: Call, request: Any) -> Answer:
            key = None
            if access_key:
                session = call.session
                key = handle, session.principal, session.client_host, access_key(call, request)
                if key in self._cleared:
                    return handle(call, request)
            before_pause = partial(handler.keep_records, request) if handler.keep_records else None
            return take_turn(call, self._check_and_handle(handler, call, request, key), before_pause)

        return msgspec.structs.replace(handler, handle=handle_if_allowed)

    def _check_and_handle(self, handler: Handler, call: Call, request: Any, key: Hashable) -> Steps[Answer]:
        cleared = self._cleared
        if refusals := (yield from _refusals(handler, call, request)):
            return handler.handle(RestrictedCall.of(call, refusals), request)
        if key and cleared is self._cleared:  # or an ACL changed during a pause
            cleared.add(key)
            self._cleared_chars += len(repr(key))
            if self._cleared_chars > _MAX_REMEMBERED_CHARS:
                self._forget()
        return handler.handle(call, request)

    def _forget(self, _: Event | None = None) -> None:
        self._cleared: set[Hashable] = set()
        """Requests that lacked nothing, by handler, principal, host and `access_key`."""
        self._cleared_chars: int = 0


def _refusals(handler: Handler, call: Call, request: Any) -> Steps[dict[Resource, KafkaError]]:
    """Raises the one that concerns the whole request, if there is one."""
    refusals: dict[Resource, KafkaError] = {}
    for operation, resource, for_whole_request, or_on_cluster in handler.access(call, request):
        yield None
        if for_whole_request:
            call.require(operation, resource)
        elif not (
            resource in refusals
            or call.may(operation, resource)
            or (or_on_cluster and call.may(or_on_cluster, CLUSTER))
        ):
            if len(refusals) < _MAX_REPORTED_PER_REQUEST:
                call.report_denial(operation, resource)
            refusals[resource] = call.refusal(operation, resource.type)
    return refusals
