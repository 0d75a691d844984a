"""A disk that fails for the groups."""

import errno

from kbroker_storage.disk.filesystem import FileSystem


class Disk(FileSystem):
    """Runs out of room, or fails to sync, for one internal topic alone."""

    topic = "__consumer_offsets"
    is_full = False
    cannot_sync = False

    def __init__(self):
        super().__init__(durable=False)
        self._paths = {}

    def open(self, path, **options):
        descriptor = super().open(path, **options)
        self._paths[descriptor] = path
        return descriptor

    def write(self, descriptor, position, data):
        if self.is_full and self.topic in self._paths.get(descriptor, ""):
            raise OSError(errno.ENOSPC, "No space left on device")
        super().write(descriptor, position, data)

    def sync(self, path):
        if self.cannot_sync and self.topic in path:
            raise OSError(errno.EIO, "Input/output error")
