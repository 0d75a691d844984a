import errno
from pathlib import Path

import pytest

from kbroker_storage.disk.filesystem import FileSystem
from tests.support.embedded import BrokerThread
from tests.support.transactions import WireProducer


class Disk(FileSystem):
    """Notes each write and sync of a segment by its partition. It fails those in `full` and `unsyncable`."""

    def __init__(self):
        super().__init__(durable=False)
        self.full = set()
        self.unsyncable = set()
        self.history = []
        self._paths = {}

    def open(self, path, **options):
        descriptor = super().open(path, **options)
        self._paths[descriptor] = Path(path)
        return descriptor

    def write(self, descriptor, position, data):
        if (path := self._paths.get(descriptor)) and path.suffix == ".log":
            if path.parent.name in self.full:
                raise OSError(errno.ENOSPC, "No space left on device")
            self.history.append(("write", path.parent.name))
        super().write(descriptor, position, data)

    def sync(self, path):
        if Path(path).suffix == ".log":
            if Path(path).parent.name in self.unsyncable:
                raise OSError(errno.EIO, "Input/output error")
            self.history.append(("sync", Path(path).parent.name))


@pytest.fixture
def broker(tmp_path, settings):
    with BrokerThread(tmp_path, {"connections.max.idle.ms": -1, **settings}, Disk()) as running:
        yield running


@pytest.fixture(params=[False, True], ids=["older-flow", "version-2"])
def producer(request, wire):
    """It has an open transaction over two partitions."""
    wire.create_topic("orders", 2)
    producer = WireProducer(wire, "billing", version_2=request.param).start()
    producer.write("orders", b"a", 0)
    producer.write("orders", b"b", 1)
    return producer
