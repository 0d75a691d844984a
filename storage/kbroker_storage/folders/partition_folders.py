"""How partitions' folders are named, and how start-up makes them agree with the metadata log.

A folder that holds records is removed only if it was renamed aside for deletion. A cluster's node does that to every
folder that it should not have, since the cluster may have moved on while it was down. Names that are not of our making
are left alone.
"""

import base64
import logging
import os
import re
from collections.abc import Mapping, Sequence
from enum import StrEnum
from itertools import chain, count
from typing import NamedTuple, Protocol

from kbroker_protocol.topic_partition import TopicPartition
from kbroker_storage.disk.filesystem import FileSystem
from kbroker_storage.errors import DataFolderError, MissingPartition
from kbroker_storage.segments.leader_epochs import LEADER_EPOCH_FILE, leader_epoch_file

logger = logging.getLogger("kbroker.storage")

# It does not end in a partition number, so no topic can take it.
METADATA_FOLDER = "kbroker.metadata"

_TOPIC_ID_FILE = "partition.metadata"
_TOPIC_ID_BYTES = 16
_TOPIC_ID = rb"topic_id: ([\w-]{22})"
_LIVE_NAME = r"([a-zA-Z0-9._-]+)-(0|[1-9][0-9]*)"
_ASIDE_NAME = r".*-([0-9]+)\.([0-9a-f]{32})-(delete|future|moved)"
# Leaves room for a suffix within the 255 bytes of a name.
_MAX_ASIDE_TOPIC_CHARS = 200


class Aside(StrEnum):
    """Why a partition's folder does not go by its plain name."""

    DELETED = "delete"
    # The copy that a move makes. It is whole if, and only if, the original has become MOVED.
    FUTURE = "future"
    MOVED = "moved"


# Paths, by topic id and partition.
_Asides = dict[tuple[bytes, int], dict[Aside, list[str]]]


class Parents(Protocol):
    """The data folders."""

    is_replicated: bool
    has_metadata: bool

    @property
    def paths(self) -> list[str]: ...


class FolderPlan(NamedTuple):
    """Where each partition is, and what else start-up found."""

    topic_ids: Mapping[TopicPartition, bytes]
    homes: dict[TopicPartition, str]
    to_restore: dict[TopicPartition, str]
    unmarked: list[TopicPartition]
    live: dict[TopicPartition, list[str]]
    asides: _Asides


def aside_path(parent: str, topic_partition: TopicPartition, topic_id: bytes, reason: Aside) -> str:
    return f"{parent}/{_aside_stem(topic_partition)}.{topic_id.hex()}-{reason}"


def unused_deleted_path(filesystem: FileSystem, parent: str, topic_partition: TopicPartition) -> str:
    """For a node. It never puts such a folder back, and can lose a partition again before the last one is removed."""
    paths = (aside_path(parent, topic_partition, number.to_bytes(_TOPIC_ID_BYTES), Aside.DELETED) for number in count())
    return next(path for path in paths if not filesystem.is_folder(path))


def label_path(folder: str) -> str:
    return f"{folder}/{_TOPIC_ID_FILE}"


def label_new_folder(filesystem: FileSystem, folder: str, topic_id: bytes, *, is_replicated: bool) -> None:
    encoded = base64.urlsafe_b64encode(topic_id).rstrip(b"=")
    filesystem.write_file(label_path(folder), b"version: 0\ntopic_id: " + encoded)
    if not is_replicated:
        filesystem.write_file(*leader_epoch_file(folder, 0))


def discard(filesystem: FileSystem, parent: str, topic_partition: TopicPartition, *, keeps_records: bool) -> None:
    """Clears away a folder that belongs to no topic. If it `keeps_records`, one that has any gets another name."""
    folder = f"{parent}/{topic_partition}"
    if not keeps_records:
        deleted_path = unused_deleted_path(filesystem, parent, topic_partition)
        filesystem.rename(folder, deleted_path)
        filesystem.sync(parent)
        filesystem.remove_folder(deleted_path)
        return
    names = filesystem.list_folder(folder)
    if not any(
        filesystem.size(f"{folder}/{name}") for name in names if name not in (_TOPIC_ID_FILE, LEADER_EPOCH_FILE)
    ):
        filesystem.remove_folder(folder)
        return
    paths = (f"{parent}/{_aside_stem(topic_partition)}.{attempt}-stray" for attempt in count(1))
    stray_path = next(path for path in paths if not filesystem.is_folder(path))
    filesystem.rename(folder, stray_path)
    logger.warning("%s belongs to no topic. It is kept as %s; delete that if you do not need it", folder, stray_path)


def any_partitions(filesystem: FileSystem, parents: Sequence[str]) -> bool:
    live, _ = _list_folders(filesystem, parents)
    return bool(live)


def plan_folders(filesystem: FileSystem, folders: Parents, topic_ids: Mapping[TopicPartition, bytes]) -> FolderPlan:
    """Finds each partition in `topic_ids`, or raises; a node leaves out those that it lacks. It changes nothing."""
    parents = folders.paths
    live, asides = _list_folders(filesystem, parents)
    homes: dict[TopicPartition, str] = {}
    to_restore: dict[TopicPartition, str] = {}
    unmarked = []
    for topic_partition, topic_id in topic_ids.items():
        found = {
            parent: _read_topic_id(filesystem, f"{parent}/{topic_partition}")
            for parent in live.get(topic_partition, ())
        }
        matching = [parent for parent, found_id in found.items() if found_id == topic_id]
        found_aside = asides.get((topic_id, topic_partition.partition), {})
        if not matching and (aside := _take_whole_copy(found_aside, undeletes=folders.has_metadata)):
            to_restore[topic_partition] = aside
            homes[topic_partition] = os.path.dirname(aside)
            continue
        if not matching and not folders.has_metadata:
            continue  # a node syncs the topic id with the first records, so a folder with none has nothing to keep
        # A power loss can take the topic id from a new folder, since only the folder itself is synced.
        candidates = matching or [parent for parent, found_id in found.items() if found_id is None]
        if len(candidates) != 1:
            raise _not_exactly_one(topic_partition, candidates, list(found), parents)
        homes[topic_partition] = candidates[0]
        if not matching:
            unmarked.append(topic_partition)
    return FolderPlan(topic_ids, homes, to_restore, unmarked, live, asides)


def reconcile(filesystem: FileSystem, folders: Parents, plan: FolderPlan) -> None:
    parents = folders.paths
    topic_ids, homes, to_restore, unmarked, live, asides = plan
    # A crash may have left the last rename unsynced, and what follows must not reach the disk before it.
    _sync_all(filesystem, parents if asides else ())
    for topic_partition, found_in in live.items():
        for parent in found_in:
            if homes.get(topic_partition) != parent or topic_partition in to_restore:
                discard(filesystem, parent, topic_partition, keeps_records=folders.has_metadata)
    for topic_partition, aside in to_restore.items():
        filesystem.rename(aside, f"{homes[topic_partition]}/{topic_partition}")
    for topic_partition in unmarked:
        folder = f"{homes[topic_partition]}/{topic_partition}"
        label_new_folder(filesystem, folder, topic_ids[topic_partition], is_replicated=folders.is_replicated)
    _sync_all(filesystem, parents if to_restore else ())
    for found_aside in asides.values():
        for aside in chain.from_iterable(found_aside.values()):
            filesystem.remove_folder(aside)


def _take_whole_copy(paths: dict[Aside, list[str]], *, undeletes: bool) -> str | None:
    if undeletes and Aside.DELETED in paths:
        return paths[Aside.DELETED].pop()
    return paths[Aside.FUTURE].pop() if Aside.FUTURE in paths and Aside.MOVED in paths else None


def _sync_all(filesystem: FileSystem, parents: Sequence[str]) -> None:
    for parent in parents:
        filesystem.sync(parent)


def _aside_stem(topic_partition: TopicPartition) -> str:
    return f"{topic_partition.topic[:_MAX_ASIDE_TOPIC_CHARS]}-{topic_partition.partition}"


def _list_folders(filesystem: FileSystem, parents: Sequence[str]) -> tuple[dict[TopicPartition, list[str]], _Asides]:
    """The data folders that have each partition, and the folders that go by other names."""
    live: dict[TopicPartition, list[str]] = {}
    asides: _Asides = {}
    for parent in parents:
        for name in filesystem.list_folder(parent):
            if not filesystem.is_folder(f"{parent}/{name}"):
                continue
            if match := re.fullmatch(_LIVE_NAME, name):
                live.setdefault(TopicPartition(match[1], int(match[2])), []).append(parent)
            elif match := re.fullmatch(_ASIDE_NAME, name):
                paths = asides.setdefault((bytes.fromhex(match[2]), int(match[1])), {})
                paths.setdefault(Aside(match[3]), []).append(f"{parent}/{name}")
    return live, asides


def _read_topic_id(filesystem: FileSystem, folder: str) -> bytes | None:
    match = re.search(_TOPIC_ID, filesystem.read_file(label_path(folder)) or b"")
    return base64.urlsafe_b64decode(match[1] + b"==") if match else None


def _not_exactly_one(
    topic_partition: TopicPartition, candidates: list[str], found_in: list[str], parents: Sequence[str]
) -> DataFolderError:
    def paths(among: Sequence[str], joint: str) -> str:
        return joint.join(f"{parent}/{topic_partition}" for parent in among)

    if candidates:
        return DataFolderError(f"{paths(candidates, ' and ')} are the same partition; move all but one away")
    problem = (
        f"{paths(found_in, ' and ')} belongs to another topic of the same name"
        if found_in
        else f"{paths(parents, ' or ')} is missing"
    )
    return MissingPartition(
        f"{problem}; restore the partition's folder, or put an empty folder there to go on without its records",
        str(topic_partition),
    )
