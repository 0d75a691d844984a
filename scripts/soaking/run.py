"""One run: start the clients, kill the broker again and again, let the clients finish, and read what is left."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from random import Random

import click

from scripts.soaking import readers, writers
from scripts.soaking.brokers import Brokers
from scripts.soaking.history import (
    COMPACTED,
    CONSUMED_TOPICS,
    COPIED,
    EXPIRING,
    PARTITION_COUNT,
    PLAIN,
    RETENTION_S,
    TRANSACTIONAL,
    Delivered,
    Place,
)
from scripts.soaking.scene import TIMEOUT_S, Scene
from tests.support.share import configure_group
from tests.support.transactions import LATEST, last_stable_offset
from tests.support.waiting import PATIENCE_S, wait_until
from tests.support.wire import Wire

_SEGMENT_BYTES = 32 * 1024
_LOCK_S, _DELIVERY_LIMIT = 10, 10
# librdkafka does not acknowledge a share fetch of transaction markers alone. As on Kafka, such a marker holds back its
# partition until its last delivery has expired.
_CATCH_UP_S = _LOCK_S * _DELIVERY_LIMIT + PATIENCE_S
_BROKER_SETTINGS = {
    "log.retention.check.interval.ms": 200,
    "log.cleaner.backoff.ms": 200,
    "group.consumer.session.timeout.ms": 6000,
    "group.share.session.timeout.ms": 6000,
    "group.share.record.lock.duration.ms": _LOCK_S * 1000,
    "group.share.delivery.count.limit": _DELIVERY_LIMIT,
    "share.coordinator.state.topic.segment.bytes": _SEGMENT_BYTES,
    "offsets.topic.segment.bytes": _SEGMENT_BYTES,
    "transaction.state.log.segment.bytes": _SEGMENT_BYTES,
}
_NO_CLEANUP = {"log.retention.check.interval.ms": 10**9, "log.cleaner.enable": "false"}
_TOPICS = {
    PLAIN: {},
    TRANSACTIONAL: {},
    COPIED: {},
    EXPIRING: {"retention.ms": RETENTION_S * 1000, "segment.ms": 2000},
    COMPACTED: {
        "cleanup.policy": "compact",
        "segment.ms": 2000,
        "delete.retention.ms": 2000,
        "min.cleanable.dirty.ratio": 0.01,
    },
}
_PLACES = [Place(topic, partition) for topic in _TOPICS for partition in range(PARTITION_COUNT)]
_GROUPS = {
    "eager": readers.CLASSIC,
    "cooperative": readers.CLASSIC | {"partition.assignment.strategy": "cooperative-sticky"},
    "consumer": {"group.protocol": "consumer"},
}
_SHARE_GROUP = "share"
_SHARE_GROUP_SETTINGS = {"share.auto.offset.reset": "earliest", "share.isolation.level": "read_committed"}
_CHANCE_OF_KILL_WHILE_STARTING = 0.15
_MIN_UPTIME_S = 0.5
_RUSH_S = (0.02, 0.2)
_BETWEEN_CRASHES_S = (0.5, 2)
_DOWNTIME_S = (0, 1.5)
_CHANCE_OF_KILL_WHILE_ONE_IS_DOWN = 0.3


def soak(folder: Path, duration_s: float, kills: int, seed: int, broker_count: int) -> Scene:
    """Raises if a client or the broker fails outright. Any other fault is in the scene's history."""
    with Brokers(folder, _BROKER_SETTINGS, broker_count) as broker:
        scene = Scene(broker.addresses, seed)
        with Wire(broker.address) as wire:
            for topic, settings in _TOPICS.items():
                wire.create_topic(topic, PARTITION_COUNT, settings | {"internal.segment.bytes": _SEGMENT_BYTES})
            assert not configure_group(wire, _SHARE_GROUP, _SHARE_GROUP_SETTINGS)
        try:
            writing, reading = _start_writers(scene), _start_readers(scene)
            _kill_at_random(scene, broker, duration_s, kills, writing + reading)
            _finish(scene.writing_is_over, writing)
            # So that the logs hold still while they are read.
            assert broker.stop() == 0, broker.log
            scene.history.cleanup_ended_s = time.time()
            broker.settings |= _NO_CLEANUP
            broker.start()
            _let_readers_catch_up(scene)
            _finish(scene.reading_is_over, reading)
            scene.history.logs = readers.read_logs(scene, _PLACES)
        finally:
            scene.writing_is_over.set()
            scene.reading_is_over.set()
    return scene


def _start_writers(scene: Scene) -> list[Future[None]]:
    return [
        _start(writers.write_idempotently, scene, "idempotent-1", [PLAIN, EXPIRING]),
        _start(writers.write_idempotently, scene, "idempotent-2", [PLAIN, COMPACTED]),
        _start(writers.write_transactions, scene, "transactional-1", [TRANSACTIONAL]),
        _start(writers.write_transactions, scene, "transactional-2", [TRANSACTIONAL, COMPACTED]),
        _start(writers.write_version_2_transactions, scene, "transactional-v2"),
    ]


def _start_readers(scene: Scene) -> list[Future[None]]:
    clients = [_start(readers.copy_exactly_once, scene, "copier")]
    for group, protocol in _GROUPS.items():
        scene.history.groups[group] = []
        clients += [_start(readers.read_in_group, scene, f"{group}-{number}", group, protocol) for number in (1, 2)]
    scene.history.groups[_SHARE_GROUP] = []
    return clients + [_start(readers.read_in_share_group, scene, f"share-{number}", _SHARE_GROUP) for number in (1, 2)]


def _start(client: Callable[..., None], scene: Scene, name: str, *arguments: object) -> Future[None]:
    """On a daemon thread, unlike an executor's: a client that is stuck must not keep a failed run from ending."""
    ended: Future[None] = Future()

    def run() -> None:
        try:
            ended.set_result(client(scene, name, *arguments))
        except Exception as error:
            error.add_note(f"in the client {name}")
            ended.set_exception(error)

    threading.Thread(target=run, name=name, daemon=True).start()
    return ended


def _finish(signal: threading.Event, clients: list[Future[None]]) -> None:
    signal.set()
    for client in clients:
        client.result(2 * TIMEOUT_S)


def _kill_at_random(scene: Scene, broker: Brokers, duration_s: float, kills: int, clients: list[Future[None]]) -> None:
    dice = scene.dice("kills")
    began_s = time.monotonic()
    start_took_s = 0.0
    for count, due_s in enumerate(sorted(dice.uniform(0, duration_s) for _ in range(kills)), 1):
        if dice.random() < _CHANCE_OF_KILL_WHILE_STARTING and start_took_s:
            time.sleep(start_took_s * dice.uniform(0.5, 1))
        else:
            launched_s = time.monotonic()
            broker.await_service()
            start_took_s = time.monotonic() - launched_s
            if len(broker.ids) > 1:
                _crash_nodes(scene, broker, scene.dice(f"crashes {count}"), began_s + due_s)
            # On a slow machine the run gets longer, or the kills would leave the clients no time to reconnect.
            time.sleep(max(_MIN_UPTIME_S, start_took_s, began_s + due_s - time.monotonic()))
            _rush(scene, dice)
        assert broker.process.poll() is None, f"the broker exited by itself:\n{broker.log}"
        broker.kill()
        scene.rush.clear()
        broker.launch()
        click.echo(
            f"{time.monotonic() - began_s:.0f} s: kill {count}, after {len(scene.history.writes):,} writes", err=True
        )
        for client in clients:
            if client.done():
                client.result()
    broker.await_service()
    time.sleep(max(0, began_s + duration_s - time.monotonic()))


def _crash_nodes(scene: Scene, broker: Brokers, dice: Random, until_s: float) -> None:
    """One at a time, and at least one. The last may still be down when the whole process is killed."""
    while True:
        node_id = dice.choice(broker.ids)
        time.sleep(dice.uniform(*_BETWEEN_CRASHES_S))
        _rush(scene, dice)
        broker.control(node_id, "crash")
        scene.rush.clear()
        scene.node_crashes += 1
        time.sleep(dice.uniform(*_DOWNTIME_S))
        is_last = time.monotonic() + max(_BETWEEN_CRASHES_S) > until_s
        if not is_last or dice.random() >= _CHANCE_OF_KILL_WHILE_ONE_IS_DOWN:
            broker.control(node_id, "start")
        if is_last:
            return


def _rush(scene: Scene, dice: Random) -> None:
    scene.rush.set()
    time.sleep(dice.uniform(*_RUSH_S))


def _let_readers_catch_up(scene: Scene) -> None:
    """A group that does not catch up is left to the checks, which name what it lacks."""
    logs = readers.read_logs(scene, [place for place in _PLACES if place.topic in CONSUMED_TOPICS])
    records = {(place, offset) for place, log in logs.items() for offset in log.labels}
    original_count = sum(len(log.labels) for place, log in logs.items() if place.topic == PLAIN)

    def is_caught_up() -> bool:
        for events in scene.history.groups.values():
            if records - {(event.place, event.offset) for event in events[:] if isinstance(event, Delivered)}:
                return False
        copies = readers.read_logs(scene, [place for place in _PLACES if place.topic == COPIED])
        return sum(len(log.labels) for log in copies.values()) >= original_count

    with suppress(TimeoutError):
        wait_until(is_caught_up, "the readers", _CATCH_UP_S, interval_s=1)
    unchecked = {place for place in _PLACES if place.topic != COPIED}
    for address in scene.addresses:
        with Wire(address) as wire:
            for place in sorted(unchecked):
                end = wire.list_offset(place.topic, LATEST, place.partition)
                if not end.error_code:  # this broker leads it
                    assert last_stable_offset(wire, *place) == end.offset, f"a transaction hangs in {place}"
                    unchecked.remove(place)
    assert not unchecked, f"no broker leads {unchecked}"
