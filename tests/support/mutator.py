"""Requests built from their declarations, out of names and ids that exist, so that they get past the first look-up."""

import math
import random

from kbroker_protocol.codec.layout import Kind, layout_of
from kbroker_protocol.framing import encode_request
from tests.support.batches import batch_of

# Each byte of it is replaced, on the wire, by one that is not UTF-8.
NOT_TEXT = "\x7f"
ODD_STRINGS = ["", "..", "a/b", "\0", "é✓", "%s{}", "(", "-1", "9" * 5000, "x" * 32767, "\n" * 32767, NOT_TEXT * 20000]
TOPICS = ["orders", "orders", "other", "__consumer_offsets", "__transaction_state"]
USUAL_STRINGS = {
    "name": [*TOPICS, "retention.ms", "cleanup.policy", "compression.type"],
    "topic": TOPICS,
    "resource_name": [*TOPICS, "1", ""],
    "value": ["1", "compact", "gzip"],
    "member_id": [""],
    "protocol_type": ["consumer"],
    "entity_type": ["user", "client-id", "ip"],
    "key": ["producer_byte_rate", "a"],
}
USUAL_NUMBERS = {"session_timeout_ms": [6000], "resource_type": [2, 4], "acks": [1, -1], "generation_id": [-1, 1]}
# A broker is right to keep a request waiting for as long as these say.
WAITS = {"max_wait_ms", "rebalance_timeout_ms"}


class Mutator:
    def __init__(self, seed, topic_id):
        self.random = random.Random(seed)
        self._topic_id = topic_id

    def frame(self, request_type, version):
        self._oddness = self.random.choice([0.03, 0.1, 0.4])
        request = self._value(layout_of(request_type, version), "")
        client_id = self._value_of(["fuzz", None], ODD_STRINGS)
        frame = encode_request(request, version, 1, client_id)
        frame = bytearray(frame.replace(NOT_TEXT.encode() * 100, b"\xff" * 100))
        if not WAITS & set(request.__struct_fields__) and self.random.random() < 0.1:
            frame[self.random.randrange(8, len(frame))] = self.random.choice([0, 1, 0x7F, 0x80, 0xFF])
        return frame

    def _value_of(self, usual, odd):
        return self.random.choice(odd if self.random.random() < self._oddness else usual)

    def _value(self, shape, name):
        if shape.nullable and self.random.random() < 0.3:
            return None
        match shape.kind:
            case Kind.STRUCT:
                fields = (field for field in shape.fields if field.present)
                return shape.struct(**{field.name: self._value(field.shape, field.name) for field in fields})
            case Kind.ARRAY:
                return [self._value(*shape.parts, name) for _ in range(self._value_of([1], [0, 2, 3]))]
            case Kind.STRING:
                return self._value_of(USUAL_STRINGS.get(name, ["orders", "other"]), ODD_STRINGS)
            case Kind.FIXED:
                return self._fixed(shape.format, name)
        batch = batch_of(b"a", b"b")
        return self._value_of([batch], [b"", batch[:-1], batch * 2, self.random.randbytes(70)])

    def _fixed(self, format, name):
        if format == "16s":
            return self._value_of([self._topic_id, bytes(16)], [self.random.randbytes(16)])
        if format == "d":
            return self._value_of([1.0, 1024.0], [-1.0, 0.5, 1e308, math.inf, math.nan])
        if format in "?H" or name in WAITS:
            return self.random.randrange(2)
        largest = 2 ** {"b": 7, "h": 15, "i": 31, "q": 63}[format] - 1
        return self._value_of(USUAL_NUMBERS.get(name, [0, 0, 1, -1]), [-2, -3, 2, 3, 100, largest, -largest - 1])
