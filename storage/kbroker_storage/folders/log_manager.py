"""The data folders and every log in them.

The metadata log decides which partitions exist, and the folders follow it. A folder is created before its record is
written, and renamed aside after its deletion is; a sync of the metadata log first makes both durable.
"""

import logging
import os
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

import msgspec

from kbroker_protocol.batch import BatchHeader
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.topic_partition import TopicPartition
from kbroker_storage.disk.filesystem import FileSystem
from kbroker_storage.disk.open_files import OpenFiles
from kbroker_storage.errors import DataFolderError
from kbroker_storage.folders import partition_folders
from kbroker_storage.folders.checkpoints import Checkpoints
from kbroker_storage.folders.closing import stop_cleanly
from kbroker_storage.folders.data_folder import DataFolder, Identity
from kbroker_storage.folders.data_folders import DataFolders
from kbroker_storage.folders.folder_watch import FolderWatch
from kbroker_storage.folders.opening import Opening
from kbroker_storage.folders.partition_folders import METADATA_FOLDER, Aside
from kbroker_storage.log.partition_log import PartitionLog
from kbroker_storage.log_config import LogConfig
from kbroker_storage.recovery.loading import create_contents

__all__ = ["Identity", "LogManager", "LogSpec", "TopicPartition"]

logger = logging.getLogger("kbroker.storage")

_CHECKPOINTS_PER_STEP = 200


class LogSpec(msgspec.Struct, frozen=True):
    topic_id: bytes
    config: LogConfig


class Home(msgspec.Struct):
    """Whose log it is, and where it lives."""

    topic_partition: TopicPartition
    topic_id: bytes
    data_folder: DataFolder

    def aside_path(self, parent: str, reason: Aside) -> str:
        return partition_folders.aside_path(parent, self.topic_partition, self.topic_id, reason)


class LogManager:
    """What start-up calls raises DataFolderError. After that, call `abandon` or `close` to release the folders."""

    def __init__(
        self,
        folders: Sequence[os.PathLike[str]],
        filesystem: FileSystem,
        *,
        max_open_files: int,
        replicated: bool = False,
        with_metadata: bool = True,
    ) -> None:
        """A cluster's folders are `replicated`. Its nodes have no metadata log, and hold what they are told to."""
        self.created_anew: set[TopicPartition] = set()
        """The partitions that a node should have had at start-up, and did not."""
        self._filesystem = filesystem
        self._open_files = OpenFiles(filesystem, max_open_files)
        self.homes: dict[PartitionLog, Home] = {}
        self._topics_by_lower_case: dict[str, str] = {}
        self._partition_counts: Counter[str] = Counter()
        self._metadata_log: PartitionLog | None = None
        self._journal_topics: Collection[str] = ()
        with _starting_up():
            self.folders = DataFolders(filesystem, folders, is_replicated=replicated, has_metadata=with_metadata)
            try:
                self._opening = Opening(self._open_files, self.folders)
                self._clean_stops = self._opening.clean_stops
            except BaseException:
                self.folders.release()
                raise
        self.watch = FolderWatch(filesystem, self.folders, self.homes)

    @property
    def identity(self) -> Identity | None:
        return self.folders.identity

    def set_identity(self, identity: Identity) -> None:
        with _starting_up():
            self.folders.set_identity(identity)

    def read_metadata(self) -> Iterator[tuple[BatchHeader, memoryview]]:
        """The first step of a start: each batch of the metadata log. It changes no file."""
        with _starting_up():
            for _, header, batch in self._opening.read_metadata():
                yield header, batch

    def check_logs(self, topic_ids: Mapping[TopicPartition, bytes], journals: Collection[str]) -> None:
        """The second step, and the last that refuses damage. It changes no file, and reads the `journals` whole."""
        with _starting_up():
            plan = self._opening.check_partitions(topic_ids, journals)
        self.created_anew = topic_ids.keys() - plan.homes.keys()
        self._journal_topics = journals

    def open_metadata_log(self, config: LogConfig, now_ms: int) -> PartitionLog:
        with _starting_up():
            self._metadata_log = self._load(self.folders.with_metadata.path, METADATA_FOLDER, config, now_ms)
        self.watch.follow(self._metadata_log)
        self.watch.metadata_log = self._metadata_log
        return self._metadata_log

    def open_logs(self, expected: Mapping[TopicPartition, LogSpec], now_ms: int) -> dict[TopicPartition, PartitionLog]:
        """Opens the partitions that the metadata log lists, and clears away the folders of any others."""
        logs = {}
        with _starting_up():
            # Folders are about to be removed on the word of records that a crash may have left unsynced.
            if self._metadata_log is not None and self._metadata_log.unsynced_messages:
                sync = self._metadata_log.begin_sync()
                sync.run()
                sync.finish(True)
            topic_ids = {topic_partition: spec.topic_id for topic_partition, spec in expected.items()}
            parents = self._opening.arrange_folders(topic_ids)
            for topic_partition, parent in parents.items():
                spec = expected[topic_partition]
                log = logs[topic_partition] = self._load(parent, str(topic_partition), spec.config, now_ms)
                self._adopt(log, parent, topic_partition, spec)
            self.created_anew = expected.keys() - parents.keys()
            for topic_partition in sorted(self.created_anew):
                logs[topic_partition] = self._create(
                    self._emptiest(), topic_partition, expected[topic_partition], now_ms
                )
        return logs

    def check_topic_name(self, topic: str) -> None:
        """Raises KafkaError(INVALID_TOPIC_EXCEPTION) if the topic's folders would be another's."""
        other = self._topics_by_lower_case.get(topic.lower(), topic)
        if other != topic and any(folder.ignores_case for folder in self.folders):
            raise KafkaError(
                ErrorCode.INVALID_TOPIC_EXCEPTION,
                f"Topic '{topic}' collides with topic '{other}': they differ only in case, which the broker's disk "
                "ignores. Choose another name.",
            )

    def create_log(self, topic_partition: TopicPartition, spec: LogSpec, now_ms: int) -> PartitionLog:
        """Raises KafkaError(KAFKA_STORAGE_ERROR), leaving nothing behind."""
        if "/" in topic_partition.topic:
            raise ValueError(f"{topic_partition.topic!r} is not a topic name")
        if loss := self.watch.find_loss():
            raise KafkaError(ErrorCode.KAFKA_STORAGE_ERROR, f"{loss}.")
        parent = self._emptiest()
        try:
            return self._create(parent, topic_partition, spec, now_ms)
        except OSError as error:
            path = f"{parent}/{topic_partition}"
            logger.error("Cannot create %s: %s", path, error)
            raise KafkaError(ErrorCode.KAFKA_STORAGE_ERROR, f"Cannot create {path}: {error}") from error

    def delete_log(self, log: PartitionLog) -> Callable[[], None]:
        """Closes the log and renames its folder aside. Returns the removal, for any thread to run.

        Neither step raises: what cannot be cleared away now is reported, and dealt with at the next start.
        """
        home = self.homes.pop(log)
        home.data_folder.log_count -= 1
        parent, topic, is_node = home.data_folder.path, home.topic_partition.topic, not self.folders.has_metadata
        self._partition_counts[topic] -= 1
        if not self._partition_counts[topic]:
            del self._partition_counts[topic]
            self._topics_by_lower_case.pop(topic.lower(), None)
        deleted_path = home.aside_path(parent, Aside.DELETED)
        if is_node:
            deleted_path = partition_folders.unused_deleted_path(self._filesystem, parent, home.topic_partition)
        log.close()
        self.watch.forget(log)
        try:
            self._filesystem.rename(log.folder, deleted_path)
        except OSError as error:
            logger.error("Cannot delete %s: %s", log.folder, error)
            self._filesystem.unclaim(log.folder)
            return lambda: None

        def remove() -> None:
            try:
                if is_node:  # or a power loss could bring back a part of the folder, under its own name
                    self._filesystem.sync(parent)
                self._filesystem.remove_folder(deleted_path)
            except OSError as error:
                logger.warning("Cannot remove %s until the next start: %s", deleted_path, error)

        return remove

    def rehome(self, log: PartitionLog, folder: str, parents: Sequence[str]) -> None:
        """For a move, when `folder` has all the log's files. Its next sync will cover `parents`."""
        home = self.homes[log]
        home.data_folder.log_count -= 1
        home.data_folder = self.folders[os.path.dirname(folder)]
        home.data_folder.log_count += 1
        log.relocate(folder, parents)
        self.watch.follow(log)

    def write_checkpoints(self) -> None:
        for _ in self.write_checkpoints_in_steps():
            pass

    def write_checkpoints_in_steps(self) -> Iterator[None]:
        """Brings Kafka's checkpoint files up to date. Never raises: nothing depends on them."""
        reports = {folder: Checkpoints() for folder in self.folders}
        for count, log in enumerate(list(self.homes), 1):
            if home := self.homes.get(log):
                reports[home.data_folder].add(home.topic_partition, log)
            if count % _CHECKPOINTS_PER_STEP == 0:
                yield
        for folder in () if self.watch.find_loss() else self.folders:
            try:
                for name, data in reports[folder].files():
                    folder.write_report(name, data)
            except OSError as error:
                logger.warning("Cannot write the checkpoint files in %s: %s", folder.path, error)

    def close(self) -> None:
        """The clean stop. A log that cannot be synced is reported, and checked at the next start.

        If a data folder has been lost, nothing is written, as in a crash.
        """
        try:
            self.watch.check_all()
            if self.watch.find_loss():
                return
            stop_cleanly(self._filesystem, self.folders, self._logs(), self._clean_stops)
            self.write_checkpoints()
        finally:
            self.abandon()

    def abandon(self) -> None:
        """Lets go of every file and lock and writes nothing, as a crash would."""
        for log in self._logs():
            log.close()
        self._open_files.close_all()
        self.folders.release()
        self.homes.clear()
        self._metadata_log = None

    def _logs(self) -> list[PartitionLog]:
        return [*([self._metadata_log] if self._metadata_log else []), *self.homes]

    def _load(self, parent: str, name: str, config: LogConfig, now_ms: int) -> PartitionLog:
        path = f"{parent}/{name}"
        contents = self._opening.load(parent, name, config)
        is_metadata = name == METADATA_FOLDER
        parents = self.folders.paths if is_metadata else self._names_to_sync(parent, path)
        return PartitionLog(
            self._open_files, path, config, contents, now_ms, parents=parents, always_sync_parents=is_metadata
        )

    def _emptiest(self) -> str:
        return min(self.folders, key=lambda folder: folder.log_count).path

    def _create(self, parent: str, topic_partition: TopicPartition, spec: LogSpec, now_ms: int) -> PartitionLog:
        path, is_replicated = f"{parent}/{topic_partition}", self.folders.is_replicated
        # A creation or a deletion that failed may not have been able to clear it away.
        if self._filesystem.is_folder(path) and not any(log.folder.lower() == path.lower() for log in self.homes):
            partition_folders.discard(
                self._filesystem, parent, topic_partition, keeps_records=self.folders.has_metadata
            )
        self._filesystem.make_folder(path)
        try:
            partition_folders.label_new_folder(self._filesystem, path, spec.topic_id, is_replicated=is_replicated)
            contents = create_contents(self._open_files, path, spec.config)
        except OSError:
            with suppress(OSError):
                self._filesystem.remove_folder(path)
            raise
        contents.is_journal = topic_partition.topic in self._journal_topics
        contents.is_replicated = is_replicated
        log = PartitionLog(
            self._open_files, path, spec.config, contents, now_ms, parents=self._names_to_sync(parent, path)
        )
        self._adopt(log, parent, topic_partition, spec)
        return log

    def _names_to_sync(self, parent: str, path: str) -> list[str]:
        """A node can miss a topic's deletion, and then only the topic id tells the old folder from the new one."""
        return [parent] if self.folders.has_metadata else [parent, partition_folders.label_path(path)]

    def _adopt(self, log: PartitionLog, parent: str, topic_partition: TopicPartition, spec: LogSpec) -> None:
        self.homes[log] = Home(topic_partition, spec.topic_id, self.folders[parent])
        self.folders[parent].log_count += 1
        self.watch.follow(log)
        self._partition_counts[topic_partition.topic] += 1
        self._topics_by_lower_case[topic_partition.topic.lower()] = topic_partition.topic


@contextmanager
def _starting_up() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DataFolderError(
            f"cannot use the data folder: {error}; check its permissions and free space, or choose another with "
            "--data-dir"
        ) from error
