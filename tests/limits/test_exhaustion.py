"""A broker whose disk is really full, or that really has no descriptor left, refuses work and later resumes it."""

import contextlib
import errno
import os
import re
import resource
import socket
import subprocess
import urllib.request
from pathlib import Path

import pytest

from kbroker_protocol.compression import Compression
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.create_topics import CreatableTopic, CreateTopicsRequest
from kbroker_protocol.messages.delete_records import DeleteRecordsPartition, DeleteRecordsRequest, DeleteRecordsTopic
from kbroker_protocol.messages.delete_topics import DeleteTopicsRequest
from kbroker_protocol.messages.metadata import MetadataRequest
from kbroker_protocol.messages.offset_commit import (
    OffsetCommitRequest,
    OffsetCommitRequestPartition,
    OffsetCommitRequestTopic,
)
from tests.support.batches import batch_of, values_in
from tests.support.processes import BrokerProcess, answers
from tests.support.transactions import WireProducer, contents
from tests.support.waiting import PATIENCE_S, wait_until
from tests.support.wire import Wire

pytestmark = pytest.mark.full  # they need Linux, and user namespaces

DISK_BYTES = 2 * 2**20
PAGE = bytes(4096)
SETTINGS = {"log.retention.check.interval.ms": 100, "log.retention.ms": -1}


class SmallDisk:
    """A tmpfs that only its own processes see, and that goes with them."""

    def __init__(self, holder, folder):
        self.folder = folder
        self.enter = ["nsenter", "--target", str(holder.pid), "--user", "--mount", "--preserve-credentials", "--wd=."]
        self._filler = Path(f"/proc/{holder.pid}/root{folder}/filler")

    def fill(self):
        with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
            self._filler.write_bytes(bytes(DISK_BYTES + 1))

    def free(self):
        self._filler.unlink()


class BrokerOnDisk(BrokerProcess):
    def __init__(self, disk):
        super().__init__(disk.folder / "data", SETTINGS)
        self._enter = disk.enter

    def _spawn(self, command, environment=None):
        super()._spawn([*self._enter, *command], environment)


@pytest.fixture
def disk(tmp_path):
    script = f'mount -t tmpfs -o size={DISK_BYTES} none "$0" && echo mounted && exec cat'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"mounted\n"
        yield SmallDisk(holder, tmp_path)


@contextlib.contextmanager
def no_descriptors(broker):
    pid = broker.process.pid
    limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    yield
    resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)


def creation_code(wire, name):
    return wire.call(CreateTopicsRequest([CreatableTopic(name, 2, -1)])).topics[0].error_code


def commit_code(wire):
    partition = OffsetCommitRequestPartition(0, 1, committed_metadata="x" * 4096)
    request = OffsetCommitRequest("billing", topics=[OffsetCommitRequestTopic("orders", partitions=[partition])])
    return wire.call(request, 8).topics[0].partitions[0].error_code


def produce_until_full(wire, topic):
    """Returns how many records were acknowledged."""
    for count in range(DISK_BYTES // len(PAGE)):
        if code := wire.produce(topic, batch_of(PAGE)).error_code:
            assert code == ErrorCode.KAFKA_STORAGE_ERROR
            return count
    pytest.fail("the disk never filled")


def test_a_full_disk_refuses_writes_serves_reads_and_takes_writes_again(disk):
    with BrokerOnDisk(disk) as broker:
        with Wire(broker.address) as wire:
            wire.create_topic("orders")
            wire.create_topic("payments")
            wire.produce("orders", batch_of(b"before"))
            assert commit_code(wire) == ErrorCode.NONE
            producer = WireProducer(wire).start()
            producer.write("payments", b"pending")
            disk.fill()
            assert wire.produce("orders", batch_of(PAGE)).error_code == ErrorCode.KAFKA_STORAGE_ERROR
            assert creation_code(wire, "later") == ErrorCode.KAFKA_STORAGE_ERROR
            assert commit_code(wire) == ErrorCode.NOT_COORDINATOR
            assert values_in(wire.fetch("orders")) == [b"before"]
            assert os.strerror(errno.ENOSPC) in broker.log
            disk.free()
            assert wire.produce("orders", batch_of(b"after")).base_offset == 1
            assert creation_code(wire, "later") == commit_code(wire) == producer.commit() == ErrorCode.NONE
        broker.kill()
        with Wire(broker.start().address) as wire:
            assert values_in(wire.fetch("orders")) == [b"before", b"after"]
            assert contents(wire, "payments") == [b"pending", "commit"]


@pytest.mark.parametrize("end", ["kill", "stop"])
def test_a_broker_starts_on_the_disk_that_it_filled_and_room_can_be_made_through_it(disk, end):
    with BrokerOnDisk(disk) as broker:
        with Wire(broker.address) as wire:
            wire.create_topic("orders", configs={"internal.segment.bytes": 300_000})
            count = produce_until_full(wire, "orders")
        assert getattr(broker, end)() in (0, None)
        with Wire(broker.start().address) as wire:
            assert wire.fetch("orders", count - 1).high_watermark == count
            wire.call(DeleteRecordsRequest([DeleteRecordsTopic("orders", [DeleteRecordsPartition(0, count // 2)])]))
            wait_until(lambda: not wire.produce("orders", batch_of(PAGE)).error_code, "room")
            assert wire.list_offset("orders", -1).offset == count + 1


def test_a_topic_that_filled_the_disk_can_be_deleted(disk):
    with BrokerOnDisk(disk) as broker, Wire(broker.address) as wire:
        wire.create_topic("orders")
        produce_until_full(wire, "orders")
        assert not wire.call(DeleteTopicsRequest(topic_names=["orders"]), 5).responses[0].error_code
        wait_until(lambda: creation_code(wire, "later") == ErrorCode.NONE, "room")


def test_with_no_descriptor_left_open_connections_are_answered_and_all_resumes_later(tmp_path):
    with BrokerProcess(tmp_path, SETTINGS, arguments=["--topic", "orders"]) as broker, Wire(broker.address) as wire:
        console = re.search(r"http://localhost:(\d+)", broker.log)
        # Each API is used once beforehand, as loading its code takes a descriptor.
        assert wire.call(MetadataRequest(None)).topics
        assert wire.produce("absent", batch_of(b"lost")).error_code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
        assert creation_code(wire, "orders") == ErrorCode.TOPIC_ALREADY_EXISTS
        assert wire.call(OffsetCommitRequest("billing"), 8).topics == []
        with contextlib.ExitStack() as waiting, no_descriptors(broker):
            for port in (broker.port, int(console[1])):
                waiting.enter_context(socket.create_connection(("127.0.0.1", port)))
            assert wire.call(MetadataRequest(None)).topics
            # The codec has yet to be imported, which takes a descriptor too.
            refusal = wire.produce("orders", batch_of(b"lost", compression=Compression.ZSTD))
            assert refusal.error_code == creation_code(wire, "later") == ErrorCode.KAFKA_STORAGE_ERROR
            assert commit_code(wire) == ErrorCode.NOT_COORDINATOR
            assert os.strerror(errno.EMFILE) in broker.log
        wait_until(lambda: answers(broker.port), "a new client to be let in")
        assert wire.produce("orders", batch_of(b"kept", compression=Compression.ZSTD)).base_offset == 0
        assert creation_code(wire, "later") == commit_code(wire) == ErrorCode.NONE
        assert values_in(wire.fetch("orders")) == [b"kept"]
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(console[0], timeout=PATIENCE_S) as page:
            assert page.status == 200
        assert broker.stop() == 0


def test_with_a_limit_below_the_reserve_the_first_use_of_an_api_costs_only_its_connection(tmp_path):
    with BrokerProcess(tmp_path, arguments=["--topic", "orders"]) as broker:
        with Wire(broker.address) as wire, no_descriptors(broker), pytest.raises(ConnectionError):
            wire.call(MetadataRequest(None))
        assert os.strerror(errno.EMFILE) in broker.log
        with Wire(broker.address) as wire:
            assert wire.call(MetadataRequest(None)).topics
