"""Writes the archive of a small data folder that has every kind of file, in the current format version."""

import tempfile
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from kbroker_protocol.compression import Compression
from kbroker_protocol.messages.delete_records import DeleteRecordsPartition, DeleteRecordsRequest, DeleteRecordsTopic
from kbroker_protocol.messages.offset_commit import (
    OffsetCommitRequest,
    OffsetCommitRequestPartition,
    OffsetCommitRequestTopic,
)
from kbroker_protocol.records import Record, build_batch
from kbroker_storage.folders.data_folder import FORMAT_VERSION
from tests.support import admin_requests as admin
from tests.support.embedded import BrokerThread, MovableClock
from tests.support.transactions import WireProducer

MADE_AT_MS = 1_750_000_000_000
IDEMPOTENT = {"producer_id": 900, "producer_epoch": 0, "base_sequence": 0}
SMALL_SEGMENTS = {"internal.segment.bytes": 200}


class StoppedClock(MovableClock):
    """So that nothing in the folder ever expires."""

    def wall_ms(self):
        return MADE_AT_MS


def archive_path(format_version):
    return Path(__file__).parent / "golden" / f"format-{format_version}.zip"


def broker_at_that_time(data_dir):
    broker = BrokerThread(data_dir)
    broker.clock = StoppedClock()
    return broker


def one_record(value, key=b"key", late_ms=0, **options):
    return build_batch([Record(key, value, timestamp_ms=MADE_AT_MS + late_ms)], **options)


def write_orders(wire):
    wire.create_topic("orders", 2, SMALL_SEGMENTS)
    for codec in Compression:
        wire.produce("orders", one_record(codec.name.lower().encode(), late_ms=codec, compression=codec))
    wire.call(DeleteRecordsRequest([DeleteRecordsTopic("orders", [DeleteRecordsPartition(0, 1)])]))
    wire.produce("orders", one_record(b"once", **IDEMPOTENT), 1)
    commit = OffsetCommitRequestPartition(0, 3, committed_metadata="note")
    wire.call(OffsetCommitRequest("billing", topics=[OffsetCommitRequestTopic("orders", partitions=[commit])]), 8)


def write_prices(wire):
    wire.create_topic("prices", configs={"cleanup.policy": "compact", **SMALL_SEGMENTS})
    for key, value in [(b"a", b"old"), (b"a", b"new"), (b"b", b"old"), (b"b", None), (b"c", b"last")]:
        wire.produce("prices", one_record(value, key))


def write_payments(wire):
    wire.create_topic("payments", configs=SMALL_SEGMENTS)
    producer = WireProducer(wire, "till").start()
    sender = {"producer_id": producer.id, "producer_epoch": producer.epoch, "transactional": True}
    for sequence, value in enumerate([b"committed", b"aborted", b"open"]):
        producer.add("payments", 0)
        wire.produce("payments", one_record(value, base_sequence=sequence, **sender), transactional_id="till")
        if value != b"open":
            producer.end(value == b"committed")


def main():
    with tempfile.TemporaryDirectory() as folder:
        with broker_at_that_time(Path(folder, "data")) as broker:
            wire = broker.connect()
            for write in (write_orders, write_prices, write_payments):
                write(wire)
            wire.call(admin.replace(admin.BROKER, "", {"log.retention.bytes": "123456789"}))
            wire.call(admin.set_quotas({"client-id": "billing"}, {"producer_byte_rate": 1024}))
            wire.create_topic("deleted")
            topics = broker.server.cluster.topics
            broker.run(topics.delete, topics.get("deleted"))
            broker.run(broker.server.cluster.housekeeping.run_all)
        with ZipFile(archive_path(FORMAT_VERSION), "x", ZIP_DEFLATED) as archive:
            for path in sorted(broker.data_dir.rglob("*")):
                archive.write(path, path.relative_to(folder))


if __name__ == "__main__":
    main()
