"""Sample data folders that hold every kind of state: where they are, and the broker that writes or opens one."""

import json
import time
from pathlib import Path
from zipfile import ZipFile

from kbroker_protocol.batch import split_batches
from kbroker_protocol.records import Record, build_batch, read_records
from tests.support.cluster import ClusterThread
from tests.support.embedded import BrokerThread, MovableClock

GOLDEN = Path(__file__).parents[1] / "storage" / "golden"
ENDINGS = ("stopped", "killed")
MADE_AT_MS = 1_750_000_000_000
HOUR_MS = 3_600_000
TOPIC, BROKER, GROUP = 2, 4, 32
NODE_ID = 7
PASSWORD = "carol-secret"
IDEMPOTENT = {"producer_id": 900, "producer_epoch": 3}
# The resource's type, name and pattern, then the principal, host, operation and permission, as on the wire.
ACLS = {
    (2, "event", 4, "User:carol", "*", 3, 3),
    (2, "events", 3, "User:carol", "192.0.2.1", 2, 2),
    (2, "*", 3, "User:admin", "*", 2, 3),
    (3, "billing", 3, "User:*", "*", 3, 3),
    (4, "kafka-cluster", 3, "User:admin", "*", 7, 3),
    (5, "till-", 4, "User:carol", "*", 4, 2),
}
QUOTAS = [
    ({"user": "carol", "client-id": "billing"}, {"producer_byte_rate": 1024, "consumer_byte_rate": 2048}),
    ({"user": None}, {"request_percentage": 12.5}),
    ({"ip": "192.0.2.1"}, {"connection_creation_rate": 10}),
]
_EARLIEST = -2
_SETTINGS = {
    "listeners": "PLAINTEXT://127.0.0.1:0,SASL_PLAINTEXT://127.0.0.1:0,SSL://127.0.0.1:0",
    "sasl.enabled.mechanisms": "SCRAM-SHA-256,SCRAM-SHA-512",
    "ssl.local.ca": True,
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users": "User:ANONYMOUS",
    "connections.max.idle.ms": -1,
}


class _PastClock(MovableClock):
    def __init__(self, behind_ms):
        self._behind_ms = behind_ms

    def wall_ms(self):
        return super().wall_ms() - self._behind_ms


def samples(ending="*"):
    """The archives of every format of a single broker's folder."""
    return sorted(GOLDEN.glob(f"format-*-{ending}.zip"))


def cluster_samples():
    found = sorted(GOLDEN.glob("cluster-format-*.zip"))
    assert found, "pytest would skip the tests of no samples"
    return found


def unpack(archive_path, folder):
    """Returns the ids that the broker chose when the sample was written."""
    with ZipFile(archive_path) as archive:
        archive.extractall(folder)
    return json.loads((folder / "ids.json").read_text())


def broker_on(folder, now_ms, settings=None, filesystem=None):
    """Its clock runs on from `now_ms`, so that what is in a sample does not expire as the years pass."""
    log_dirs = {"log.dirs": f"{folder / 'first'},{folder / 'second'}"}
    broker = BrokerThread(folder / "first", _SETTINGS | log_dirs | (settings or {}), filesystem)
    broker.clock = _PastClock(time.time_ns() // 1_000_000 - now_ms)
    return broker


def cluster_on(folder, now_ms, settings=None, filesystem=None):
    """As `broker_on`, with three brokers."""
    shared = {"log.dirs": f"{folder / 'first'},{folder / 'second'}", "connections.max.idle.ms": -1}
    cluster = ClusterThread(folder / "first", shared | (settings or {}), filesystem)
    cluster.clock = _PastClock(time.time_ns() // 1_000_000 - now_ms)
    return cluster


def one_record(value, key=b"key", late_ms=0, headers=(), **options):
    return build_batch([Record(key=key, value=value, headers=headers, timestamp_ms=MADE_AT_MS + late_ms)], **options)


def opened(archive_path, folder, settings=None):
    """A broker on the sample, a few minutes after it was written. `ids` is what `unpack` returns."""
    broker = broker_on(folder, MADE_AT_MS + 300_000, settings)
    broker.ids = unpack(archive_path, folder)
    return broker


def records(wire, topic):
    """Those of partition 0, as a `read_committed` consumer is given them."""
    offset, found = wire.list_offset(topic, _EARLIEST).offset, []
    while (answer := wire.fetch(topic, offset, isolation_level=1)).records:
        # No producer in a sample has two transactions in one partition.
        aborted = {transaction.producer_id for transaction in answer.aborted_transactions}
        for header, batch in split_batches(answer.records):
            if not header.is_control and header.producer_id not in aborted:
                found += [record for record in read_records(batch) if record.offset >= offset]
            offset = header.last_offset + 1
    assert not answer.error_code, answer
    return found


def values(wire, topic):
    return {record.offset: record.value for record in records(wire, topic)}
