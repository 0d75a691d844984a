"""What the clients of one run share. Each client is a function on a thread of its own."""

import random
import threading
from collections import Counter
from typing import Any

from confluent_kafka import KafkaError, Message

from scripts.soaking.history import History, Place

TIMEOUT_S = 60
_PAUSE_S = 0.05
_RUSHED_PAUSE_S = 0.001


class Scene:
    def __init__(self, addresses: list[str], seed: int) -> None:
        self.addresses = addresses
        self.history = History()
        self.rush = threading.Event()
        """Set just before a kill, so that it finds requests under way."""
        self.writing_is_over = threading.Event()
        self.reading_is_over = threading.Event()
        self.errors: Counter[str] = Counter()
        """Those that clients met and recovered from."""
        self.node_crashes = 0
        self._seed = seed

    def dice(self, name: str) -> random.Random:
        return random.Random(f"{self._seed} {name}")

    def pause(self) -> None:
        if self.rush.wait(_PAUSE_S):
            self.writing_is_over.wait(_RUSHED_PAUSE_S)

    def note(self, client: str, error: KafkaError) -> None:
        self.errors[f"{client}: {error.str()}"] += 1

    def settings(self, name: str, own: dict[str, Any]) -> dict[str, Any]:
        return {
            "bootstrap.servers": ",".join(self.addresses),
            "client.id": name,
            "log_level": 0,
            "reconnect.backoff.ms": 20,
            "reconnect.backoff.max.ms": 100,
            "retry.backoff.ms": 20,
            "retry.backoff.max.ms": 100,
            # Otherwise librdkafka discards its handle of a broker that is down, and then waits on that handle.
            "metadata.recovery.strategy": "none",
        } | own


def place_of(message: Message) -> Place:
    return Place(message.topic(), message.partition())


def label_of(message: Message) -> str:
    """A tombstone, which has no value, carries its label in a header."""
    return (message.value() or message.headers()[0][1]).decode()
