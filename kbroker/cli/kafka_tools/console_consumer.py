"""`kafka-console-consumer`."""

import math
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack

from kbroker.cli.kafka_tools.connecting import client_properties, connect
from kbroker.cli.kafka_tools.formatter import Formatter
from kbroker.cli.kafka_tools.options import Options, ToolError, topic_pattern, whole_number
from kbroker.cli.kafka_tools.output import remark
from kbroker.client.admin import topics
from kbroker.client.connecting.cluster import ClusterConnection
from kbroker.client.errors import NoSuchPartition, NotFound
from kbroker.client.records.consumer import Consumer
from kbroker.client.records.membership import Membership
from kbroker.config.entry import as_text
from kbroker_protocol.records import Record
from kbroker_protocol.topic_partition import TopicPartition

_OPTIONS = """bootstrap-server= zookeeper= command-config|consumer.config= command-property|consumer-property= topic=
    include|whitelist= partition= offset= from-beginning max-messages= timeout-ms= group= isolation-level= formatter=
    formatter-property|property= formatter-config= key-deserializer= value-deserializer= skip-message-on-error
    new-consumer"""
_ROUND_MS = 200
_LOOK_AGAIN_S = 1.0


def main(arguments: Sequence[str]) -> None:
    options = Options(_OPTIONS, arguments, last_wins=True)
    options.one_of("topic include")
    if "offset" in options:
        options.refuse("from-beginning", "offset")
        options.required("partition")
    if "partition" in options:
        options.refuse("group include", "partition")
    limit, patience_ms = options.number("max-messages", -1), options.number("timeout-ms", -1, bits=63)
    patience_s = patience_ms / 1000 if patience_ms >= 0 else math.inf
    count = 0
    with connect(options) as connection, ExitStack() as cleanup:
        formatter, reader = Formatter(connection, options), _Reader(connection, options)
        cleanup.callback(lambda: remark(f"Processed a total of {count} messages"))
        cleanup.callback(reader.close)
        deadline = time.monotonic() + patience_s
        while count != limit:
            for place, record in reader.poll():
                try:
                    formatter.print(place, record)
                except ToolError as error:
                    if "skip-message-on-error" not in options:
                        raise
                    remark(f"Error processing message, skipping this message: {error}")
                count, deadline = count + 1, time.monotonic() + patience_s
                if count == limit:
                    break
            sys.stdout.flush()
            if time.monotonic() > deadline:
                remark("Error processing message, terminating consumer process: TimeoutException")
                break


class _Reader:
    """Follows the topics as they appear and grow. It joins a group only if one is named."""

    def __init__(self, connection: ClusterConnection, options: Options) -> None:
        settings = {name: as_text(entry.value) for name, entry in client_properties(options).items()}
        group = None if "partition" in options else options.one("group") or settings.get("group.id")
        self._connection, self._options = connection, options
        self._membership = Membership(connection, group) if group else None
        self._commits = settings.get("enable.auto.commit", "true").lower() == "true"
        self._is_committed = (options.one("isolation-level") or settings.get("isolation.level")) == "read_committed"
        self._starts_early = "from-beginning" in options or settings.get("auto.offset.reset") == "earliest"
        self._consumers: dict[str, Consumer] = {}
        self._positions: dict[TopicPartition, int] = {}
        """Of the next record to print."""
        self._next_look = 0.0

    def poll(self) -> Iterator[tuple[TopicPartition, Record]]:
        if time.monotonic() >= self._next_look:
            self._commit()
            self._assign()
            self._next_look = time.monotonic() + _LOOK_AGAIN_S
        names = {place.topic for place in self._positions}
        if not names:
            time.sleep(_ROUND_MS / 1000)
        for name in sorted(names):
            positions = {place.partition: at for place, at in self._positions.items() if place.topic == name}
            for partition, record in self._consumers[name].poll(positions, _ROUND_MS // len(names)):
                self._positions[place := TopicPartition(name, partition)] = record.offset + 1
                yield place, record
            self._positions |= {TopicPartition(name, partition): at for partition, at in positions.items()}

    def close(self) -> None:
        if self._membership:
            self._commit()
            self._membership.leave()

    def _commit(self) -> None:
        if self._membership and self._commits and self._positions:
            self._membership.commit(self._positions)

    def _assign(self) -> None:
        found = self._find_topics()
        spans = {
            TopicPartition(topic.name, each.partition): range(each.start_offset, each.end_offset)
            for topic in found
            for each in topic.partitions
            if each.leader is not None
        }
        starts = {place: span.start if self._starts_early else span.stop for place, span in spans.items()}
        if "partition" in self._options and found:
            starts = self._chosen_partition(found[0], spans)
        elif self._membership:
            if not self._membership.keep_up(found):
                return
            starts |= self._membership.committed()
            starts = {place: at for place, at in starts.items() if place in self._membership.assigned}
            self._positions.clear()
        self._consumers = {each.name: Consumer(self._connection, each, committed=self._is_committed) for each in found}
        self._positions = starts | {at: self._positions[at] for at in self._positions if at.topic in self._consumers}

    def _find_topics(self) -> list[topics.Topic]:
        if "include" in self._options:
            pattern = topic_pattern(self._options.required("include"))
            found = topics.find(self._connection, filter(pattern.fullmatch, topics.names(self._connection)))
            return [topic for topic in found if not topic.is_internal]
        try:
            return [topics.get_or_auto_create(self._connection, self._options.required("topic"))]
        except NotFound:
            self._starts_early = True  # all that it will hold is written after this start
            return []

    def _chosen_partition(
        self, topic: topics.Topic, spans: Mapping[TopicPartition, range]
    ) -> dict[TopicPartition, int]:
        place = TopicPartition(topic.name, self._options.number("partition", 0))
        if not 0 <= place.partition < len(topic.partitions):
            raise ToolError(str(NoSuchPartition(*place, len(topic.partitions))))
        if (span := spans.get(place)) is None:
            return {}
        text = (self._options.one("offset") or ("earliest" if self._starts_early else "latest")).lower()
        edges = {"earliest": span.start, "latest": span.stop}
        offset = edges[text] if text in edges else whole_number(text, "--offset", bits=63)
        return {place: offset if offset in span else span.stop}
