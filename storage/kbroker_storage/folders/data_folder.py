"""One data folder: its lock, format version, identity and record of a clean stop.

Nothing is written into a folder until it is known to be ours, or empty.
"""

import os
import re
from contextlib import suppress
from functools import cached_property

import msgspec

from kbroker_storage.disk.filesystem import FileSystem
from kbroker_storage.errors import DataFolderError, describe_loss
from kbroker_storage.recovery.progress import UNREADABLE_JSON
from kbroker_storage.recovery.survey import CleanStop

FORMAT_VERSION = 1
# Its logs have leader epochs and a leader's gaps, which a single broker would misread.
REPLICATED_FORMAT_VERSION = 2

FORMATTING_FILE = "kbroker.formatting"
"""What a tool leaves for the broker's next start, which may be its first."""

_FORMAT_FILE = "kbroker.format"
_IDENTITY_FILE = "meta.properties"
_CLEAN_STOP_FILE = "kbroker.clean-stop"
# What systems and people leave in a folder that they call empty, and what our own first write may leave.
_HARMLESS = (
    r"lost\+found|\.DS_Store|\._.*|\.localized|\.Trashes|\.Trash-\d+|\.fseventsd|\.Spotlight-V100|\.snapshots?"
    r"|System Volume Information|\$RECYCLE\.BIN|\$Recycle\.Bin"
    rf"|Thumbs\.db|desktop\.ini|\.gitignore|\.gitkeep|\.keep|{re.escape(_FORMAT_FILE)}\.tmp"
    rf"|{re.escape(FORMATTING_FILE)}(\.tmp)?"
)


class Identity(msgspec.Struct, frozen=True):
    cluster_id: str
    node_id: int


def resolved(name: str) -> str:
    """With no links, and with forward slashes on every system, as all of storage's paths have."""
    return os.path.realpath(name).replace(os.sep, "/")


class DataFolder:
    """Its methods raise OSError, or DataFolderError."""

    def __init__(self, filesystem: FileSystem, name: str, *, is_replicated: bool) -> None:
        """Creates the folder if need be, and locks and checks it."""
        self.name = name
        """As `log.dirs` has it, which is how clients know it."""
        self.path = resolved(name)
        self.log_count = 0
        self._version = REPLICATED_FORMAT_VERSION if is_replicated else FORMAT_VERSION
        self._filesystem = filesystem
        self._reported: dict[str, bytes] = {}
        self._has_clean_stops = False
        self._is_our_making = not filesystem.is_folder(self.path)
        if self._is_our_making and os.path.islink(name):
            raise DataFolderError(f"{name} links to {self.path}, where there is no folder; mount, restore or create it")
        if self._is_our_making:
            self._make(self.path)
        try:
            self._lock = filesystem.lock(self.path)
        except BlockingIOError:
            raise DataFolderError(
                f"{self.path} is in use by another broker; stop that one, or choose another folder with --data-dir"
            ) from None
        try:
            self.is_blank = self._check_format()
            self.identity = self._read_identity()
            # A first start may have been killed before it could sync what it had made.
            if not self.is_blank and self.identity is None:
                filesystem.sync(self.path)
            elif self.is_blank and not self._is_our_making:
                self._sync_name(self.path)
        except BaseException:
            filesystem.unlock(self.path, self._lock)
            raise

    @cached_property
    def ignores_case(self) -> bool:
        return self._filesystem.read_file(f"{self.path}/{_FORMAT_FILE.upper()}") is not None

    def space(self) -> tuple[int, int]:
        """Its disk's total and usable bytes."""
        return self._filesystem.space(self.path)

    def find_loss(self) -> str | None:
        """What has become of it, if its path no longer leads to it or it has been emptied. Never raises."""
        for path in [self.path] if self.is_blank else [self.path, f"{self.path}/{_FORMAT_FILE}"]:
            try:
                self._filesystem.inspect(path)
            except OSError as error:
                return describe_loss(path, error)
        return None

    def initialise(self) -> None:
        if not self.is_blank:
            return
        self._filesystem.replace_file(f"{self.path}/{_FORMAT_FILE}", b"%d\n" % self._version)
        if self._filesystem.read_file(f"{self.path}/.gitignore") is None:
            self._filesystem.write_file(f"{self.path}/.gitignore", b"*\n")
        self.is_blank = False

    def write_identity(self, identity: Identity) -> None:
        if identity != self.identity:
            text = f"version=1\ncluster.id={identity.cluster_id}\nnode.id={identity.node_id}\n"
            self._filesystem.replace_file(f"{self.path}/{_IDENTITY_FILE}", text.encode())
            self.identity = identity

    def read_clean_stops(self) -> dict[str, CleanStop]:
        """How each log stood at the last stop, by folder name."""
        data = self._filesystem.read_file(f"{self.path}/{_CLEAN_STOP_FILE}")
        self._has_clean_stops = data is not None
        try:
            return msgspec.json.decode(data or b"{}", type=dict[str, CleanStop])
        except UNREADABLE_JSON:
            return {}

    def forget_clean_stops(self) -> None:
        """Call before any log changes, since the record will not stay true."""
        if self._has_clean_stops:
            self._filesystem.remove(f"{self.path}/{_CLEAN_STOP_FILE}")
            self._filesystem.sync(self.path)

    def write_clean_stops(self, stops: dict[str, CleanStop]) -> None:
        """Needs no sync: if it is lost or torn, the next start checks the logs."""
        self._filesystem.write_file(f"{self.path}/{_CLEAN_STOP_FILE}", msgspec.json.encode(stops))

    def write_report(self, name: str, data: bytes) -> None:
        """Replaces a file that only others read, so that they never see half of it."""
        if self._reported.get(name) != data:
            self._filesystem.write_file(f"{self.path}/{name}.tmp", data)
            self._filesystem.rename(f"{self.path}/{name}.tmp", f"{self.path}/{name}")
            self._reported[name] = data

    def release(self) -> None:
        """Unlocks it. If a start that failed made it, it goes again, and is not in the way of the real one."""
        with suppress(OSError):
            if self._is_our_making and self.is_blank and not self._filesystem.list_folder(self.path):
                self._filesystem.remove_folder(self.path)
        self._filesystem.unlock(self.path, self._lock)

    def _make(self, path: str) -> None:
        if self._filesystem.is_folder(path):
            self._sync_name(path)
            return
        parent = os.path.dirname(path)
        if parent == path:
            raise DataFolderError(f"there is no disk at {path}; connect it, or choose another folder with --data-dir")
        self._make(parent)
        try:
            self._filesystem.make_folder(path)
        except FileExistsError:
            if not self._filesystem.is_folder(path):
                raise DataFolderError(f"{path} is not a folder; choose another with --data-dir") from None
        self._filesystem.sync(parent)

    def _sync_name(self, path: str) -> None:
        """The folder above may not be ours to read, and then we did not make this one."""
        with suppress(OSError):
            self._filesystem.sync(os.path.dirname(path))

    def _check_format(self) -> bool:
        """Returns whether the folder is blank."""
        path = f"{self.path}/{_FORMAT_FILE}"
        version = self._filesystem.read_file(path)
        if version is None:
            self._refuse_foreign_content()
            return True
        if not re.fullmatch(rb"\d{1,9}", version.strip()):
            raise DataFolderError(f"{path} should hold a format version, such as {self._version}; restore it")
        if int(version) > REPLICATED_FORMAT_VERSION:
            raise DataFolderError(
                f"{self.path} has data format {int(version)}, and this kbroker knows only up to "
                f"{REPLICATED_FORMAT_VERSION}; upgrade kbroker, or choose another folder with --data-dir"
            )
        if int(version) == REPLICATED_FORMAT_VERSION != self._version:
            raise DataFolderError(
                f"{self.path} has data format {int(version)}: it belongs to a cluster, and a single broker cannot use "
                "it; start the cluster with --brokers, or choose another folder with --data-dir"
            )
        if int(version) < self._version == REPLICATED_FORMAT_VERSION:
            raise DataFolderError(
                f"{self.path} has data format {int(version)}: it belongs to a single broker, and a cluster cannot use "
                "it; leave out --brokers, or choose another folder with --data-dir"
            )
        return False

    def _refuse_foreign_content(self) -> None:
        names = sorted(name for name in self._filesystem.list_folder(self.path) if not re.fullmatch(_HARMLESS, name))
        if names:
            content = "Apache Kafka's data" if _IDENTITY_FILE in names else f"other files, such as {names[0]!r}"
            raise DataFolderError(
                f"{self.path} is not a kbroker data folder: it holds {content}; choose a new or empty folder with "
                "--data-dir or log.dirs"
            )

    def _read_identity(self) -> Identity | None:
        path = f"{self.path}/{_IDENTITY_FILE}"
        data = self._filesystem.read_file(path)
        if data is None:
            return None
        # We wrote these lines ourselves, and importing a full parser would slow every restart.
        cluster_id = re.search(rb"^cluster\.id=([!-~]+)", data, re.MULTILINE)
        node_id = re.search(rb"^node\.id=(\d{1,10})\s*$", data, re.MULTILINE)
        if cluster_id is None or node_id is None:
            raise DataFolderError(f"{path} should have the lines cluster.id=<id> and node.id=<number>; restore it")
        return Identity(cluster_id[1].decode(), int(node_id[1]))
