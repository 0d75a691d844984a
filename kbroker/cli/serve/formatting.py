"""What the image's `kafka-storage format` leaves in a data folder, for the broker to take in when it starts."""

import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from kbroker.config import BrokerConfig, ConfigError, Entry
from kbroker.config.environment import ImageEnvironment
from kbroker.security.scram_credential import ScramCredential
from kbroker_storage.folders.data_folder import FORMATTING_FILE

if TYPE_CHECKING:
    from kbroker.broker.cluster import Cluster


class Formatting(msgspec.Struct):
    cluster_id: str | None = None
    credentials: dict[str, dict[str, ScramCredential]] = {}
    """By mechanism and user."""


def read_formatting(folder: Path) -> Formatting:
    """Raises ConfigError."""
    path = folder / FORMATTING_FILE
    try:
        return msgspec.json.decode(path.read_bytes(), type=Formatting)
    except (FileNotFoundError, NotADirectoryError):
        return Formatting()
    except (OSError, msgspec.DecodeError) as error:
        raise ConfigError(f"cannot read {path}: {error}") from None


def write_formatting(folder: Path, formatting: Formatting) -> None:
    """Raises ConfigError."""
    unfinished = folder / f"{FORMATTING_FILE}.tmp"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        unfinished.write_bytes(msgspec.json.encode(formatting))
        unfinished.replace(folder / FORMATTING_FILE)
    except OSError as error:
        raise ConfigError(f"cannot write to {folder}: {error.strerror}") from None


def stored_cluster_id(folder: Path) -> str | None:
    """None if no broker has used the folder. A cluster has a folder inside it for each node."""
    for path in (folder / "meta.properties", *folder.glob("node*/meta.properties")):
        with suppress(OSError):
            if found := re.search(r"^cluster\.id=(.+)$", path.read_text(errors="replace"), re.MULTILINE):
                return found[1]
    return None


def with_cluster_id(config: BrokerConfig, image: ImageEnvironment) -> BrokerConfig:
    """A folder keeps its id, as in Kafka's images, whose variable is only for formatting. Adds to their warnings."""
    folder, given = config.log_dirs[0], config.entries.get("cluster.id")
    formatted_id = read_formatting(folder).cluster_id
    cluster_id = stored_cluster_id(folder) or config.cluster_id or formatted_id
    if cluster_id == config.cluster_id or (given and given not in image.entries):
        return config
    if given:
        image.warnings.append(given.locate(f"the data in {folder} keeps its own cluster id, {cluster_id}"))
    return config.with_entries(Entry("cluster.id", cluster_id, str(folder)))


def add_formatted_users(cluster: "Cluster", folder: Path) -> None:
    """Only once, so that a password which is changed later stays changed."""
    for mechanism, credentials in read_formatting(folder).credentials.items():
        for user, credential in credentials.items():
            cluster.scram_credentials.store(mechanism, user, credential)
    (folder / FORMATTING_FILE).unlink(missing_ok=True)
