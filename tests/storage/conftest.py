import pytest

from tests.storage.disks import Disk


@pytest.fixture
def new_disk(tmp_path):
    disks = []

    def make(**settings):
        disks.append(Disk(tmp_path / f"data{len(disks)}", **settings))
        return disks[-1]

    yield make
    for disk in disks:
        disk.manager.abandon()
