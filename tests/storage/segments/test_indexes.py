import os
import struct

import pytest

from kbroker_storage.disk.filesystem import FileSystem
from kbroker_storage.disk.open_files import File, OpenFiles
from kbroker_storage.segments.indexes import OFFSET, POSITION, Index, StaleIndex


@pytest.fixture
def index(tmp_path):
    open_files = OpenFiles(FileSystem(durable=False), 4)
    file = File(open_files, f"{tmp_path}/0.index")
    file.create()
    yield Index(file, struct.Struct(">ii"))
    open_files.close_all()


@pytest.mark.parametrize("count", [0, 1, 128, 129, 1024, 1152, 4200])
def test_a_search_counts_the_entries_whether_they_are_on_disk_or_in_memory(index, count):
    for number in range(count):
        index.append(2 * number, 3 * number)
    for value in range(-1, 2 * count + 1):
        assert index.count_up_to(OFFSET, value) == min(value // 2 + 1, count)
    assert index.count_up_to(POSITION, 3 * count) == count


def test_a_search_notices_lost_entries(index):
    for number in range(256):
        index.append(number, number)
    os.truncate(index.file.path, 100)
    with pytest.raises(StaleIndex, match="has lost entries"):
        index.count_up_to(OFFSET, 200)
