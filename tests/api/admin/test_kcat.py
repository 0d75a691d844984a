"""kcat, as Debian packages it, against kbroker."""

import json
import subprocess

import pytest

from tests.support.waiting import PATIENCE_S

pytestmark = pytest.mark.full


@pytest.fixture
def kcat(broker):
    def run(*arguments, typed=""):
        command = ["kcat", "-q", "-b", broker.address, *arguments]
        finished = subprocess.run(command, input=typed, capture_output=True, text=True, timeout=PATIENCE_S)
        assert finished.returncode == 0, finished.stderr
        return finished.stdout

    return run


def test_kcat_lists_the_broker_and_its_topics(kcat, broker, wire):
    wire.create_topic("orders", 2)
    listed = json.loads(kcat("-L", "-J"))
    assert listed["brokers"] == [{"id": 1, "name": broker.address}]
    assert [(topic["topic"], len(topic["partitions"])) for topic in listed["topics"]] == [("orders", 2)]


@pytest.mark.parametrize("codec", ["none", "gzip", "snappy", "lz4", "zstd"])
def test_kcat_reads_back_keys_headers_and_offsets(kcat, codec):
    value = "compressible " * 20
    kcat("-P", "-t", "orders", "-K:", "-H", "from=kcat", "-z", codec, typed=f"a:{value}\nb:{value}\n")
    assert kcat("-C", "-t", "orders", "-e", "-f", "%o %k %h %s\n") == f"0 a from=kcat {value}\n1 b from=kcat {value}\n"


def test_kcat_finds_offsets_and_resumes_in_a_group(kcat):
    as_member = ["-G", "billing", "-X", "auto.offset.reset=earliest", "-e", "orders"]
    kcat("-P", "-t", "orders", typed="one\ntwo\n")
    assert kcat(*as_member) == "one\ntwo\n"
    kcat("-P", "-t", "orders", typed="three\n")
    assert kcat(*as_member) == "three\n"
    assert kcat("-Q", "-t", "orders:0:-1") == "orders [0] offset 3\n"
    assert kcat("-C", "-t", "orders", "-o", "-2", "-e") == "two\nthree\n"
