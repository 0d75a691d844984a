"""`kbroker --brokers N`."""

import os

import pytest
from confluent_kafka.admin import AdminClient

from tests.cli.running import run_to_end, serving
from tests.support.waiting import PATIENCE_S


def addresses_of(broker):
    return broker.output.splitlines()[0].split()[-1].split(",")


def files_in(folder):
    return {path: path.is_file() and (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*")}


def test_a_cluster_lists_its_brokers_and_gives_topics_their_replicas(tmp_path):
    (tmp_path / "seed.toml").write_text(
        '[[topics]]\nname = "seeded"\nreplication_factor = 2\nrecords = [{value = "a"}]'
    )
    arguments = ["--topic", "plain:3", "--topic", "lone:1:1", "--seed", "seed.toml", "--ready-file", "ready"]
    with serving("--brokers", "3", "--temp", *arguments, cwd=tmp_path) as broker:
        addresses = addresses_of(broker)
        assert (tmp_path / "ready").read_text() == f"{addresses[0]}\n"
        metadata = AdminClient({"bootstrap.servers": ",".join(addresses)}).list_topics(timeout=PATIENCE_S)
    assert [metadata.brokers[each].port for each in (1, 2, 3)] == [int(each.split(":")[1]) for each in addresses]
    in_sync = {name: len(topic.partitions[0].isrs) for name, topic in metadata.topics.items()}
    assert in_sync == {"plain": 3, "lone": 1, "seeded": 2}
    assert broker.errors == ""


@pytest.mark.parametrize(("made_with", "asked_for"), [(3, 2), (3, 1), (1, 3)])
def test_another_count_than_the_folders_is_refused_and_changes_nothing(tmp_path, made_with, asked_for):
    with serving("--topic", "orders", cwd=tmp_path, env=os.environ | {"KBROKER_BROKERS": str(made_with)}) as broker:
        assert len(addresses_of(broker)) == made_with
    before = files_in(tmp_path)
    refused = run_to_end("--port", "0", "--brokers", str(asked_for), cwd=tmp_path)
    assert refused.returncode == 1
    assert ("--brokers 3" if asked_for == 2 else "--brokers") in refused.stderr
    assert files_in(tmp_path) == before
