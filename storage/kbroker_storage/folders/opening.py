"""Opens the logs of a set of data folders in two stages: first all are looked at, and only then is any changed.

Every refusal comes in the first stage. A journal is read whole there, so whoever replays it, and whenever, finds it
sound. Everything here raises OSError or DataFolderError.
"""

from collections.abc import Collection, Iterator, Mapping

from kbroker_protocol.batch import BatchHeader
from kbroker_protocol.topic_partition import TopicPartition
from kbroker_storage.disk.open_files import OpenFiles
from kbroker_storage.errors import MissingPartition
from kbroker_storage.folders import partition_folders
from kbroker_storage.folders.data_folders import DataFolders
from kbroker_storage.folders.partition_folders import METADATA_FOLDER, FolderPlan
from kbroker_storage.log_config import LogConfig
from kbroker_storage.recovery.epoch_recovery import recover_epochs
from kbroker_storage.recovery.journal_check import JournalCheck
from kbroker_storage.recovery.loading import LogContents, load_contents
from kbroker_storage.recovery.survey import CleanStop, Survey

# Of journals, between their check and their replay. Any more are read twice.
_MAX_KEPT_BYTES = 4 * 1024 * 1024


class Opening:
    def __init__(self, open_files: OpenFiles, folders: DataFolders) -> None:
        self.clean_stops = {folder.path: folder.read_clean_stops() for folder in folders}
        """By data folder and then by name, for the logs that have not been opened."""
        self._open_files = open_files
        self._folders = folders
        self._surveys: dict[str, Survey] = {}
        self._journals: set[str] = set()
        self._checked_batches: dict[str, list[tuple[BatchHeader, memoryview]]] = {}
        self._room_bytes = _MAX_KEPT_BYTES
        self._plan: FolderPlan | None = None
        self._has_begun_changes = False

    def read_metadata(self) -> Iterator[tuple[int, BatchHeader, memoryview]]:
        path = f"{self._folders.with_metadata.path}/{METADATA_FOLDER}"
        survey = self._survey(path, self._stop_of(path))
        yield from JournalCheck(survey).batches()
        self._surveys[path] = survey
        self._journals.add(path)

    def check_partitions(self, topic_ids: Mapping[TopicPartition, bytes], journals: Collection[str]) -> FolderPlan:
        try:
            plan = partition_folders.plan_folders(self._open_files.filesystem, self._folders, topic_ids)
        except MissingPartition as missing:
            self._folders.refuse_blank_ones(f"the partition {missing.folder_name}")
            raise
        for topic_partition, parent in plan.homes.items():
            path = f"{parent}/{topic_partition}"
            found_at = plan.to_restore.get(topic_partition, path)
            survey = self._surveys[path] = self._survey(found_at, self._stop_of(path))
            # An empty folder is how a person goes on without a partition that is missing.
            if topic_partition.topic in journals and (survey.names or survey.was_being_truncated):
                self._journals.add(path)
                self._check_journal(path, survey)
        self._plan = plan
        return plan

    def arrange_folders(self, topic_ids: Mapping[TopicPartition, bytes]) -> dict[TopicPartition, str]:
        """Makes the folders agree with the metadata log. Returns the data folder of each partition found."""
        plan = self._plan if self._plan and self._plan.topic_ids == topic_ids else self.check_partitions(topic_ids, ())
        self._plan = None
        self._begin_changes()
        partition_folders.reconcile(self._open_files.filesystem, self._folders, plan)
        self._folders.take_up_blank_ones()
        return plan.homes

    def load(self, parent: str, name: str, config: LogConfig) -> LogContents:
        path = f"{parent}/{name}"
        if name == METADATA_FOLDER and path not in self._surveys:
            for _ in self.read_metadata():
                pass
        self._begin_changes()
        self.clean_stops[parent].pop(name, None)
        survey, is_journal = self._surveys.pop(path), path in self._journals
        if survey.folder != path:
            survey = survey.again(path)
        if survey.accepts_loss:
            from kbroker_storage.recovery.salvage import salvage

            salvage(survey, is_journal=is_journal)
            survey = self._survey(path, None if is_journal else survey.stop)
        contents = load_contents(survey, config, is_journal=is_journal)
        contents.is_journal = is_journal
        if survey.is_replicated:
            contents.is_replicated = True
            recover_epochs(self._open_files.filesystem, path, contents)
        contents.checked_batches = self._checked_batches.pop(path, None)
        return contents

    def _check_journal(self, path: str, survey: Survey) -> None:
        batches = JournalCheck(survey).batches()
        size_bytes = sum(segment.size_bytes for segment in survey.segments)
        if size_bytes <= self._room_bytes:
            self._room_bytes -= size_bytes
            self._checked_batches[path] = [found[1:] for found in batches]
        else:
            for _ in batches:
                pass

    def _survey(self, path: str, stop: CleanStop | None) -> Survey:
        return Survey(self._open_files, path, stop, is_replicated=self._folders.is_replicated)

    def _stop_of(self, path: str) -> CleanStop | None:
        parent, _, name = path.rpartition("/")
        return self.clean_stops[parent].get(name)

    def _begin_changes(self) -> None:
        if not self._has_begun_changes:
            for folder in self._folders:
                folder.forget_clean_stops()
            self._has_begun_changes = True
