"""Scripts about quotas, to be played to each broker. Each returns what the broker said."""

import time
import uuid
from contextlib import contextmanager

from tests.support.admin_requests import set_quotas
from tests.support.batches import batch_of
from tests.support.wire import Wire, fetch_request, produce_request

USER = "ANONYMOUS"
BATCH_BYTES = 200_000


def new_name():
    return f"quota-{uuid.uuid4().hex[:12]}"


def large_batch(size_bytes=BATCH_BYTES):
    return batch_of(bytes(size_bytes), timestamp_ms=time.time_ns() // 1_000_000)


@contextmanager
def quotas(peer, name, rates):
    """`rates` are pairs of an entity and its bytes a second. The block gets a new topic."""

    def alter(pairs):
        for entity, rate in pairs:
            assert not peer.wire.call(set_quotas(entity, {name: rate})).entries[0].error_code
        peer.await_metadata()

    peer.wire.create_topic(topic := new_name())
    alter(rates)
    try:
        yield topic
    finally:
        alter([(entity, None) for entity, _ in rates])


def throttle_of(peer, client_id, request, version=11):
    """On a new connection, which is not muted."""
    with Wire(peer.address, client_id) as wire:
        return wire.call(request, version).throttle_time_ms


def precedence(peer, client_id):
    """Takes away the entities one by one, from the most specific, and tells if the first one's quota holds."""
    entities = [
        {kind: name for kind, name in (("user", user), ("client-id", client)) if name != "-"}
        for user in (USER, None, "-")
        for client in (client_id or "other", None, "-")
    ][:-1]
    held = []
    for first in range(len(entities)):
        # Only the first of those that remain is tight.
        rates = [(entity, 10**9 if index else 10) for index, entity in enumerate(entities[first:])]
        with quotas(peer, "producer_byte_rate", rates) as topic:
            held.append(throttle_of(peer, client_id, produce_request(topic, large_batch(1000))) > 0)
    return held


def producer_throttles(peer):
    """The throttle times of a burst, how long the burst took, and how long until the next request was answered."""
    client_id = new_name()
    with quotas(peer, "producer_byte_rate", [({"client-id": client_id}, 38_000)]) as topic:
        request = produce_request(topic, large_batch())
        with Wire(peer.address, client_id) as wire:
            times, started_s = [], time.monotonic()
            for _ in range(2):
                times.append(wire.call(request, 11).throttle_time_ms)
            elapsed_ms = (time.monotonic() - started_s) * 1000
            wire.list_offset(topic, -1)
            waited_ms = (time.monotonic() - started_s) * 1000
    return times, elapsed_ms, waited_ms


def consumer_throttles(peer):
    """One fetch within the quota and two beyond it. Gives each reply's topic count, session and throttle time."""
    client_id = new_name()
    with quotas(peer, "consumer_byte_rate", [({"client-id": client_id}, 30_000)]) as topic:
        for size_bytes in (BATCH_BYTES, 2 * BATCH_BYTES):
            peer.wire.produce(topic, large_batch(size_bytes))
        outcomes = []
        for offset in (0, 0, 1):
            with Wire(peer.address, client_id) as wire:
                reply = wire.call(fetch_request(topic, offset, partition_max_bytes=1, session_epoch=0), 12)
            outcomes.append((len(reply.responses), bool(reply.session_id), reply.throttle_time_ms))
    return outcomes
