"""What storage raises, besides KafkaError for a request and OSError from a sync."""

import errno

from kbroker_protocol.errors import KafkaError

OUT_OF_DESCRIPTORS = (errno.EMFILE, errno.ENFILE)


class DataFolderError(Exception):
    """A data folder cannot be used. The message is for a person: it names the cause and the way out."""


class MissingPartition(DataFolderError):
    """No data folder has a partition that the metadata log lists."""

    def __init__(self, message: str, folder_name: str) -> None:
        super().__init__(message)
        self.folder_name = folder_name


class IndexesNotReady(KafkaError):
    """A look-up needs indexes that are being rebuilt. Nothing has changed, so try it again later."""


class LastingFault(OSError):
    """Trying again is of no use, or not safe, until the next start."""


class DamagedSegment(LastingFault):
    """A segment holds something other than a sound batch where one should begin."""

    def __init__(self, path: str, position: int) -> None:
        super().__init__(f"{path} is damaged at byte {position}")
        self.path = path
        self.position = position


class Replaced(LastingFault):
    """A path of the broker's leads to a file or folder that is not the broker's."""

    def __init__(self, path: str) -> None:
        super().__init__(f"{path} was replaced while the broker ran")


def describe_loss(path: str, error: OSError) -> str | None:
    """For an error in looking at `path`. None if the error may pass, and says nothing about what is there."""
    if isinstance(error, Replaced):
        return str(error)
    is_gone = error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ESTALE)
    return f"{path} was deleted or moved while the broker ran" if is_gone else None
