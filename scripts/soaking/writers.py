"""Producers that write until told to stop, and note what the broker said of each write."""

import itertools
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from kbroker_protocol.errors import ErrorCode
from scripts.soaking.history import PARTITION_COUNT, TRANSACTIONAL, Outcome, Place, Write
from scripts.soaking.scene import TIMEOUT_S, Scene
from tests.support.transactions import WireProducer
from tests.support.waiting import wait_until
from tests.support.wire import Wire

_CODECS = ["none", "gzip", "snappy", "lz4", "zstd"]
# A backlog would otherwise make batches larger than a segment, which the broker refuses.
_SENDING = {"linger.ms": 0, "batch.size": 16 * 1024}
_ABORTED_CHANCE = 0.25
_ABANDONED_CHANCE = 0.02
_TOMBSTONE_CHANCE = 0.1
_FAILOVER_ERRORS = (
    ErrorCode.NOT_LEADER_OR_FOLLOWER,
    ErrorCode.NOT_COORDINATOR,
    ErrorCode.COORDINATOR_NOT_AVAILABLE,
    ErrorCode.COORDINATOR_LOAD_IN_PROGRESS,
    ErrorCode.NOT_ENOUGH_REPLICAS,
    ErrorCode.NOT_ENOUGH_REPLICAS_AFTER_APPEND,
)


class Plan:
    """One writer's random choices."""

    def __init__(self, scene: Scene, name: str, topics: list[str]) -> None:
        self.dice = scene.dice(name)
        self._scene = scene
        self._name = name
        self._places = [Place(topic, partition) for topic in topics for partition in range(PARTITION_COUNT)]
        self._numbers = itertools.count()

    def some_writes(self, transaction: int | None = None) -> Iterator[Write]:
        for number in itertools.islice(self._numbers, self.dice.randint(1, 8)):
            # The keys in use drift, so that an old key's last value has to outlive many compactions.
            key = f"{self._name}/{number // 100 + self.dice.randrange(5)}".encode()
            is_tombstone = self.dice.random() < _TOMBSTONE_CHANCE
            write = Write(
                self._name, number, self.dice.choice(self._places), time.time(), key, is_tombstone, transaction
            )
            self._scene.history.writes.append(write)
            yield write


def write_idempotently(scene: Scene, name: str, topics: list[str]) -> None:
    plan = Plan(scene, name, topics)
    own = _SENDING | {"enable.idempotence": True, "compression.type": plan.dice.choice(_CODECS)}
    with Producer(scene.settings(name, own)) as producer:
        while not scene.writing_is_over.is_set():
            for write in plan.some_writes():
                _send(scene, producer, write)
            producer.poll(0)
            scene.pause()
        assert not producer.flush(TIMEOUT_S), "writes were never answered"


def write_transactions(scene: Scene, name: str, topics: list[str]) -> None:
    """In the older flow. Now and then it walks away from an open transaction, which its successor must abort."""
    plan = Plan(scene, name, topics)

    def successor() -> Producer:
        return transactional_producer(scene, name, plan.dice.choice(_CODECS))

    producer = successor()
    for transaction in itertools.count():
        if scene.writing_is_over.is_set():
            return
        writes, outcome, fate = [], Outcome.ABORTED, plan.dice.random()
        try:
            producer.begin_transaction()
            for write in plan.some_writes(transaction):
                writes.append(write)
                _send(scene, producer, write)
            producer.flush(TIMEOUT_S)
            if fate < _ABANDONED_CHANCE:
                producer = successor()
            elif fate < _ABORTED_CHANCE:
                insist(producer.abort_transaction)
            else:
                outcome = Outcome.UNKNOWN
                insist(producer.commit_transaction)
                outcome = Outcome.ACKNOWLEDGED
        except KafkaException as failure:
            scene.note(name, failure.args[0])
            producer = successor()
        for write in writes:
            write.outcome = outcome
        scene.pause()


def write_version_2_transactions(scene: Scene, name: str) -> None:
    """librdkafka lacks this flow, so the requests are sent one by one. Whatever a kill cuts off is sent again.

    Each request goes to one broker after another, until it finds the leader or the coordinator.
    """
    plan = Plan(scene, name, [TRANSACTIONAL])
    producer = WireProducer(None, name, version_2=True)
    wires: dict[str, Wire] = {}
    passing = {ErrorCode.CONCURRENT_TRANSACTIONS, *(_FAILOVER_ERRORS if len(scene.addresses) > 1 else ())}

    def succeeds(request: Callable[[], ErrorCode], address: str) -> bool:
        with suppress(ConnectionError):
            producer.wire = wires[address] = wires.get(address) or Wire(address, name)
            code = request()
            assert code == ErrorCode.NONE or code in passing, code
            return code == ErrorCode.NONE
        if broken := wires.pop(address, None):
            broken.close()
        return False

    def send(request: Callable[[], ErrorCode]) -> None:
        wait_until(lambda: any(succeeds(request, address) for address in scene.addresses), f"a broker to serve {name}")

    send(producer.init)
    for transaction in itertools.count():
        if scene.writing_is_over.is_set():
            break
        writes = list(plan.some_writes(transaction))
        for write in writes:
            send(partial(producer.produce, TRANSACTIONAL, write.label.encode(), write.place.partition))
        commits = plan.dice.random() >= _ABORTED_CHANCE
        send(partial(producer.end, commits))
        for write in writes:
            write.outcome = Outcome.ACKNOWLEDGED if commits else Outcome.ABORTED
        scene.pause()
    for wire in wires.values():
        wire.close()


def transactional_producer(scene: Scene, name: str, codec: str = "none") -> Producer:
    producer = Producer(scene.settings(name, _SENDING | {"transactional.id": name, "compression.type": codec}))
    insist(producer.init_transactions)
    return producer


def insist(step: Callable[[float], object]) -> None:
    """Repeats a step of a transaction for as long as the client says that it may be."""

    def is_done() -> bool:
        try:
            step(TIMEOUT_S)
        except KafkaException as failure:
            if not failure.args[0].retriable():
                raise
            return False
        return True

    wait_until(is_done, "a step of a transaction")


def _send(scene: Scene, producer: Producer, write: Write) -> None:
    def on_delivery(error: KafkaError | None, message: Message) -> None:
        if error:
            scene.note(write.writer, error)
            return
        write.offset = message.offset()
        if write.transaction is None:
            write.outcome = Outcome.ACKNOWLEDGED

    content = {"headers": {"label": write.label}} if write.is_tombstone else {"value": write.label}
    producer.produce(
        write.place.topic, key=write.key, partition=write.place.partition, on_delivery=on_delivery, **content
    )
