"""Finds a replicated log's leader epochs at start-up.

The checkpoint is stored before any snapshot or clean stop that vouches for the batches. So it has every epoch below the
recovery point, and the batches from there on give the rest.
"""

from contextlib import suppress

from kbroker_storage.disk.filesystem import FileSystem
from kbroker_storage.errors import DamagedSegment
from kbroker_storage.recovery.loading import LogContents
from kbroker_storage.segments.leader_epochs import LeaderEpochs, epoch_checkpoint, read_epoch_checkpoint
from kbroker_storage.segments.log_file import walk_headers


def recover_epochs(filesystem: FileSystem, folder: str, contents: LogContents) -> None:
    stored = read_epoch_checkpoint(filesystem, folder)
    epochs = LeaderEpochs(stored or (), 0)
    epochs.cut_to(contents.log_end_offset)
    if stored and epochs.starts_from(0) != stored:
        # Durably, before other batches take the offsets of those that are gone.
        stored = epochs.starts_from(0)
        filesystem.replace_file(*epoch_checkpoint(folder, stored))
    for segment in contents.segments:
        if stored is None or segment.base_offset >= contents.recovery_point:
            with suppress(DamagedSegment):  # the read that meets it reports it
                for _, header in walk_headers(segment.file, 0, segment.size_bytes):
                    if header.leader_epoch > epochs.latest:
                        epochs.begin(header.leader_epoch, header.base_offset)
            segment.close()
    contents.epoch_starts, contents.stored_epoch_starts = epochs.starts_from(0), stored
