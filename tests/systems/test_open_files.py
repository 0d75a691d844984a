"""On every system, a file that is open can be removed, replaced or moved with its folder, and reads on."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from kbroker_storage.disk.filesystem import FileSystem

CONTENT = b"line\r\nbreaks\nand \x1a stay"


@pytest.fixture
def root(tmp_path):
    return tmp_path.as_posix()


@pytest.fixture
def filesystem(root):
    filesystem = FileSystem()
    lock = filesystem.lock(root)
    filesystem.make_folder(f"{root}/orders-0")
    filesystem.write_file(f"{root}/orders-0/0.log", CONTENT)
    yield filesystem
    filesystem.unlock(root, lock)
    assert not [name for name in os.listdir(root) if name.endswith(".deleted")]


@pytest.fixture
def read(filesystem, root):
    descriptor = filesystem.open(f"{root}/orders-0/0.log")
    yield lambda: filesystem.read(descriptor, 0, 100)
    filesystem.close(descriptor)


def test_bytes_are_stored_as_they_are(filesystem, tmp_path):
    assert (tmp_path / "orders-0/0.log").read_bytes() == CONTENT


def test_the_name_of_a_removed_file_is_free_at_once(filesystem, root, read):
    filesystem.remove(f"{root}/orders-0/0.log")
    assert (filesystem.list_folder(root), filesystem.list_folder(f"{root}/orders-0")) == (["orders-0"], [])
    filesystem.write_file(f"{root}/orders-0/0.log", b"new")
    assert read() == CONTENT


def test_a_replaced_file_keeps_its_old_bytes_for_its_reader(filesystem, root, read):
    filesystem.replace_file(f"{root}/orders-0/0.log", b"new")
    assert (read(), filesystem.read_file(f"{root}/orders-0/0.log")) == (CONTENT, b"new")


def test_a_replacement_that_fails_changes_nothing(filesystem, root, read):
    with pytest.raises(FileNotFoundError):
        filesystem.rename(f"{root}/orders-0/missing", f"{root}/orders-0/0.log")
    assert read() == filesystem.read_file(f"{root}/orders-0/0.log") == CONTENT


def test_a_folder_is_renamed_and_removed_under_a_reader(filesystem, root, read):
    filesystem.rename(f"{root}/orders-0", f"{root}/aside")
    assert read() == filesystem.read_file(f"{root}/aside/0.log") == CONTENT
    filesystem.remove_folder(f"{root}/aside")
    assert (read(), filesystem.list_folder(root)) == (CONTENT, [])


def test_a_folder_is_renamed_while_other_threads_read_and_sync_in_it(filesystem, root, read):
    is_done, names = threading.Event(), ["orders-0", "aside"]

    def use():
        while not is_done.is_set():
            assert read() == CONTENT
            for name in names:
                with suppress(FileNotFoundError):
                    filesystem.sync(f"{root}/{name}/0.log")

    with ThreadPoolExecutor() as threads:
        users = [threads.submit(use) for _ in range(2)]
        try:
            for turn in range(20):
                filesystem.rename(f"{root}/{names[turn % 2]}", f"{root}/{names[1 - turn % 2]}")
        finally:
            is_done.set()
    assert [user.exception() for user in users] == [None, None]


def test_a_folder_has_one_lock_and_the_lock_leaves_nothing_in_it(filesystem, root):
    with pytest.raises(BlockingIOError):
        FileSystem().lock(f"{root}/orders-0/..")
    assert os.listdir(root) == ["orders-0"]
