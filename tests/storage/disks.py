"""A data folder with one partition in it, to stop, crash and start again; and a file system that misbehaves."""

import errno
import os
from pathlib import Path

from kbroker_protocol.batch import read_header, split_batches, write_header
from kbroker_protocol.records import Record, build_batch, read_records
from kbroker_storage.disk.filesystem import FileSystem
from kbroker_storage.folders.log_manager import LogManager, LogSpec, TopicPartition
from kbroker_storage.log_config import LogConfig

NOW_MS = 1_800_000_000_000
ORDERS = TopicPartition("orders", 0)
TOPIC_ID = bytes(range(16))


class WatchedFileSystem(FileSystem):
    """Notes reads and syncs, and fills up or fails to sync on demand."""

    def __init__(self):
        super().__init__(durable=False)
        self.free_bytes = None
        self.can_sync = True
        self.synced = []
        self.read_bytes = 0

    def write(self, descriptor, position, data):
        if self.free_bytes is not None and len(data) > self.free_bytes:
            super().write(descriptor, position, data[: self.free_bytes])
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        super().write(descriptor, position, data)

    def read(self, descriptor, position, size_bytes):
        data = super().read(descriptor, position, size_bytes)
        self.read_bytes += len(data)
        return data

    def sync(self, path):
        if not self.can_sync:
            raise OSError(errno.EIO, os.strerror(errno.EIO))
        os.stat(path)
        self.synced.append(Path(path))


class Disk:
    def __init__(self, root, **settings):
        self.root = root
        self.folder = root / str(ORDERS)
        self.filesystem = WatchedFileSystem()
        self.spec = LogSpec(TOPIC_ID, LogConfig(**settings))
        self._open()
        self.log = self.manager.create_log(ORDERS, self.spec, NOW_MS)

    def start(self, *, is_journal=False):
        self._open()
        self.manager.check_logs({ORDERS: self.spec.topic_id}, [ORDERS.topic] if is_journal else [])
        self.log = self.manager.open_logs({ORDERS: self.spec}, NOW_MS)[ORDERS]

    def append(self, *values, timestamp_ms=NOW_MS, now_ms=NOW_MS, **options):
        batch = build_batch([Record(value=value, timestamp_ms=timestamp_ms) for value in values], **options)
        return self.log.append(batch, 0, now_ms)

    def fill(self, count):
        """Appends batches of one record, each a millisecond later than the last. Returns their values."""
        values = [b"%0100d" % offset for offset in range(self.log.log_end_offset, self.log.log_end_offset + count)]
        for value in values:
            self.append(value, timestamp_ms=NOW_MS + int(value))
        return values

    def records_at(self, offset, max_bytes=10**6, *, at_least_one=True, end_offset=2**62):
        found = self.log.read(offset, max_bytes, at_least_one=at_least_one, end_offset=end_offset)
        return [record for _, batch in split_batches(bytes(found or b"")) for record in read_records(batch)]

    def values(self):
        return [record.value for _, batch in self.log.batches(0) for record in read_records(batch)]

    def sync(self):
        sync = self.log.begin_sync()
        sync.run()
        sync.finish(True)

    def files(self, suffix):
        return sorted(self.folder.glob(f"*{suffix}"))

    def _open(self):
        self.manager = LogManager([self.root], self.filesystem, max_open_files=4)
        self.manager.open_metadata_log(LogConfig(), NOW_MS)


class NodeDisk(Disk):
    """The same, on a cluster's node."""

    def follow(self, offset, epoch, *values, **options):
        """Appends a batch of a leader's, and returns it."""
        batch = build_batch([Record(b"key", value, timestamp_ms=NOW_MS + offset) for value in values], **options)
        header = read_header(batch)
        header.base_offset, header.leader_epoch = offset, epoch
        write_header(batch, header)
        self.log.append_replicated(header, memoryview(bytes(batch)), NOW_MS)
        return bytes(batch)

    def restart(self, how):
        """`how` is the manager's "close" or "abandon"."""
        getattr(self.manager, how)()
        self.start()

    def _open(self):
        self.manager = LogManager([self.root], self.filesystem, max_open_files=4, replicated=True, with_metadata=False)


def overwrite(path, position, data):
    with path.open("r+b") as file:
        file.seek(position)
        file.write(data)
