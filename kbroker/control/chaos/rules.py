"""Seeded trouble of the kinds that a healthy cluster causes while its brokers restart.

The seed alone decides whether the nth request of an API meets trouble, and which. Trouble thins out as requests go by,
so a short test meets some, a long one meets a little all along, and a client that retries always gets through.
"""

import random
from collections.abc import Callable
from typing import NamedTuple

from kbroker.faults import Effect, FaultRule, Target
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages import ApiKey

_FULL_RATE_REQUESTS = 4
_DELAY_MS = 50


def _always(target: Target) -> bool:
    return True


def _is_from_a_member(target: Target) -> bool:
    return bool(target.request.member_id)


class _ChaosFault(NamedTuple):
    rate: float
    """Its chance at each of the first requests."""
    what: Effect | ErrorCode
    is_possible: Callable[[Target], bool] = _always


_COORDINATOR_MOVES = [
    _ChaosFault(0.08, ErrorCode.NOT_COORDINATOR),
    _ChaosFault(0.04, ErrorCode.COORDINATOR_LOAD_IN_PROGRESS),
]
_LEADER_MOVES = _ChaosFault(0.1, ErrorCode.NOT_LEADER_OR_FOLLOWER)
_CONNECTION_BREAKS = [_ChaosFault(0.04, Effect.DISCONNECT), _ChaosFault(0.06, Effect.DROP_RESPONSE)]

# Nothing breaks the connection of a join: that leaves a member behind, whom the group awaits for a whole session.
_FAULTS = {
    ApiKey.PRODUCE: [
        _ChaosFault(0.2, Effect.DROP_RESPONSE),
        _ChaosFault(0.1, Effect.DISCONNECT),
        _ChaosFault(0.1, ErrorCode.NOT_LEADER_OR_FOLLOWER),
        _ChaosFault(0.05, ErrorCode.NOT_ENOUGH_REPLICAS),
        _ChaosFault(0.05, ErrorCode.NOT_ENOUGH_REPLICAS_AFTER_APPEND),
        _ChaosFault(0.05, ErrorCode.REQUEST_TIMED_OUT),
        _ChaosFault(0.1, Effect.DELAY),
    ],
    ApiKey.FETCH: [_LEADER_MOVES, _ChaosFault(0.05, Effect.DISCONNECT), _ChaosFault(0.1, Effect.DELAY)],
    ApiKey.LIST_OFFSETS: [_LEADER_MOVES],
    ApiKey.FIND_COORDINATOR: [_ChaosFault(0.05, ErrorCode.COORDINATOR_NOT_AVAILABLE)],
    ApiKey.JOIN_GROUP: [_ChaosFault(0.03, ErrorCode.NOT_COORDINATOR)],
    ApiKey.HEARTBEAT: [_ChaosFault(0.05, ErrorCode.NOT_COORDINATOR)],
    ApiKey.CONSUMER_GROUP_HEARTBEAT: [_ChaosFault(0.05, ErrorCode.NOT_COORDINATOR)],
    ApiKey.SHARE_GROUP_HEARTBEAT: [_ChaosFault(0.05, ErrorCode.NOT_COORDINATOR)],
    ApiKey.STREAMS_GROUP_HEARTBEAT: [_ChaosFault(0.05, ErrorCode.NOT_COORDINATOR)],
    # A refused acknowledgement would leave its records locked. A broken connection frees them at once.
    ApiKey.SHARE_FETCH: [*_CONNECTION_BREAKS, _ChaosFault(0.1, Effect.DELAY)],
    ApiKey.SHARE_ACKNOWLEDGE: _CONNECTION_BREAKS,
    # librdkafka can stall for good on NOT_COORDINATOR here, when the same broker turns out to be the new one.
    ApiKey.OFFSET_FETCH: [_ChaosFault(0.08, ErrorCode.COORDINATOR_LOAD_IN_PROGRESS)],
    ApiKey.OFFSET_COMMIT: [
        _ChaosFault(0.25, Effect.REBALANCE, _is_from_a_member),
        *_COORDINATOR_MOVES,
        *_CONNECTION_BREAKS,
    ],
    ApiKey.ADD_PARTITIONS_TO_TXN: [*_COORDINATOR_MOVES, _ChaosFault(0.1, ErrorCode.CONCURRENT_TRANSACTIONS)],
    ApiKey.ADD_OFFSETS_TO_TXN: _COORDINATOR_MOVES,
    ApiKey.TXN_OFFSET_COMMIT: _COORDINATOR_MOVES,
    ApiKey.END_TXN: [*_COORDINATOR_MOVES, *_CONNECTION_BREAKS],
}


def chaos_rules(seed: int) -> list[FaultRule]:
    return [_rule(seed, api_key, fault) for api_key, faults in _FAULTS.items() for fault in faults]


def thinning_dice(seed: str, rate: float) -> Callable[[], bool]:
    """To be thrown once for each request."""
    dice, request_count = random.Random(seed), 0

    def throw() -> bool:
        nonlocal request_count
        request_count += 1
        return dice.random() < rate * min(1, _FULL_RATE_REQUESTS / request_count)

    return throw


def _rule(seed: int, api_key: ApiKey, fault: _ChaosFault) -> FaultRule:
    throw = thinning_dice(f"{seed} {api_key.name} {fault.what.name}", fault.rate)

    def is_due(target: Target) -> bool:
        return throw() and fault.is_possible(target)

    if isinstance(fault.what, ErrorCode):
        return FaultRule(api_key, Effect.ERROR, fault.what, times=None, realistic=True, condition=is_due)
    return FaultRule(api_key, fault.what, delay_ms=_DELAY_MS, times=None, condition=is_due)
