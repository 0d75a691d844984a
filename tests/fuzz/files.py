"""The target for a data folder: segments, indexes, snapshots, progress, the clean stop and the folder's own files."""

import re
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path
from zipfile import ZipFile

from kbroker.server import StartupError
from kbroker_protocol.batch import crc32c_function, split_batches
from kbroker_protocol.messages.describe_producers import DescribeProducersRequest, TopicRequest
from kbroker_protocol.messages.list_offsets import ListOffsetsPartition, ListOffsetsRequest, ListOffsetsTopic
from kbroker_protocol.records import read_records
from kbroker_storage.folders.data_folder import FORMAT_VERSION
from tests.fuzz.in_process import InProcessBroker
from tests.storage.golden_folder import IDEMPOTENT, MADE_AT_MS, archive_path, one_record
from tests.support.wire import fetch_request, produce_request

_SNAPSHOT_HEAD_BYTES = 6
_PARTITIONS = [("orders", 0), ("orders", 1), ("prices", 0), ("payments", 0)]


@cache
def _golden_files():
    with ZipFile(archive_path(FORMAT_VERSION)) as archive:
        # Kafka's checkpoint files are written for others, and never read.
        names = [name for name in archive.namelist() if not name.endswith(("/", "-checkpoint", ".gitignore"))]
        return [(name, archive.read(name)) for name in names]


def unpack_golden_folder(parent):
    for name, content in _golden_files():
        (parent / name).parent.mkdir(parents=True, exist_ok=True)
        (parent / name).write_bytes(content)
    return parent / "data"


class Files:
    """The first byte picks a file, the second whether the last stop was clean, and the rest becomes the file.

    The broker either refuses the folder with a message, or serves it with no bug.
    """

    def seeds(self):
        for number, (name, content) in enumerate(_golden_files()):
            if name.endswith(".index"):  # these segments are too small to have an entry
                content = (1).to_bytes(4) + (79).to_bytes(4)
            yield from (bytes([number, crashed]) + content for crashed in (0, 1))
        yield from self.odd_json()

    def odd_json(self):
        """What changes to single bytes would hardly find."""
        for number, (name, content) in enumerate(_golden_files()):
            if name.endswith(("orders-0/kbroker.progress", ".clean-stop")):
                for odd in (b"-1", b"9" * 18, b"9" * 25):
                    yield bytes([number, 0]) + re.sub(
                        rb'("orders-0":\[|"log_start_offset":)\d+', rb"\g<1>" + odd, content
                    )
                yield bytes([number, 0]) + b'{"nested":' + b"[" * 3000

    def check(self, data):
        if len(data) < 2:
            return
        name, content = _golden_files()[data[0] % len(_golden_files())][0], data[2:]
        if name.endswith(".snapshot"):
            body = content[_SNAPSHOT_HEAD_BYTES:]
            content = content[:2] + crc32c_function()(body).to_bytes(4) + body
        with tempfile.TemporaryDirectory() as folder:
            data_dir = unpack_golden_folder(Path(folder))
            if data[1] & 1:
                (data_dir / "kbroker.clean-stop").unlink()
            Path(folder, name).write_bytes(content)
            with suppress(StartupError), InProcessBroker(data_dir) as broker:
                for topic, index in _PARTITIONS:
                    if broker.server.cluster.topics.find(topic):
                        _use(broker, topic, index)
                broker.run(broker.server.cluster.housekeeping.run_all())


def _use(broker, topic, index):
    for offset in range(6):
        [answer] = broker.call(fetch_request(topic, offset, index, 100, isolation_level=offset % 2), 12).responses
        for _, batch in split_batches(answer.partitions[0].records):
            list(read_records(batch))
    for timestamp_ms in (-3, -2, -1, MADE_AT_MS + 1):
        wanted = ListOffsetsTopic(topic, [ListOffsetsPartition(index, timestamp=timestamp_ms)])
        broker.call(ListOffsetsRequest(replica_id=-1, topics=[wanted]), 7)
    broker.call(DescribeProducersRequest([TopicRequest(topic, [index])]), 0)
    for batch in (one_record(b"once", **IDEMPOTENT), one_record(bytes(60))):
        broker.call(produce_request(topic, batch, index), 11)
