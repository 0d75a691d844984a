from itertools import cycle

from hypothesis import given, strategies

from kbroker.network.receive_buffer import ReceiveBuffer

SIZES = strategies.sampled_from([0, 1, 100, 4091, 4092, 4093, 70_000, 262_144, 900_000, 2_500_000])


@given(strategies.lists(SIZES, max_size=6), strategies.lists(SIZES.map(lambda size: size + 1), max_size=4))
def test_frames_come_out_whole_however_the_bytes_arrive(frame_sizes, read_sizes):
    frames = [(bytes(range(n, 251)) * (size // 200 + 1))[:size] for n, size in enumerate(frame_sizes)]
    stream = memoryview(b"".join(len(frame).to_bytes(4) + frame for frame in frames))
    buffer, received, reads = ReceiveBuffer(10**7), [], cycle([*read_sizes, 50_000])
    while stream:
        space = buffer.free_space()
        size = min(len(space), len(stream), next(reads))
        assert size
        space[:size], stream = stream[:size], stream[size:]
        buffer.received(size)
        while (frame := buffer.next_frame()) is not None:
            received.append(bytes(frame))
    assert received == frames
    assert buffer.is_empty


def test_a_claimed_size_allocates_nothing():
    buffer = ReceiveBuffer(10**8)
    buffer.free_space()[:4] = (10**8).to_bytes(4)
    buffer.received(4)
    assert buffer.next_frame() is None
    assert len(buffer.free_space()) < 10_000
