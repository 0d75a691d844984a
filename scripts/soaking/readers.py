"""Members of each kind of group, which come and go, and note what they were given and what they committed."""

import random
import time
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from confluent_kafka import (
    OFFSET_BEGINNING,
    AcknowledgeType,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    ShareConsumer,
    TopicPartition,
)

from scripts.soaking.history import CONSUMED_TOPICS, COPIED, PLAIN, Accepted, Assigned, Committed, Delivered, Log, Place
from scripts.soaking.scene import TIMEOUT_S, Scene, label_of, place_of
from scripts.soaking.writers import insist, transactional_producer

CLASSIC = {"session.timeout.ms": 6000, "heartbeat.interval.ms": 200}
_READING = {
    "isolation.level": "read_committed",
    "auto.offset.reset": "earliest",
    "enable.auto.commit": False,
    "check.crcs": True,
    "fetch.wait.max.ms": 100,
    "fetch.error.backoff.ms": 50,
}
_LIFE_S = (2, 20)
_TURN_S = 0.2
_RELEASED_CHANCE = 0.05
_ABORTED_CHANCE = 0.05


def read_in_group(scene: Scene, name: str, group: str, protocol: dict[str, Any]) -> None:
    events = scene.history.groups[group]
    dice = scene.dice(name)
    uncommitted: dict[Place, int] = {}

    def on_assign(_consumer: Consumer, partitions: list[TopicPartition]) -> None:
        events.extend([Assigned(name, Place(one.topic, one.partition)) for one in partitions])

    def on_revoke(_consumer: Consumer, _partitions: list[TopicPartition]) -> None:
        uncommitted.clear()

    while not scene.reading_is_over.is_set():
        with closing(Consumer(scene.settings(name, _READING | protocol | {"group.id": group}))) as consumer:
            consumer.subscribe(CONSUMED_TOPICS, on_assign=on_assign, on_revoke=on_revoke)
            for _ in _lifetime(scene, dice):
                for message in _one_turn(scene, name, consumer):
                    events.append(Delivered(name, place_of(message), message.offset(), label_of(message)))
                    uncommitted[place_of(message)] = message.offset() + 1
                events.extend(_commit(scene, name, consumer, uncommitted))
                uncommitted.clear()


def _commit(scene: Scene, name: str, consumer: Consumer, offsets: dict[Place, int]) -> list[Committed]:
    try:
        results = consumer.commit(offsets=_for_client(offsets), asynchronous=False) if offsets else []
    except KafkaException as failure:
        scene.note(name, failure.args[0])
        return []
    return [Committed(Place(one.topic, one.partition), one.offset) for one in results if not one.error]


def read_in_share_group(scene: Scene, name: str, group: str) -> None:
    """Accepts its records, but for a few that it releases at their first delivery."""
    events = scene.history.groups[group]
    dice = scene.dice(name)
    settings = scene.settings(name, {"group.id": group, "share.acknowledgement.mode": "explicit"})
    while not scene.reading_is_over.is_set():
        with closing(ShareConsumer(settings)) as consumer:
            consumer.subscribe(CONSUMED_TOPICS)
            for _ in _lifetime(scene, dice):
                try:
                    accepted = []
                    for message in consumer.poll(_TURN_S):
                        assert not message.error(), message.error()
                        events.append(Delivered(name, place_of(message), message.offset(), label_of(message)))
                        if message.delivery_count() == 1 and dice.random() < _RELEASED_CHANCE:
                            consumer.acknowledge(message, AcknowledgeType.RELEASE)
                        else:
                            consumer.acknowledge(message, AcknowledgeType.ACCEPT)
                            accepted.append(Accepted(place_of(message), message.offset()))
                    results = consumer.commit_sync(TIMEOUT_S)
                except KafkaException as failure:
                    scene.note(name, failure.args[0])
                    continue
                stored = {(one.topic, one.partition) for one, failure in results.items() if failure is None}
                events.extend([one for one in accepted if one.place in stored])


def _lifetime(scene: Scene, dice: random.Random) -> Iterator[None]:
    """Yields until it is time for a member to leave."""
    leaves_s = time.monotonic() + dice.uniform(*_LIFE_S)
    while time.monotonic() < leaves_s and not scene.reading_is_over.is_set():
        yield


def copy_exactly_once(scene: Scene, name: str) -> None:
    """Commits its offsets in the transaction that holds the copies. After an abort or an error, it starts afresh."""
    dice = scene.dice(name)
    membership = CLASSIC | {"group.id": name, "group.instance.id": name}
    while not scene.reading_is_over.is_set():
        producer = transactional_producer(scene, name)
        with closing(Consumer(scene.settings(name, _READING | membership))) as consumer:
            turn: list[Message] = []
            consumer.subscribe([PLAIN], on_revoke=lambda *_, turn=turn: turn.clear())
            try:
                while not scene.reading_is_over.is_set():
                    turn.clear()
                    for message in _one_turn(scene, name, consumer):
                        turn.append(message)
                    if not turn:
                        continue
                    producer.begin_transaction()
                    for message in turn:
                        producer.produce(COPIED, label_of(message), partition=message.partition())
                    offsets = _for_client({place_of(message): message.offset() + 1 for message in turn})
                    producer.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata(), TIMEOUT_S)
                    if dice.random() < _ABORTED_CHANCE:
                        insist(producer.abort_transaction)
                        break
                    insist(producer.commit_transaction)
            except KafkaException as failure:
                scene.note(name, failure.args[0])


def read_logs(scene: Scene, places: list[Place]) -> dict[Place, Log]:
    """From the start to the last stable offset."""
    own = _READING | {"group.id": "auditor", "enable.partition.eof": True}
    with closing(Consumer(scene.settings("auditor", own))) as consumer:
        logs = {place: Log(consumer.get_watermark_offsets(TopicPartition(*place), TIMEOUT_S)[0]) for place in places}
        consumer.assign(_for_client(dict.fromkeys(places, OFFSET_BEGINNING)))
        unfinished = set(places)
        while unfinished:
            message = consumer.poll(TIMEOUT_S)
            assert message is not None, f"could not read to the end of {unfinished}"
            if not message.error():
                logs[place_of(message)].labels[message.offset()] = label_of(message)
            elif message.error().code() == KafkaError._PARTITION_EOF:
                unfinished.discard(place_of(message))
            else:
                raise KafkaException(message.error())
    return logs


def _one_turn(scene: Scene, name: str, consumer: Consumer) -> Iterator[Message]:
    """One at a time, so that a rebalance falls between the right two records."""
    ends_s = time.monotonic() + _TURN_S
    while (left_s := ends_s - time.monotonic()) > 0:
        if (message := consumer.poll(left_s)) is None:
            return
        if not (error := message.error()):
            yield message
        elif error.code() == KafkaError._FATAL:
            raise KafkaException(error)
        else:
            scene.note(name, error)


def _for_client(offsets: dict[Place, int]) -> list[TopicPartition]:
    return [TopicPartition(*place, offset) for place, offset in offsets.items()]
