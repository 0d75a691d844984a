"""Damage that stops a start: no file changes, it fails alike every time, and each way out works."""

import json
import os
import re
import shutil
from copy import deepcopy
from itertools import product
from pathlib import Path
from random import Random

import pytest

from kbroker.server import StartupError
from kbroker_protocol.batch import CHECKSUMMED_FROM, split_batches
from kbroker_protocol.messages.offset_commit import (
    OffsetCommitRequest,
    OffsetCommitRequestPartition,
    OffsetCommitRequestTopic,
)
from kbroker_protocol.messages.offset_fetch import OffsetFetchRequest
from tests.fuzz.in_process import InProcessBroker
from tests.storage.disks import overwrite
from tests.storage.golden_folder import broker_at_that_time, one_record, write_orders, write_payments, write_prices
from tests.support.batches import records_in
from tests.support.share import alter_share_offsets
from tests.support.wire import fetch_request

METADATA, OFFSETS = "kbroker.metadata", "__consumer_offsets-0"
TRANSACTIONS, SHARES = "__transaction_state-0", "__share_group_state-0"
JOURNALS = [METADATA, OFFSETS, TRANSACTIONS, SHARES]
# A share snapshot ends in zeros, so until it has been synced any damage to it might be a power loss's.
REFUSED = [*product(JOURNALS, ["stopped"]), *product(JOURNALS[:3], ["killed"]), (SHARES, "stopped, then killed")]
GROUPS = [f"group-{number}" for number in range(10)]
FIRST_SEGMENT = f"{0:020}.log"
CRC_POSITION = CHECKSUMMED_FROM - 4


def commit(wire, group):
    partitions = [OffsetCommitRequestPartition(0, 2)]
    wire.call(OffsetCommitRequest(group, topics=[OffsetCommitRequestTopic("orders", partitions=partitions)]), 8)


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    """The same data after a kill, after a clean stop, and after a kill that followed a clean stop."""
    parent = tmp_path_factory.mktemp("originals")
    with broker_at_that_time(parent / "live") as broker:
        wire = broker.connect()
        wire.create_topic("first")
        wire.produce("first", one_record(b"first"))
        for write in (write_orders, write_prices, write_payments):
            write(wire)
        for group in GROUPS:
            commit(wire, group)
            alter_share_offsets(wire, f"share-{group}", "orders", {0: 2})
        broker.run(broker.server.cluster.housekeeping.run_all)
        broker.crash()
        shutil.copytree(parent / "live", parent / "killed")
        broker.start()
        broker.stop()
        shutil.copytree(parent / "live", parent / "stopped")
        for _ in range(2):
            broker.restart(crash=True)
        broker.crash()
        shutil.copytree(parent / "live", parent / "stopped, then killed")
    return parent


@pytest.fixture
def copy(originals, tmp_path):
    return lambda state: Path(shutil.copytree(originals / state, tmp_path / str(len(os.listdir(tmp_path)))))


@pytest.fixture(scope="module")
def whole(originals):
    """What each of them serves."""
    return served(Path(shutil.copytree(originals / "killed", originals / "whole")))


def served(data_dir):
    """Starts, reads all that there is, and stops. A fetch that fails ends its partition's list with the error."""
    with InProcessBroker(data_dir) as running:
        broker, found = running.server.cluster, {}
        for topic in broker.topics:
            for index, partition in enumerate(topic.partitions):
                values = found[f"{topic.name}-{index}"] = []
                offset = partition.log.log_start_offset
                while offset < partition.log.log_end_offset:
                    [answer] = running.call(fetch_request(topic.name, offset, index), 12).responses[0].partitions
                    if answer.error_code:
                        values.append(answer.error_code)
                        break
                    values += [(record.offset, record.value) for record in records_in(answer)]
                    offset = list(split_batches(answer.records))[-1][0].last_offset + 1
        found["groups"] = [group for group in GROUPS if running.call(OffsetFetchRequest(group, None), 7).topics]
        return found


def files(data_dir):
    return {path: path.is_file() and (path.read_bytes(), path.stat().st_mtime_ns) for path in data_dir.rglob("*")}


def refusal(data_dir):
    """The message of two starts that fail alike and change nothing."""
    before, messages = files(data_dir), set()
    for _ in range(2):
        with pytest.raises(StartupError) as refused:
            served(data_dir)
        messages.add(str(refused.value))
        assert files(data_dir) == before
    [message] = messages
    return message


def accept_loss(message):
    Path(re.search(r"create the empty file (\S+)", message)[1]).touch()


def positions(path):
    """Where each batch begins."""
    sizes = [header.size_bytes for header, _ in split_batches(path.read_bytes())]
    return [sum(sizes[:number]) for number in range(len(sizes))]


@pytest.mark.parametrize(("journal", "state"), REFUSED)
def test_a_damaged_journal_is_refused_untouched_until_it_is_restored(copy, whole, journal, state):
    data_dir = copy(state)
    # Work that recovery would otherwise have done by then.
    (data_dir / "gone-0").mkdir()
    (data_dir / METADATA / "kbroker.progress.tmp").touch()
    path = data_dir / journal / FIRST_SEGMENT
    sound = path.read_bytes()
    overwrite(path, 100 if journal == METADATA else 27, bytes(8))
    assert f"{path.as_posix()} is damaged at byte 0" in refusal(data_dir)
    path.write_bytes(sound)
    assert served(data_dir) == whole


@pytest.mark.parametrize(("journal", "state"), REFUSED)
def test_accepting_the_loss_costs_only_the_damaged_batch_and_only_once(copy, whole, journal, state, caplog):
    data_dir, expected = copy(state), deepcopy(whole)
    path = data_dir / journal / FIRST_SEGMENT
    overwrite(path, 27, bytes(8))
    damaged = path.read_bytes()[: positions(path)[1]]
    accept_loss(refusal(data_dir))
    if journal == METADATA:
        del expected["first-0"]
    else:
        del expected[journal][0]
    assert served(data_dir) == expected
    assert f"{path.as_posix()} is damaged at byte 0. Going on" in caplog.text
    assert [kept.read_bytes() for kept in data_dir.rglob("*.cut")] == [damaged]
    assert len(list(data_dir.glob("first-0.1-stray/*.log"))) == (journal == METADATA)
    caplog.clear()
    (data_dir / "kbroker.clean-stop").unlink()
    assert served(data_dir) == expected
    assert not caplog.records
    overwrite(path, 27, bytes(8))
    refusal(data_dir)


LIKE_A_CRASH = {
    "a torn tail": lambda path: os.truncate(path, path.stat().st_size - 9),
    "a lost batch": lambda path: os.truncate(path, positions(path)[-1]),
    "a zeroed batch": lambda path: overwrite(path, positions(path)[1], bytes(positions(path)[2] - positions(path)[1])),
    "a zeroed sector": lambda path: overwrite(path, 512, bytes(min(512, path.stat().st_size - 512))),
    "a zeroed end": lambda path: overwrite(path, positions(path)[2] - 30, bytes(30)),
    "an empty segment": lambda path: os.truncate(path, 0),
    "no segment": Path.unlink,
}


@pytest.mark.parametrize("damage", LIKE_A_CRASH)
@pytest.mark.parametrize(
    ("journal", "state"), [(METADATA, "killed"), (OFFSETS, "stopped"), (OFFSETS, "stopped, then killed")]
)
def test_what_was_synced_is_never_taken_for_an_unfinished_write(copy, journal, state, damage, caplog):
    data_dir = copy(state)
    LIKE_A_CRASH[damage](data_dir / journal / FIRST_SEGMENT)
    accept_loss(refusal(data_dir))
    served(data_dir)
    assert "Going on without what is lost" in caplog.text


@pytest.mark.parametrize("damage", LIKE_A_CRASH)
def test_a_journal_opens_with_what_a_power_loss_leaves_of_its_unsynced_part(copy, whole, damage):
    data_dir = copy("killed")
    LIKE_A_CRASH[damage](data_dir / OFFSETS / FIRST_SEGMENT)
    left = served(data_dir)[OFFSETS]
    assert left == whole[OFFSETS][: len(left)] != whole[OFFSETS]


def test_unsynced_damage_that_a_power_loss_could_explain_is_cut_off_kept_and_reported(copy, caplog):
    data_dir = copy("killed")
    path = data_dir / SHARES / FIRST_SEGMENT
    overwrite(path, 27, bytes(8))
    damaged = path.read_bytes()
    assert served(data_dir)[SHARES] == []
    assert [kept.read_bytes() for kept in data_dir.rglob("*.cut")] == [damaged]
    assert f"{path.as_posix()} is damaged at byte 0" in caplog.text


def test_a_swap_that_a_crash_interrupted_is_checked_as_it_will_be_and_left_unfinished(copy, whole):
    data_dir = copy("stopped, then killed")
    path = data_dir / OFFSETS / FIRST_SEGMENT
    draft, sound = path.with_suffix(".cleaned.log"), path.read_bytes()
    path.rename(draft)
    path.with_suffix(".1.swap").touch()
    overwrite(draft, 27, bytes(8))
    assert f"{draft.as_posix()} is damaged" in refusal(data_dir)
    draft.write_bytes(sound)
    assert served(data_dir) == whole


def test_an_accepted_loss_that_never_came_changes_nothing(copy, whole, caplog):
    data_dir = copy("stopped")
    for name in (METADATA, OFFSETS, "orders-0"):
        (data_dir / name / "kbroker.accept-loss").touch()
    assert served(data_dir) == whole
    assert not caplog.records
    assert not list(data_dir.rglob("*.accept-loss"))


@pytest.mark.parametrize("state", ["stopped", "killed"])
def test_a_missing_journal_is_refused_untouched_until_an_empty_folder_stands_in(copy, state):
    data_dir = copy(state)
    shutil.rmtree(data_dir / OFFSETS)
    assert "put an empty folder there" in refusal(data_dir)
    (data_dir / OFFSETS).mkdir()
    assert served(data_dir)["groups"] == []


@pytest.mark.parametrize("state", ["stopped", "killed"])
@pytest.mark.parametrize(
    ("partition", "change"),
    [
        ("orders-0", {"log_start_offset": 9}),
        ("orders-0", {"log_stert_offset": 1}),
        ("prices-0", {"gaps_until_offset": 9}),
        ("prices-0", {"gaps_until_offset": 1}),
        ("prices-0", {"cleaner_offset": 9}),
        ("prices-0", {"horizons": [[9, 0]]}),
    ],
    ids=str,
)
def test_progress_that_cannot_be_true_is_refused_and_can_be_done_without(copy, whole, state, partition, change):
    data_dir = copy(state)
    path = data_dir / partition / "kbroker.progress"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    message = refusal(data_dir)
    assert f"{path.as_posix()} is damaged" in message
    accept_loss(message)
    assert served(data_dir) == whole


@pytest.mark.parametrize("start_offset", [0, 3])
def test_a_changed_log_start_is_reported_with_the_right_one(copy, start_offset, caplog):
    data_dir = copy("stopped")
    path = data_dir / "orders-0" / "kbroker.progress"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"log_start_offset": start_offset}))
    served(data_dir)
    assert f"{path.as_posix()} starts the log at offset {start_offset}" in caplog.text
    assert "set its log_start_offset to 1" in caplog.text


def test_a_wrong_end_in_the_clean_stop_does_not_hide_a_journals_records(copy, whole):
    data_dir = copy("stopped")
    stops = json.loads((data_dir / "kbroker.clean-stop").read_text())
    stops[METADATA][0] -= 1
    stops[OFFSETS][0] += 1
    (data_dir / "kbroker.clean-stop").write_text(json.dumps(stops))
    assert served(data_dir) == whole


def checksummed_bytes(data_dir):
    """Each file that has any, with their positions."""
    for path in sorted(data_dir.rglob("*.log")):
        starts = positions(path)
        bare = {start + skip for start in starts for skip in range(CRC_POSITION)}
        if starts:
            yield path.relative_to(data_dir), sorted(set(range(path.stat().st_size)) - bare)
    for path in sorted(data_dir.rglob("*.snapshot")):
        yield path.relative_to(data_dir), range(2, path.stat().st_size)


@pytest.mark.parametrize("rounds", [6, pytest.param(100, marks=pytest.mark.full)])
@pytest.mark.parametrize("state", ["stopped", "killed", "stopped, then killed"])
def test_any_damage_under_a_checksum_is_harmless_or_refused_or_reported(originals, copy, whole, state, rounds, caplog):
    random = Random(state)
    targets = list(checksummed_bytes(originals / state))
    journals = [target for target in targets if target[0].parent.name in JOURNALS and target[0].suffix == ".log"]
    for name, places in journals + random.choices(targets, k=rounds):
        data_dir, position = copy(state), random.choice(places)
        overwrite(data_dir / name, position, bytes([(data_dir / name).read_bytes()[position] ^ random.randint(1, 255)]))
        before, place = files(data_dir), f"byte {position} of {name}"
        caplog.clear()
        try:
            first = served(data_dir)
        except StartupError:
            assert files(data_dir) == before, place
            assert (data_dir / name).as_posix() in refusal(data_dir), place
        else:
            assert first == whole or f"{(data_dir / name).as_posix()} is damaged" in caplog.text, place
            assert served(data_dir) == first, place
            assert first == whole or state == "killed" or name.parent.name not in JOURNALS, place
        shutil.rmtree(data_dir)
