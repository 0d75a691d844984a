"""The clean stop: syncs the logs that have changed, and records how each stands, so that the next start reads none."""

import logging
import os
from collections.abc import Mapping, Sequence

from kbroker_storage.disk.filesystem import FileSystem
from kbroker_storage.disk.threads import run_on_threads
from kbroker_storage.folders.data_folders import DataFolders
from kbroker_storage.log.partition_log import PartitionLog
from kbroker_storage.recovery.survey import CleanStop

logger = logging.getLogger("kbroker.storage")

_FEW_SYNCS = 4


def stop_cleanly(
    filesystem: FileSystem,
    folders: DataFolders,
    logs: Sequence[PartitionLog],
    clean_stops: Mapping[str, dict[str, CleanStop]],
) -> None:
    """`clean_stops` has those of the logs that were never opened, by data folder. A failure is only reported."""
    # All the writes come before the first sync, which on most disks then does the work of the rest.
    syncs = {log: sync for log in logs if (sync := log.begin_closing_sync())}
    unsynced = filesystem.sync_together([path for sync in syncs.values() for path in sync.paths])
    failures = run_on_threads(lambda log: syncs[log].run_after(unsynced), syncs, few=_FEW_SYNCS)
    for log in logs:
        if log in syncs:
            syncs[log].finish(log not in failures)
        parent, name = os.path.split(log.folder)
        try:
            if log in failures:
                raise failures[log]
            if stop := log.record_clean_stop():
                clean_stops[parent][name] = stop
        except OSError as error:
            logger.error("Cannot sync %s: %s", log.folder, error)
    for folder in folders:
        try:
            folder.write_clean_stops(clean_stops[folder.path])
        except OSError as error:
            logger.warning("The next start will check the logs in %s: %s", folder.path, error)
