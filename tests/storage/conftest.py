from functools import partial

import pytest

from tests.storage.disks import Disk, NodeDisk


@pytest.fixture
def new_disk(tmp_path):
    disks = []

    def make(kind=Disk, **settings):
        disks.append(kind(tmp_path / f"data{len(disks)}", **settings))
        return disks[-1]

    yield make
    for disk in disks:
        disk.manager.abandon()


@pytest.fixture
def new_node(new_disk):
    return partial(new_disk, NodeDisk)
