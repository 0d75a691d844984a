"""The data folders and every log in them.

The metadata log decides which partitions exist, and the folders follow it. A folder is created before its record is
written, and renamed aside after its deletion is; a sync of the metadata log first makes both durable.
"""

import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

import msgspec

from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_storage import partition_folders
from kbroker_storage.data_folder import DataFolder, Identity
from kbroker_storage.errors import DataFolderError
from kbroker_storage.filesystem import FileSystem
from kbroker_storage.log_config import LogConfig
from kbroker_storage.open_files import OpenFiles
from kbroker_storage.partition_folders import METADATA_FOLDER, TopicPartition
from kbroker_storage.partition_log import PartitionLog
from kbroker_storage.recovery import create_contents, load_contents

__all__ = ["Identity", "LogManager", "LogSpec", "TopicPartition"]

logger = logging.getLogger("kbroker.storage")


class LogSpec(msgspec.Struct, frozen=True):
    topic_id: bytes
    config: LogConfig


class _Home(msgspec.Struct, frozen=True):
    data_folder: DataFolder
    # Where the log's folder goes when it is deleted.
    deleted_path: str


class LogManager:
    """What start-up calls raises DataFolderError. After that, call `abandon` or `close` to release the folders."""

    def __init__(self, folders: Sequence[os.PathLike[str]], filesystem: FileSystem, *, max_open_files: int) -> None:
        self._filesystem = filesystem
        self._open_files = OpenFiles(filesystem, max_open_files)
        self._folders: dict[str, DataFolder] = {}
        self._homes: dict[PartitionLog, _Home] = {}
        self._metadata_log: PartitionLog | None = None
        try:
            with _starting_up():
                for path in dict.fromkeys(os.path.realpath(folder) for folder in folders):
                    self._folders[path] = DataFolder(filesystem, path)
                self.identity = self._shared_identity()
                for folder in self._folders.values():
                    folder.initialise()
                self._clean_stops = {path: folder.take_clean_stops() for path, folder in self._folders.items()}
        except BaseException:
            self.abandon()
            raise

    def set_identity(self, identity: Identity) -> None:
        with _starting_up():
            for folder in self._folders.values():
                folder.write_identity(identity)
        self.identity = identity

    def open_metadata_log(self, config: LogConfig, now_ms: int) -> PartitionLog:
        with _starting_up():
            parent = self._find_or_make_metadata_folder()
            self._metadata_log = self._load(parent, METADATA_FOLDER, config, now_ms)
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
            parents = partition_folders.reconcile(self._filesystem, list(self._folders), topic_ids)
            for topic_partition, spec in expected.items():
                parent = parents[topic_partition]
                log = logs[topic_partition] = self._load(parent, str(topic_partition), spec.config, now_ms)
                self._adopt(log, parent, topic_partition, spec)
        return logs

    def create_log(self, topic_partition: TopicPartition, spec: LogSpec, now_ms: int) -> PartitionLog:
        """Raises KafkaError(KAFKA_STORAGE_ERROR), leaving nothing behind."""
        if "/" in topic_partition.topic:
            raise ValueError(f"{topic_partition.topic!r} is not a topic name")
        parent = min(self._folders.values(), key=lambda folder: folder.log_count).path
        path = f"{parent}/{topic_partition}"
        try:
            # This fails if the folder exists, as when two names differ only by case on a disk that ignores it.
            self._filesystem.make_folder(path)
            try:
                partition_folders.write_topic_id(self._filesystem, path, spec.topic_id)
                contents = create_contents(self._open_files, path, spec.config)
            except OSError:
                with suppress(OSError):
                    self._filesystem.remove_folder(path)
                raise
        except OSError as error:
            logger.error("Cannot create %s: %s", path, error)
            raise KafkaError(ErrorCode.KAFKA_STORAGE_ERROR, f"Cannot create {path}: {error}") from error
        log = PartitionLog(self._open_files, path, spec.config, contents, now_ms, parents=(parent,))
        self._adopt(log, parent, topic_partition, spec)
        return log

    def delete_log(self, log: PartitionLog) -> Callable[[], None]:
        """Closes the log and renames its folder aside. Returns the removal, for any thread to run.

        Neither step raises: what cannot be cleared away now is reported, and dealt with at the next start.
        """
        home = self._homes.pop(log)
        home.data_folder.log_count -= 1
        log.close()
        try:
            self._filesystem.rename(log.folder, home.deleted_path)
        except OSError as error:
            logger.error("Cannot delete %s: %s", log.folder, error)
            return lambda: None

        def remove() -> None:
            try:
                self._filesystem.remove_folder(home.deleted_path)
            except OSError as error:
                logger.warning("Cannot remove %s until the next start: %s", home.deleted_path, error)

        return remove

    def close(self) -> None:
        """The clean stop. A log that cannot be synced is reported, and checked at the next start."""
        try:
            # All the writes come before the first sync, which on most disks then does the work of the rest.
            for log, sync in [(log, log.begin_closing_sync()) for log in self._logs()]:
                parent, name = os.path.split(log.folder)
                try:
                    if sync is not None:
                        sync.run()
                        sync.finish(True)
                    if stop := log.record_clean_stop():
                        self._clean_stops[parent][name] = stop
                except OSError as error:
                    logger.error("Cannot sync %s: %s", log.folder, error)
            for path, folder in self._folders.items():
                try:
                    folder.write_clean_stops(self._clean_stops[path])
                except OSError as error:
                    logger.warning("The next start will check the logs in %s: %s", path, error)
        finally:
            self.abandon()

    def abandon(self) -> None:
        """Lets go of every file and lock and writes nothing, as a crash would."""
        for log in self._logs():
            log.close()
        self._open_files.close_all()
        for folder in self._folders.values():
            folder.unlock()
        self._homes.clear()
        self._folders.clear()
        self._metadata_log = None

    def _logs(self) -> list[PartitionLog]:
        return [*([self._metadata_log] if self._metadata_log else []), *self._homes]

    def _shared_identity(self) -> Identity | None:
        paths = {folder.identity: path for path, folder in self._folders.items() if folder.identity}
        if len(paths) > 1:
            raise DataFolderError(f"{' and '.join(paths.values())} belong to different brokers; keep one in log.dirs")
        return next(iter(paths), None)

    def _find_or_make_metadata_folder(self) -> str:
        parents = [path for path in self._folders if self._filesystem.is_folder(f"{path}/{METADATA_FOLDER}")]
        if len(parents) > 1:
            raise DataFolderError(f"{' and '.join(parents)} each hold a metadata log; keep one in log.dirs")
        if parents:
            return parents[0]
        first = next(iter(self._folders))
        if partition_folders.any_partitions(self._filesystem, list(self._folders)):
            raise DataFolderError(
                f"{first}/{METADATA_FOLDER} is missing, and only it says which topics exist; restore it, list its "
                "data folder in log.dirs, or choose another folder with --data-dir"
            )
        self._filesystem.make_folder(f"{first}/{METADATA_FOLDER}")
        self._filesystem.sync(first)
        return first

    def _load(self, parent: str, name: str, config: LogConfig, now_ms: int) -> PartitionLog:
        path = f"{parent}/{name}"
        contents = load_contents(self._open_files, path, config, self._clean_stops[parent].pop(name, None))
        is_metadata = name == METADATA_FOLDER
        parents = list(self._folders) if is_metadata else [parent]
        return PartitionLog(
            self._open_files, path, config, contents, now_ms, parents=parents, always_sync_parents=is_metadata
        )

    def _adopt(self, log: PartitionLog, parent: str, topic_partition: TopicPartition, spec: LogSpec) -> None:
        deleted_path = partition_folders.deleted_path(parent, topic_partition, spec.topic_id)
        self._homes[log] = _Home(self._folders[parent], deleted_path)
        self._folders[parent].log_count += 1


@contextmanager
def _starting_up() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DataFolderError(
            f"cannot use the data folder: {error}; check its permissions and free space, or choose another with "
            "--data-dir"
        ) from error
