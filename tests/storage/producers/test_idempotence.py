import pytest

from kbroker_protocol.errors import KafkaError


def send(disk, sequence, epoch=0, count=1):
    return disk.append(*[bytes(100)] * count, producer_id=7, producer_epoch=epoch, base_sequence=sequence)


@pytest.mark.parametrize("stop", ["close", "abandon"])
@pytest.mark.parametrize("segment_bytes", [200, 600, 10**6])
@pytest.mark.parametrize("synced", [True, False])
def test_the_last_five_batches_are_known_after_any_stop(new_disk, stop, segment_bytes, synced):
    disk = new_disk(segment_bytes=segment_bytes)
    for sequence in range(8):
        send(disk, sequence)
    if synced:
        disk.sync()
    for _ in range(2):
        getattr(disk.manager, stop)()
        disk.start()
    retries = [send(disk, sequence) for sequence in range(3, 8)]
    assert [(retry.base_offset, retry.duplicate) for retry in retries] == [(offset, True) for offset in range(3, 8)]
    with pytest.raises(KafkaError, match="OUT_OF_ORDER"):
        send(disk, 2)
    assert send(disk, 8).base_offset == 8


@pytest.mark.parametrize(
    ("sequence", "epoch", "count", "code"),
    [
        (10, 1, 1, "OUT_OF_ORDER_SEQUENCE_NUMBER"),
        (7, 1, 1, "OUT_OF_ORDER_SEQUENCE_NUMBER"),
        (9, 2, 1, "OUT_OF_ORDER_SEQUENCE_NUMBER"),
        (7, 0, 2, "INVALID_PRODUCER_EPOCH"),
    ],
)
def test_a_batch_that_is_neither_next_nor_a_retry_is_refused(new_disk, sequence, epoch, count, code):
    disk = new_disk()
    send(disk, 7, epoch=1, count=2)
    with pytest.raises(KafkaError, match=code):
        send(disk, sequence, epoch, count)
    assert send(disk, 0, epoch=2).base_offset == 2


def test_sequences_wrap_round(new_disk):
    disk = new_disk()
    send(disk, 2**31 - 2, count=3)
    disk.manager.close()
    disk.start()
    assert send(disk, 2**31 - 2, count=3).duplicate
    assert send(disk, 1).base_offset == 3


@pytest.mark.parametrize("stop", ["close", "abandon"])
def test_damaged_snapshots_are_made_up_for_from_the_log(new_disk, stop):
    disk = new_disk(segment_bytes=400)
    for sequence in range(9):
        send(disk, sequence)
        disk.sync()
    getattr(disk.manager, stop)()
    assert len(disk.files(".snapshot")) == 2
    for path in disk.files(".snapshot"):
        path.write_bytes(path.read_bytes()[:-1] + b"x")
    disk.start()
    assert send(disk, 4).duplicate
