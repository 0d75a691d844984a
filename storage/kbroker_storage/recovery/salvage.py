"""Goes on from damage that stopped a start, once a person has accepted the loss by creating a file.

That file is removed last, so a crash at any step leads here again, and it never covers later damage.
"""

import logging
from contextlib import suppress

import msgspec

from kbroker_storage.disk.filesystem import FileSystem
from kbroker_storage.errors import DamagedSegment
from kbroker_storage.producers.snapshots import snapshot_path
from kbroker_storage.recovery.cutting import keep_bytes
from kbroker_storage.recovery.journal_check import JournalCheck
from kbroker_storage.recovery.progress import Progress, progress_path
from kbroker_storage.recovery.survey import ACCEPT_LOSS_NAME, Survey
from kbroker_storage.segments.file_names import offsets_named
from kbroker_storage.segments.leader_epochs import read_epoch_start
from kbroker_storage.segments.segment import Segment
from kbroker_storage.segments.segment_swap import finish_swaps

logger = logging.getLogger("kbroker.storage")


def salvage(survey: Survey, *, is_journal: bool) -> None:
    filesystem, folder = survey.open_files.filesystem, survey.folder
    finish_swaps(filesystem, folder)
    survey = survey.again()
    if is_journal:
        check = JournalCheck(survey)
        for _ in check.batches():
            pass
        if survey.losses:
            _mend_journal(filesystem, check)
    elif survey.has_lost_progress:
        _store(filesystem, folder, Progress(_last_known_start(survey), survey.progress.gaps_until_offset))
    for loss in survey.losses:
        logger.warning("%s. Going on without what is lost, as %s/%s asks", loss, folder, ACCEPT_LOSS_NAME)
    filesystem.remove(f"{folder}/{ACCEPT_LOSS_NAME}")
    filesystem.sync(folder)


def _mend_journal(filesystem: FileSystem, check: JournalCheck) -> None:
    """The damaged batches become gaps, as if compaction had taken them. What follows them stays."""
    survey, folder = check.survey, check.survey.folder
    for segment in survey.segments:
        filesystem.sync(segment.file.path)
    for offset in offsets_named(survey.names, ".snapshot"):
        filesystem.remove(snapshot_path(folder, offset))
    filesystem.sync(folder)
    start_offset = survey.segments[0].base_offset if survey.segments else 0
    _store(filesystem, folder, Progress(start_offset, check.end_offset))
    for segment, spans in check.damaged_spans.items():
        _take_out(survey, segment, spans)


def _take_out(survey: Survey, segment: Segment, spans: list[range]) -> None:
    filesystem = survey.open_files.filesystem
    data = bytearray(segment.file.read(0, segment.size_bytes))
    for span in reversed(spans):
        kept_path = keep_bytes(survey.open_files, segment, span)
        logger.warning("%d damaged bytes of %s are kept in %s", len(span), segment.file.path, kept_path)
        del data[span.start : span.stop]
    segment.close()
    filesystem.replace_file(segment.file.path, bytes(data))


def _last_known_start(survey: Survey) -> int:
    """So that deleted records stay deleted."""
    start_offset = read_epoch_start(survey.open_files.filesystem, survey.folder) or 0
    with suppress(DamagedSegment):
        return min(start_offset, survey.end_offset(start_offset))
    return start_offset


def _store(filesystem: FileSystem, folder: str, progress: Progress) -> None:
    filesystem.replace_file(progress_path(folder), msgspec.json.encode(progress))
