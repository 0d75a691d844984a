import gzip
import random

import lz4.frame
import pytest
import snappy
import zstandard
from kafka import codec

from kbroker_protocol.compression import Compression, DecompressionError, compress, decompress
from kbroker_protocol.errors import ErrorCode, KafkaError

CODECS = [Compression.GZIP, Compression.SNAPPY, Compression.LZ4, Compression.ZSTD]
DATA = random.Random(1).randbytes(1000) * 600


@pytest.mark.parametrize(
    ("compression", "decode"),
    list(zip(CODECS, [codec.gzip_decode, codec.snappy_decode, codec.lz4_decode, codec.zstd_decode], strict=True)),
)
def test_we_and_a_client_can_read_what_we_compress(compression, decode):
    packed = compress(compression, DATA)
    assert decode(packed) == DATA
    assert decompress(compression, memoryview(packed), len(DATA)) == DATA


@pytest.mark.parametrize(
    ("compression", "encode"),
    [
        (Compression.GZIP, gzip.compress),
        (Compression.SNAPPY, codec.snappy_encode),
        (Compression.SNAPPY, snappy.compress),
        (Compression.LZ4, codec.lz4_encode),
        (Compression.ZSTD, zstandard.ZstdCompressor(write_content_size=False).compress),
    ],
)
def test_every_framing_that_clients_send_is_read(compression, encode):
    assert decompress(compression, encode(DATA), len(DATA)) == DATA


@pytest.mark.parametrize("compression", [Compression.GZIP, Compression.ZSTD])
def test_data_may_come_in_several_frames(compression):
    assert decompress(compression, compress(compression, DATA) + compress(compression, b"+"), 10**6) == DATA + b"+"


@pytest.mark.parametrize("compression", CODECS)
def test_output_past_the_cap_is_refused(compression):
    with pytest.raises(KafkaError) as refusal:
        decompress(compression, compress(compression, DATA), len(DATA) - 1)
    assert refusal.value.code is ErrorCode.MESSAGE_TOO_LARGE


def test_a_snappy_block_that_claims_gigabytes_is_refused_unread():
    with pytest.raises(KafkaError, match="which is 1000;"):
        decompress(Compression.SNAPPY, b"\xff\xff\xff\xff\x0fdata", 1000)


@pytest.mark.parametrize("compression", CODECS)
def test_garbage_and_cut_data_are_refused(compression):
    for data in (b"\x08arbage!" * 5, compress(compression, DATA)[:-6]):
        with pytest.raises(DecompressionError):
            decompress(compression, data, len(DATA))


def test_linked_lz4_blocks_are_refused_because_java_cannot_read_them():
    with pytest.raises(DecompressionError, match="independent"):
        decompress(Compression.LZ4, lz4.frame.compress(DATA, block_linked=True), len(DATA))
