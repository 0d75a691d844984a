import contextlib
import importlib
import io
import random
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, strategies
from kio.index import UnknownEntity, load_request_schema, load_response_schema
from kio.serial import entity_reader, entity_writer

from kbroker_protocol import messages
from kbroker_protocol.codec import decode, encode, reader
from kbroker_protocol.errors import MalformedRequest
from kbroker_protocol.messages import ApiKey
from kbroker_protocol.messages.fetch import FetchRequest
from kbroker_protocol.messages.find_coordinator import FindCoordinatorResponse
from kbroker_protocol.messages.heartbeat import HeartbeatRequest
from kbroker_protocol.messages.join_group import JoinGroupResponse
from kbroker_protocol.messages.metadata import MetadataRequest
from kbroker_protocol.schema import Request
from tests.support.messages import filled, random_message
from tests.support.strategies import byte_strings, numbers

SAMPLES_PER_VERSION = 6


def request_type_of(api_key):
    module = importlib.import_module(f"{messages.__name__}.{api_key.name.lower()}")
    return next(each for each in vars(module).values() if getattr(each, "API_KEY", None) == api_key)


def assert_same_content(ours, theirs):
    """kio has the same field names, and richer types for some numbers."""
    if isinstance(ours, msgspec.Struct):
        for name in theirs.__dataclass_fields__:
            spellings = name + "_legacy", name, name + "_ms", name[:-1]  # Kafka 4.4 has renamed one field
            if our_name := next((each for each in spellings if hasattr(ours, each)), None):
                assert_same_content(getattr(ours, our_name), getattr(theirs, name))
    elif isinstance(ours, list):
        for our_element, their_element in zip(ours, theirs, strict=True):
            assert_same_content(our_element, their_element)
    elif hasattr(theirs, "total_seconds"):
        assert ours == round(theirs.total_seconds() * 1000)
    elif hasattr(theirs, "timestamp"):
        assert ours == round(theirs.timestamp() * 1000)
    else:
        assert ours == getattr(theirs, "bytes", theirs)


@pytest.mark.parametrize("api_key", ApiKey, ids=lambda api_key: api_key.name)
def test_the_codec_agrees_with_kio_in_every_version_that_both_know(api_key):
    request_type, chance, compared = request_type_of(api_key), random.Random(api_key), 0
    assert issubclass(request_type, Request)
    for our_type, load_schema in (request_type, load_request_schema), (request_type.RESPONSE, load_response_schema):
        for version in our_type.VERSIONS:
            samples = [random_message(our_type, version, chance) for _ in range(SAMPLES_PER_VERSION)]
            assert [decode(our_type, encode(sample, version), version) for sample in samples] == samples
            with contextlib.suppress(UnknownEntity):
                their_type = load_schema(api_key, version)
                for sample in samples:
                    theirs, _ = entity_reader(their_type)(encode(sample, version), 0)
                    assert_same_content(sample, theirs)
                    their_bytes = io.BytesIO()
                    entity_writer(their_type)(their_bytes, theirs)
                    assert their_bytes.getvalue() == encode(sample, version)
                compared += 1
    assert compared


def test_unknown_tagged_fields_are_skipped():
    two_unknown_tags = b"\x02" + b"\x07\x03abc" + b"\x09\x00"
    for request, version in (HeartbeatRequest("group"), 4), (FetchRequest(), 12):
        assert decode(type(request), encode(request, version)[:-1] + two_unknown_tags, version) == request


def test_null_is_written_as_empty_in_a_version_that_has_no_null():
    response = JoinGroupResponse(protocol_name=None)
    assert [decode(JoinGroupResponse, encode(response, v), v).protocol_name for v in (6, 7)] == ["", None]


def test_null_is_malformed_where_it_is_not_allowed():
    with pytest.raises(MalformedRequest, match="group_id is null"):
        decode(HeartbeatRequest, b"\xff\xff" + bytes(6), 0)


@pytest.mark.parametrize("version", [0, 4])
def test_a_string_that_could_not_be_written_again_is_malformed(version):
    data = encode(HeartbeatRequest("x" * 32767), version)
    assert len(decode(HeartbeatRequest, data, version).group_id) == 32767
    with pytest.raises(MalformedRequest, match="more than 32767 bytes"):
        decode(HeartbeatRequest, data.replace(b"x", b"\xff", 1), version)


@pytest.mark.parametrize("version", [1, 3])
def test_an_error_message_is_cut_to_fit_between_two_characters(version):
    data = encode(FindCoordinatorResponse(error_message="é" * 20_000), version)
    assert decode(FindCoordinatorResponse, data, version).error_message == "é" * 16_383


@pytest.mark.parametrize("version", [4, 17])
def test_every_truncation_is_malformed(version):
    data = encode(filled(FetchRequest), version)
    for size in range(len(data)):
        with pytest.raises(MalformedRequest):
            decode(FetchRequest, data[:size], version)


def test_a_count_of_two_billion_is_refused_before_anything_is_read():
    with pytest.raises(MalformedRequest, match="2147483647 elements"):
        reader(MetadataRequest, 1)(memoryview(b"\x7f\xff\xff\xff"), 0, 1000)


@given(strategies.sampled_from([4, 12, 17]), numbers(0, 80), byte_strings(min_size=1, max_size=6))
def test_damaged_bytes_are_read_or_called_malformed(version, position, damage):
    data = bytearray(encode(filled(FetchRequest), version))
    data[position : position + len(damage)] = damage
    with contextlib.suppress(MalformedRequest):
        assert isinstance(decode(FetchRequest, data, version), FetchRequest)


@pytest.mark.full
def test_the_declarations_are_what_the_generator_writes(tmp_path):
    def sources(folder):
        return {path.name: path.read_text() for path in folder.glob("*.py")}

    subprocess.run([sys.executable, Path(__file__).parents[2] / "scripts/generate-messages", tmp_path], check=True)
    assert sources(tmp_path) == sources(Path(messages.__file__).parent)
