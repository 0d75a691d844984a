"""Records that are older than their topic's retention when they are written. They vanish minutes later, unannounced."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from kbroker.config import TopicConfig


class OverdueRecords:
    """Whoever writes records with their own timestamps notes each, and shows the `warning` at the end."""

    def __init__(self, topic: str, retention_ms: int, *, deletes: bool, log_append_time: bool) -> None:
        self._topic = topic
        self._retention_ms = retention_ms
        self._can_expire = retention_ms >= 0 and deletes and not log_append_time
        self._count = 0

    @classmethod
    def by_settings(cls, topic: str, settings: Mapping[str, str]) -> Self:
        """From all of the topic's settings, as a broker reports them."""
        return cls(
            topic,
            int(settings.get("retention.ms", -1)),
            deletes="delete" in settings["cleanup.policy"],
            log_append_time=settings.get("message.timestamp.type") == "LogAppendTime",
        )

    @classmethod
    def by_config(cls, topic: str, config: "TopicConfig") -> Self:
        deletes = "delete" in config.cleanup_policy
        return cls(topic, config.retention_ms, deletes=deletes, log_append_time=config.log_config().log_append_time)

    def note(self, timestamp_ms: int, now_ms: int) -> None:
        """A record without a timestamp is as old as its file."""
        if self._can_expire and 0 <= timestamp_ms < now_ms - self._retention_ms:
            self._count += 1

    @property
    def warning(self) -> str | None:
        if not self._count:
            return None
        records, them = ("1 record is", "it") if self._count == 1 else (f"{self._count:,} records are", "them")
        return (
            f"{records} already older than retention.ms={self._retention_ms} of topic '{self._topic}', so the broker "
            f"may delete {them} within minutes. To keep {them}, set retention.ms=-1 on the topic."
        )
