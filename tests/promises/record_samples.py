"""Writes samples of a broker's folder and a cluster's, after a clean stop and after SIGKILL. It needs ZooKeeper."""

import asyncio
import errno
import json
import multiprocessing
import os
import re
import shutil
import signal
import tempfile
import threading
from itertools import product
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from kbroker.cli.serve.seed import apply_seed, read_seed
from kbroker_protocol.messages.list_transactions import ListTransactionsRequest
from kbroker_protocol.messages.metadata import MetadataRequest
from kbroker_storage.disk.filesystem import FileSystem
from kbroker_storage.folders.data_folder import FORMAT_VERSION, REPLICATED_FORMAT_VERSION
from tests.promises import cluster_sample
from tests.promises import sample_state as state
from tests.promises.samples import ENDINGS, GOLDEN, HOUR_MS, MADE_AT_MS, NODE_ID, broker_on, cluster_on, one_record
from tests.support.transactions import WireProducer
from tests.support.waiting import wait_until
from tests.zookeeper.conftest import ZooKeeper


class HaltingDisk(FileSystem):
    """Lets one kill catch several jobs half done: from a chosen step on, nothing changes a topic's files."""

    def __init__(self):
        super().__init__(durable=False)
        self.last_steps = {}
        self.halted = set()
        self._paths = {}

    def halt(self, topic, step):
        """`step` is a regular expression for an operation and its path."""
        self.last_steps[topic] = step

    def wait_for(self, *topics):
        wait_until(lambda: self.halted >= set(topics), lambda: f"{topics} to halt, and saw {self.halted}")

    def _allow(self, operation, path):
        for topic, step in list(self.last_steps.items()):
            if f"/{topic}-0" in path and (topic in self.halted or re.search(step, f"{operation} {path}")):
                self.halted.add(topic)
                if topic == "half-seeded":  # seeding would clear up after an error
                    threading.Event().wait()
                raise OSError(errno.EIO, "halted", path)

    def open(self, path, *, create=False):
        if create:
            self._allow("create", path)
        descriptor = super().open(path, create=create)
        self._paths[descriptor] = path
        return descriptor

    def write(self, descriptor, position, data):
        if "torn" in self.last_steps and "/torn-0/" in self._paths[descriptor] and "torn" not in self.halted:
            super().write(descriptor, position, data[: len(data) // 2])
        self._allow("write", self._paths[descriptor])
        super().write(descriptor, position, data)

    def truncate(self, descriptor, size_bytes):
        self._allow("truncate", self._paths[descriptor])
        super().truncate(descriptor, size_bytes)

    def sync(self, path):
        self._allow("sync", path)

    def rename(self, path, new_path):
        self._allow("rename", path)
        super().rename(path, new_path)

    def remove(self, path):
        self._allow("remove", path)
        super().remove(path)

    def remove_folder(self, path):
        self._allow("remove", path)
        super().remove_folder(path)


def leave_damage(folder):
    """The next start sets a bad batch aside as a `.cut` file, and a partition with no topic as a `-stray` folder."""
    with broker_on(folder, MADE_AT_MS, {"node.id": NODE_ID}) as broker:
        state.fill(broker.connect(), "damaged", b"sound", b"spoilt", **{"retention.ms": -1})
        broker.crash()
    [log] = folder.glob("*/damaged-0/*.log")
    shutil.copytree(log.parent, log.parent.with_name("unknown-0"), ignore=shutil.ignore_patterns("*.metadata"))
    log.write_bytes(log.read_bytes().replace(b"spoilt", b"SPOILT"))


def write_settled_state(broker, wire, folder):
    parts = broker.server.cluster
    WireProducer(wire, "till-expired").start()
    broker.run(parts.time_jumps.advance, 8 * 24 * HOUR_MS)
    worn_id = state.wear_out_a_producer(wire)
    state.fill(wire, "aged", b"six hours old", **{"retention.ms": 10 * HOUR_MS})
    broker.run(parts.time_jumps.advance, 6 * HOUR_MS)
    wire.produce("aged", one_record(b"new"))
    state.write_logs(wire)
    state.write_settings(wire)
    state.write_offsets(wire)
    state.fill(wire, "moved", b"carried")
    destination = state.move(wire, "moved", folder)
    wait_until(lambda: (destination / "moved-0").exists(), "the move")
    seed(broker, folder, "seeded").result()
    broker.run(parts.housekeeping.run_all)
    state.write_classic_groups(wire)
    state.write_consumer_groups(wire)
    state.write_transactions(wire)
    return {"worn_producer": worn_id, "moved_to": destination.name}


def seed(broker, folder, topic):
    path = folder.parent / "seed.toml"
    path.write_text(f'[[topics]]\nname = "{topic}"\nrecords = [{{ value = "sown", timestamp = {MADE_AT_MS} }}]')
    seeding = apply_seed(read_seed(path, broker.server.config), broker.server.cluster)
    return broker.run(lambda: asyncio.run_coroutine_threadsafe(seeding, asyncio.get_running_loop()))


def begin_work_that_the_kill_interrupts(broker, wire, folder, disk):
    for topic in ("torn", "half-deleted", "half-copied", "half-moved", "half-trimmed"):
        state.fill(wire, topic, b"kept")
    disk.halt("torn", "write")
    wire.produce("torn", one_record(b"never acknowledged"))
    disk.halt("half-deleted", "remove .*-delete")
    state.delete_topic(wire, "half-deleted")
    disk.halt("half-trimmed", r"rename .*progress\.tmp")
    state.delete_records(wire, "half-trimmed", 1)
    for topic, step in (("half-copied", "rename .*-0$"), ("half-moved", "rename .*-future$")):
        disk.halt(topic, step)
        state.move(wire, topic, folder)
        disk.wait_for(topic)
    for topic, step in (("half-cleaned", r"create .*\.swap"), ("half-swapped", r"rename .*\.cleaned")):
        wire.create_topic(topic, configs=state.COMPACTED)
        state.write_keys(wire, topic)
        disk.halt(topic, step)
    broker.run(broker.server.cluster.housekeeping.run_all)
    for topic in ("half-committed", "half-aborted"):
        wire.create_topic(topic)
        producer = state.begin(wire, topic, topic, b"decided")
        disk.halt(topic, "write")
        producer.end(topic == "half-committed")
    disk.halt("half-seeded", r"sync .*\.log")
    seed(broker, folder, "half-seeded")
    disk.wait_for(*disk.last_steps)


def write_folder(folder, ending, zookeeper_address):
    leave_damage(folder)
    disk = HaltingDisk()
    settings = {"zookeeper.connect": f"{zookeeper_address}/{ending}", "offsets.topic.num.partitions": 2}
    with broker_on(folder, MADE_AT_MS, settings, disk) as broker:
        wire = broker.connect()
        ids = write_settled_state(broker, wire, folder)
        worker = state.write_share_group(wire, broker.address)
        cluster, transactions = wire.call(MetadataRequest(None)), wire.call(ListTransactionsRequest())
        ids["cluster"] = cluster.cluster_id
        ids["topics"] = {topic.name: topic.topic_id.hex() for topic in cluster.topics}
        ids["producers"] = {each.transactional_id: each.producer_id for each in transactions.transaction_states}
        (folder / "ids.json").write_text(json.dumps(ids, indent=2))
        if ending == "killed":
            begin_work_that_the_kill_interrupts(broker, wire, folder, disk)
            os.kill(os.getpid(), signal.SIGKILL)
    worker.close()


def write_cluster_folder(folder, ending, zookeeper_address):
    disk = HaltingDisk()
    settings = cluster_sample.SETTINGS | {"zookeeper.connect": f"{zookeeper_address}/cluster-{ending}"}
    with cluster_on(folder, MADE_AT_MS, settings, disk) as cluster:
        if ending == "killed":
            cluster_sample.begin_a_truncation_that_the_kill_interrupts(cluster, disk)
        (folder / "ids.json").write_text(json.dumps(cluster_sample.write_state(cluster), indent=2))
        if ending == "killed":
            os.kill(os.getpid(), signal.SIGKILL)


def record(destination):
    """Samples that exist are left as they are."""
    writers = {
        f"format-{FORMAT_VERSION}": write_folder,
        f"cluster-format-{REPLICATED_FORMAT_VERSION}": write_cluster_folder,
    }
    with tempfile.TemporaryDirectory() as scratch, ZooKeeper(Path(scratch)) as zookeeper:
        for (name, write), ending in product(writers.items(), ENDINGS):
            archive_path, folder = destination / f"{name}-{ending}.zip", Path(scratch, name, ending)
            if archive_path.exists():
                continue
            writer = multiprocessing.get_context("fork").Process(target=write, args=(folder, ending, zookeeper.address))
            writer.start()
            writer.join()
            assert writer.exitcode == (-signal.SIGKILL if ending == "killed" else 0)
            with ZipFile(archive_path, "x", ZIP_DEFLATED) as archive:
                for path in sorted(folder.rglob("*")):
                    archive.write(path, path.relative_to(folder))


if __name__ == "__main__":
    record(GOLDEN)
