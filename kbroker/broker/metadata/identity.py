"""The cluster's id, its first node's id and its number of nodes, which a data folder keeps from its first start."""

import base64
import uuid
from collections.abc import Callable

import msgspec

from kbroker.broker.metadata.metadata_log import MetadataLog, StoredRecords
from kbroker.config import BrokerConfig
from kbroker_storage.errors import DataFolderError
from kbroker_storage.folders.log_manager import Identity, LogManager

_DEFAULT_NODE_ID = 1
_GENERATE_NODE_ID = -1


_CLUSTER_KIND, _SIZE_NAME = "cluster", "size"


class ClusterSize(msgspec.Struct, frozen=True):
    node_count: int


def find_identity(config: BrokerConfig, logs: LogManager, new_id: Callable[[], uuid.UUID]) -> Identity:
    """The identity that the data folder already has, or a new one. In a cluster, the node id is the first node's."""
    identity = logs.identity or Identity(
        cluster_id=config.cluster_id or _new_cluster_id(new_id), node_id=_first_node_id(config)
    )
    if config.node_id not in (None, _GENERATE_NODE_ID, identity.node_id):
        raise _mismatch(config, "node.id", config.node_id, identity.node_id)
    if config.cluster_id not in (None, identity.cluster_id):
        raise _mismatch(config, "cluster.id", config.cluster_id, identity.cluster_id)
    return identity


def check_node_count(config: BrokerConfig, stored: StoredRecords) -> None:
    """Replicas are placed for a number of nodes, so a cluster's folder opens with no other."""
    if record := stored[_CLUSTER_KIND].get(_SIZE_NAME):
        count = msgspec.json.decode(record, type=ClusterSize).node_count
        if count != config.cluster_brokers:
            raise DataFolderError(
                f"the data in {config.log_dirs[0]} belongs to a cluster of {count} brokers, not "
                f"{config.cluster_brokers}; pass --brokers {count}, or another --data-dir"
            )


def store_node_count(metadata: MetadataLog, count: int) -> None:
    table, stored = metadata.open_table(_CLUSTER_KIND, ClusterSize)
    if not stored:
        table.store(_SIZE_NAME, ClusterSize(count))


def _first_node_id(config: BrokerConfig) -> int:
    if config.node_id is None:
        return _DEFAULT_NODE_ID
    return config.reserved_broker_max_id + 1 if config.node_id == _GENERATE_NODE_ID else config.node_id


def _new_cluster_id(new_id: Callable[[], uuid.UUID]) -> str:
    text = base64.urlsafe_b64encode(new_id().bytes).decode().rstrip("=")
    return _new_cluster_id(new_id) if text.startswith("-") else text  # tools would take it for a flag


def _mismatch(config: BrokerConfig, key: str, configured: object, stored: object) -> DataFolderError:
    return DataFolderError(
        f"{key} is set to {configured}, but the data in {config.log_dirs[0]} belongs to {key}={stored}; "
        f"set {key}={stored} or pass another --data-dir"
    )
