"""What storage raises, besides KafkaError for a request and OSError from a sync."""


class DataFolderError(Exception):
    """A data folder cannot be used. The message is for a person: it names the cause and the way out."""


class DamagedSegment(OSError):
    """A segment holds something other than a sound batch where one should begin."""

    def __init__(self, path: str, position: int) -> None:
        super().__init__(f"{path} is damaged at byte {position}")
        self.position = position
