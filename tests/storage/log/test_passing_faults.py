"""A file operation fails once, and the broker lives on."""

import errno
from itertools import count

import pytest

from kbroker_protocol.errors import KafkaError
from kbroker_protocol.records import Record, build_batch
from kbroker_storage.errors import LastingFault
from kbroker_storage.folders.log_manager import TopicPartition
from tests.storage.chores import compact
from tests.storage.disks import NOW_MS


def fail_once(filesystem, name, number, code):
    """Returns a list that is empty once the fault has struck."""
    real, calls, pending = getattr(filesystem, name), count(), [OSError(code, errno.errorcode[code])]

    def operation(*arguments, **options):
        if next(calls) == number and pending:
            raise pending.pop()
        return real(*arguments, **options)

    setattr(filesystem, name, operation)
    return pending


@pytest.mark.parametrize(
    ("name", "code"), [("write", errno.ENOSPC), ("open", errno.ENOSPC), ("sync", errno.EMFILE), ("rename", errno.EIO)]
)
def test_compacting_again_is_safe_unless_the_fault_is_called_lasting(new_disk, name, code):
    retry_count = 0
    for number in count():
        disk = new_disk(compact=True)
        for keys in ([b"a", b"b"], [b"a"]):
            records = [Record(key, b"%d" % disk.log.log_end_offset, timestamp_ms=NOW_MS) for key in keys]
            disk.log.append(build_batch(records), 0, NOW_MS)
            disk.log.roll(NOW_MS)
        pending = fail_once(disk.filesystem, name, number, code)
        try:
            compact(disk.log)
        except LastingFault:
            pass
        except OSError:
            retry_count += 1
            compact(disk.log)
            assert disk.values() == [b"0", b"2"]
        if pending:
            break
        disk.manager.abandon()
        disk.start()
        compact(disk.log)
        assert disk.values() == [b"0", b"2"]
        disk.manager.abandon()
    assert retry_count


def test_a_sync_that_could_not_begin_for_want_of_room_leaves_the_log_in_good_standing(new_disk):
    disk = new_disk()
    disk.fill(1)
    disk.filesystem.free_bytes = 0
    disk.log.roll(NOW_MS)
    sync = disk.log.begin_sync()
    with pytest.raises(OSError, match="No space"):
        sync.run()
    sync.finish(False)
    disk.filesystem.free_bytes = None
    disk.manager.close()
    disk.filesystem.read_bytes = 0
    disk.start()
    assert disk.filesystem.read_bytes == 0


def test_a_folder_that_a_failed_creation_left_behind_is_not_in_the_way(new_disk):
    disk, place = new_disk(), TopicPartition("prices", 0)
    for name in ("open", "remove_folder"):
        fail_once(disk.filesystem, name, 0, errno.EMFILE)
    with pytest.raises(KafkaError, match="KAFKA_STORAGE_ERROR"):
        disk.manager.create_log(place, disk.spec, NOW_MS)
    assert disk.manager.create_log(place, disk.spec, NOW_MS).log_end_offset == 0


def test_an_idle_descriptor_is_given_up_when_the_process_has_none_left(new_disk):
    disk = new_disk()
    values = disk.fill(1)
    disk.log.segments[0].close()
    disk.manager.create_log(TopicPartition("prices", 0), disk.spec, NOW_MS).segments[0].file.read(0, 1)
    pending = fail_once(disk.filesystem, "open", 0, errno.EMFILE)
    values += disk.fill(1)
    assert (pending, disk.values()) == ([], values)
