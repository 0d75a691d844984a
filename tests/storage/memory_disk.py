"""A file system in memory that can lose power, or lose its process, at any operation.

It promises no more than POSIX does. Syncing a file saves its bytes and not its name; syncing a folder saves its names.
Of the changes that were not saved, a power loss keeps any selection, and may keep only the start of a write.
"""

import errno
import os
from functools import partial
from itertools import count

from kbroker_storage.disk.filesystem import FileSystem, Found


class Stopped(BaseException):
    """The process is gone. No handler of errors may catch this."""


class _Node:
    """A file, whose content is a bytearray, or a folder, whose content is a dictionary of nodes."""

    def __init__(self, content):
        self.content = content
        self.saved = content.copy()
        self.unsaved = []

    def change(self, edit):
        edit(self.content)
        self.unsaved.append(edit)

    def save(self):
        self.saved = self.content.copy()
        self.unsaved = []

    def lose_power(self, random, odds):
        self.content = self.saved
        for edit in self.unsaved:
            if random.random() < odds:
                is_torn = edit.func is _write and random.random() < 0.2
                edit(self.content, **({"limit": random.randrange(len(edit.args[1]) + 1)} if is_torn else {}))
        self.save()
        if isinstance(self.content, dict):
            for name in sorted(self.content):
                self.content[name].lose_power(random, odds)


def _write(position, data, content, limit=None):
    data = data[:limit]
    content += bytes(max(0, position - len(content)))
    content[position : position + len(data)] = data


def _resize(size_bytes, content):
    content[:] = content[:size_bytes].ljust(size_bytes, b"\0")


def _relink(old_name, new_name, node, content):
    """Creation has no old name, and removal no new one."""
    if content.get(old_name) is node:
        del content[old_name]
    if new_name is not None:
        content[new_name] = node


def _error(number, path):
    return OSError(number, os.strerror(number), path)


class MemoryDisk(FileSystem):
    """Nothing can be renamed from one folder to another, as if each were a file system of its own."""

    def __init__(self):
        super().__init__()
        self.operations_left = None
        """How many more changes and syncs succeed before the process stops."""
        self.counts_only_syncs = False
        """Just before a sync is where there is most to lose."""
        self._root = _Node({})
        self._open = {}
        self._descriptors = count(1000)

    def restart_process(self):
        self._open.clear()
        self.operations_left = None

    def lose_power(self, random):
        self._root.lose_power(random, odds=random.choice([0, 0.2, 0.5, 0.8, 0.95]))
        self.restart_process()

    def open(self, path, *, create=False):
        if create:
            folder, name = self._place(path)
            if name in folder.content:
                self._change(folder.content[name], _resize, 0)
            else:
                self._change(folder, _relink, None, name, _Node(bytearray()))
        descriptor = next(self._descriptors)
        self._open[descriptor] = self._find(path)
        return descriptor

    def lock(self, path):
        return self.open(path)

    def close(self, descriptor):
        del self._open[descriptor]

    def read(self, descriptor, position, size_bytes):
        return bytes(self._open[descriptor].content[position : position + size_bytes])

    def write(self, descriptor, position, data):
        data = bytes(data)
        if self.operations_left == 0 and not self.counts_only_syncs:
            self._open[descriptor].change(partial(_write, position, data[: len(data) // 2]))
        self._change(self._open[descriptor], _write, position, data)

    def truncate(self, descriptor, size_bytes):
        self._change(self._open[descriptor], _resize, size_bytes)

    def sync(self, path):
        self._count_operation(is_sync=True)
        self._find(path).save()

    def size(self, path):
        return len(self._find(path).content)

    def claim(self, folder, segment_paths):
        """Nobody but the broker changes this disk."""

    def inspect(self, path):
        return Found(self.size(path), 0)

    def modified_ms(self, path):
        self._find(path)
        return 0

    def read_file(self, path):
        try:
            return bytes(self._find(path).content)
        except FileNotFoundError:
            return None

    def rename(self, path, new_path):
        (folder, name), (new_folder, new_name) = self._place(path), self._place(new_path)
        if folder is not new_folder:
            raise _error(errno.EXDEV, path)
        if self.is_folder(new_path) and self.list_folder(new_path):
            raise _error(errno.ENOTEMPTY, new_path)
        self._change(folder, _relink, name, new_name, self._find(path))

    def remove(self, path):
        folder, name = self._place(path)
        if name in folder.content:
            self._change(folder, _relink, name, None, folder.content[name])

    def make_folder(self, path):
        folder, name = self._place(path)
        if name in folder.content:
            raise _error(errno.EEXIST, path)
        self._change(folder, _relink, None, name, _Node({}))

    def is_folder(self, path):
        try:
            return isinstance(self._find(path).content, dict)
        except FileNotFoundError:
            return False

    def list_folder(self, path):
        return list(self._find(path).content)

    def remove_folder(self, path):
        for name in self.list_folder(path):
            self.remove(f"{path}/{name}")
        self.remove(path)

    def _count_operation(self, is_sync=False):
        if self.operations_left is not None:
            self.operations_left -= is_sync or not self.counts_only_syncs
            if self.operations_left < 0:
                raise Stopped

    def _change(self, node, edit, *arguments):
        self._count_operation()
        node.change(partial(edit, *arguments))

    def _place(self, path):
        parent, name = os.path.split(path)
        return self._find(parent), name

    def _find(self, path):
        node = self._root
        for name in filter(None, path.split("/")):
            if name not in node.content:
                raise _error(errno.ENOENT, path)
            node = node.content[name]
        return node
