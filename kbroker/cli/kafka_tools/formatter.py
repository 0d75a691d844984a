"""How `kafka-console-consumer` prints a record."""

import struct
import sys
from contextlib import suppress

from kbroker.cli.kafka_tools.options import Options, ToolError
from kbroker.cli.kafka_tools.output import harmless
from kbroker.client.admin import configs
from kbroker.client.connecting.cluster import ClusterConnection
from kbroker.client.errors import Refused
from kbroker_protocol.records import Record
from kbroker_protocol.topic_partition import TopicPartition

_NUMBER_LAYOUTS = {"Short": ">h", "Integer": ">i", "Long": ">q", "Double": ">d"}


class Formatter:
    """Kafka's default one."""

    def __init__(self, connection: ClusterConnection, options: Options) -> None:
        entries = options.properties("formatter-property", "formatter-config")
        self._properties = {name: str(entry.value) for name, entry in entries.items()}
        self._connection = connection
        self._time_types: dict[str, str] = {}
        formatter = options.one("formatter") or ".DefaultMessageFormatter"
        if not formatter.endswith((".DefaultMessageFormatter", ".NoOpMessageFormatter")):
            raise ToolError(f"kbroker's image has no Java, so it cannot run the formatter {formatter}")
        self._is_silent = formatter.endswith(".NoOpMessageFormatter")
        self._layouts = {part: self._layout(options, part) for part in ("key", "value", "headers")}
        self._is_for_terminal = sys.stdout.isatty()

    def print(self, place: TopicPartition, record: Record) -> None:
        fields = []
        if self._prints("timestamp"):
            fields.append(f"{self._time_type(place.topic)}:{record.timestamp_ms}".encode())
        if self._prints("partition"):
            fields.append(b"Partition:%d" % place.partition)
        if self._prints("offset"):
            fields.append(b"Offset:%d" % record.offset)
        if self._prints("headers"):
            headers = [name.encode() + b":" + self._shown(value, "headers") for name, value in record.headers]
            fields.append(self._text("headers.separator", ",").join(headers) or b"NO_HEADERS")
        if self._prints("key"):
            fields.append(self._shown(record.key, "key"))
        if self._prints("value", default="true"):
            fields.append(self._shown(record.value, "value"))
        if fields and not self._is_silent:
            line = self._text("key.separator", "\t").join(fields) + self._text("line.separator", "\n")
            sys.stdout.buffer.write(harmless(line.decode(errors="replace")).encode() if self._is_for_terminal else line)

    def _prints(self, field: str, default: str = "false") -> bool:
        return self._properties.get(f"print.{field}", default).strip().lower() == "true"

    def _text(self, name: str, default: str) -> bytes:
        return self._properties.get(name, default).encode()

    def _layout(self, options: Options, part: str) -> str | None:
        """That of the number which its deserializer reads. None is for text."""
        class_name = options.one(f"{part}-deserializer") or self._properties.get(f"{part}.deserializer", "String")
        kind = class_name.removeprefix("org.apache.kafka.common.serialization.").removesuffix("Deserializer")
        if kind not in ("String", *_NUMBER_LAYOUTS):
            raise ToolError(f"kbroker's image has no Java, so it cannot run the deserializer {class_name}")
        return _NUMBER_LAYOUTS.get(kind)

    def _shown(self, data: bytes | None, part: str) -> bytes:
        if data is None:
            return self._text("null.literal", "null")
        if (layout := self._layouts[part]) is None:
            return data
        if len(data) != struct.calcsize(layout):
            raise ToolError(f"a record's {part} has {len(data)} bytes, which its deserializer cannot read")
        return str(*struct.unpack(layout, data)).encode()

    def _time_type(self, topic: str) -> str:
        if topic not in self._time_types:
            self._time_types[topic] = "CreateTime"
            with suppress(Refused):  # a consumer need not be allowed to read settings
                self._time_types[topic] = configs.describe(self._connection, topic).effective["message.timestamp.type"]
        return self._time_types[topic]
