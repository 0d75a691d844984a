"""Every later version must open, whole, a data folder that an earlier one wrote.

Never change an archive in `golden/`, or what is expected of it. For a new format version, add one with
`python -m tests.storage.golden_folder`.
"""

from zipfile import ZipFile

import pytest

from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.init_producer_id import InitProducerIdRequest
from kbroker_protocol.messages.offset_fetch import OffsetFetchRequest
from kbroker_storage.folders.data_folder import FORMAT_VERSION
from tests.storage.golden_folder import IDEMPOTENT, MADE_AT_MS, archive_path, broker_at_that_time, one_record
from tests.support import admin_requests as admin
from tests.support.batches import records_in
from tests.support.transactions import LATEST, READ_COMMITTED, WireProducer

EARLIEST = -2


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def data_dir(request, tmp_path):
    with ZipFile(archive_path(request.param)) as archive:
        archive.extractall(tmp_path)
    return tmp_path / "data"


def consume(wire, topic, partition=0):
    """Each record's offset and value, markers included, and the first offset of each aborted transaction."""
    offset, records, aborted = wire.list_offset(topic, EARLIEST, partition).offset, [], set()
    while (answer := wire.fetch(topic, offset, partition, isolation_level=READ_COMMITTED)).records:
        records += [(record.offset, record.value) for record in records_in(answer) if record.offset >= offset]
        aborted |= {transaction.first_offset for transaction in answer.aborted_transactions}
        assert records[-1][0] >= offset
        offset = records[-1][0] + 1
    assert answer.error_code == ErrorCode.NONE
    return records, sorted(aborted)


def setting(wire, resource_type, name, key):
    return wire.call(admin.describe(resource_type, name, key)).results[0].configs[0].value


@pytest.mark.parametrize("lost", [[], ["*.clean-stop"], ["*.clean-stop", "*.snapshot", "*index"]], ids=str)
def test_a_folder_of_any_earlier_version_opens_whole(data_dir, lost, caplog):
    for pattern in lost:
        for path in list(data_dir.rglob(pattern)):
            path.unlink()
    with broker_at_that_time(data_dir) as broker:
        wire = broker.connect()
        names = {topic.name for topic in broker.server.cluster.topics if not topic.is_internal}
        assert names == {"orders", "prices", "payments"}
        assert setting(wire, admin.TOPIC, "prices", "cleanup.policy") == "compact"
        assert setting(wire, admin.BROKER, "", "log.retention.bytes") == "123456789"
        [quota] = wire.call(admin.find_quotas()).entries
        assert (quota.entity[0].entity_name, quota.values[0].value) == ("billing", 1024)

        codecs = [b"none", b"gzip", b"snappy", b"lz4", b"zstd"]
        assert consume(wire, "orders") == (list(enumerate(codecs))[1:], [])
        assert wire.list_offset("orders", MADE_AT_MS + 3).offset == 3
        assert wire.produce("orders", one_record(b"once", **IDEMPOTENT), 1).base_offset == 0
        assert consume(wire, "orders", 1) == ([(0, b"once")], [])
        assert consume(wire, "prices") == ([(1, b"new"), (3, None), (4, b"last")], [])

        records, aborted = consume(wire, "payments")
        assert (records[::2], aborted) == ([(0, b"committed"), (2, b"aborted")], [2])
        assert wire.list_offset("payments", LATEST).offset == 5
        unfinished = WireProducer(wire, "till").describe()
        assert (unfinished.transaction_state, unfinished.topics[0].topic) == ("Ongoing", "payments")
        assert wire.call(InitProducerIdRequest(None)).producer_id > unfinished.producer_id

        [committed] = wire.call(OffsetFetchRequest("billing", None), 7).topics[0].partitions
        assert (committed.committed_offset, committed.metadata) == (3, "note")
    assert len(lost) > 1 or not caplog.records
