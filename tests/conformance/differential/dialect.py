"""Translation between one broker's messages and a neutral form, in which two brokers that agree are equal.

This is the whole list of what the comparison overlooks. Ids are not dropped but given aliases in order of appearance,
so a broker must still give the same id, or a new one, wherever the other does.
"""

import re
from collections import Counter

import msgspec

from kbroker_protocol.batch import split_batches
from kbroker_protocol.messages.fetch import FetchResponse
from kbroker_protocol.records import read_records
from kbroker_protocol.schema import ZERO_UUID
from tests.conformance.differential.batches import Batch

FIRST_PRODUCER_ALIAS = 10**12
MADE_UP_TOPIC_ID = b"no such topic id"
_MEMBER_ID = re.compile(r"(.*)-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_RANDOM_ID = re.compile(r"[\w-]{22}")
_IGNORED = {
    "host",
    "port",
    "cluster_id",
    "error_message",
    "acknowledge_error_message",
    "batch_index_error_message",
    "documentation",
    "status_detail",
    "session_id",  # Kafka draws it at random
}
_TIMES = {"timestamp", "log_append_time_ms", "last_timestamp", "transaction_start_time_ms"}
_NAMES_OF_LISTED = {"groups": "group_id", "transaction_states": "transactional_id"}


class StoredBatch(msgspec.Struct):
    base_offset: int
    last_offset: int
    leader_epoch: int
    attributes: int
    max_timestamp_ms: int | str
    producer_id: int
    producer_epoch: int
    base_sequence: int
    records: list


class Dialect:
    def __init__(self, prefix, started_ms):
        self._prefix = prefix
        self._started_ms = started_ms
        self._alias_of = {}
        self._id_of = {}
        self._counts = Counter()

    def spoken(self, value):
        """A neutral request, with this broker's ids."""
        if isinstance(value, list):
            return [self.spoken(element) for element in value]
        if isinstance(value, msgspec.Struct):
            translated = type(value)(*map(self.spoken, msgspec.structs.astuple(value)))
            return translated.build() if isinstance(translated, Batch) else translated
        return self._id_of.get(value, value)

    def neutral(self, struct):
        """Lists come sorted, because Kafka builds most of them from hash maps. Records keep their order."""
        if isinstance(struct, FetchResponse):
            struct = msgspec.structs.replace(struct, responses=_one_for_each_partition(struct.responses))
        return type(struct)(*(self._field(struct, name, getattr(struct, name)) for name in struct.__struct_fields__))

    def _field(self, struct, name, value):
        if name in _IGNORED or value is None:
            return None
        if name == "records":
            return [self._batch(header, batch) for header, batch in split_batches(value)]
        if isinstance(value, list):
            kept = [element for element in value if not self._is_foreign(name, element)]
            return sorted((self._field(struct, name, element) for element in kept), key=repr)
        if isinstance(value, msgspec.Struct):
            return self.neutral(value)
        if name in _TIMES:
            return self._time(value)
        if name == "producer_id":
            return self._producer(value)
        if name == "topic_id" and value not in (ZERO_UUID, MADE_UP_TOPIC_ID):
            return self._alias(value, getattr(struct, "name", None), "id {1} of {0}".format)
        if name in ("member_id", "leader") and (found := _MEMBER_ID.fullmatch(value)):
            return self._alias(value, found[1], "member {1} of {0}".format)
        if name in ("member_id", "leader") and _RANDOM_ID.fullmatch(value):
            return self._alias(value, _RANDOM_ID, lambda _, count: f"member {count}")
        return value

    def _is_foreign(self, name, element):
        """Whether a listed group or transaction is left from another sequence."""
        listed = getattr(element, _NAMES_OF_LISTED[name]) if name in _NAMES_OF_LISTED else ""
        return listed and not listed.startswith(self._prefix)

    def _batch(self, header, batch):
        return StoredBatch(
            header.base_offset,
            header.last_offset,
            header.leader_epoch,
            header.attributes,
            self._time(header.max_timestamp_ms),
            self._producer(header.producer_id),
            header.producer_epoch,
            header.base_sequence,
            [
                (one.offset, self._time(one.timestamp_ms), one.key, one.value, one.headers)
                for one in read_records(batch)
            ],
        )

    def _time(self, stamp_ms):
        """The sequences stamp their records earlier than they start, so a later time is from the broker's clock."""
        return "now" if stamp_ms >= self._started_ms else stamp_ms

    def _producer(self, producer_id):
        if producer_id < 0 or producer_id >= FIRST_PRODUCER_ALIAS:
            return producer_id
        return self._alias(producer_id, int, lambda _, count: FIRST_PRODUCER_ALIAS + count)

    def _alias(self, real, kind, make):
        if real not in self._alias_of:
            self._counts[kind] += 1
            self._alias_of[real] = make(kind, self._counts[kind])
            self._id_of[self._alias_of[real]] = real
        return self._alias_of[real]


def _one_for_each_partition(topics):
    """Kafka moves unknown partitions to the end of a fetch's reply, where it may name their topic a second time."""
    return [
        msgspec.structs.replace(topic, partitions=[_trimmed(data)]) for topic in topics for data in topic.partitions
    ]


def _trimmed(data):
    """Kafka also lists aborted transactions that begin after the records it sends, as far as its index cannot tell."""
    last_offsets = [header.last_offset for header, _ in split_batches(data.records or b"")]
    if not last_offsets:
        return msgspec.structs.replace(data, aborted_transactions=None)
    aborted = data.aborted_transactions and [
        one for one in data.aborted_transactions if one.first_offset <= last_offsets[-1]
    ]
    return msgspec.structs.replace(data, aborted_transactions=aborted)
