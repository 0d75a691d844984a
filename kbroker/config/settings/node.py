"""Who the broker is, and where it keeps its data."""

from enum import StrEnum

from kbroker.config.setting import Setting
from kbroker.config.value_types import Choice, Folder, Int, ListOf, OrUnset, Text

_NODE_ID = OrUnset(Int(at_least=-1))
_FOLDERS = ListOf(Folder(), may_be_empty=False, skips_blanks=True)


class Release(StrEnum):
    KAFKA_2_8 = "2.8"
    KAFKA_3_9 = "3.9"
    KAFKA_4_4 = "4.4"


class NodeSettings:
    """Identity and data"""

    broker_id = Setting("broker.id", _NODE_ID, None, "The older name of `node.id`.")
    node_id = Setting(
        "node.id", _NODE_ID, None, "The broker's id. With -1, an id is generated and stored.", synonyms=(broker_id,)
    )
    cluster_id = Setting(
        "cluster.id",
        OrUnset(Text()),
        None,
        "The cluster id that clients see. If unset, an id is generated and stored. kbroker only.",
    )
    kafka_release = Setting(
        "kafka.release",
        OrUnset(Choice(Release)),
        None,
        "The release of Kafka to answer as: no API version or feature that it lacks is served. If unset, 4.4 together "
        "with the old versions that it dropped. kbroker only.",
    )
    broker_rack = Setting("broker.rack", OrUnset(Text()), None, "The rack that clients see.")
    log_dir = Setting("log.dir", _FOLDERS, "kbroker-data", "The data folder, if `log.dirs` is not set.")
    log_dirs = Setting("log.dirs", _FOLDERS, None, "The data folders.", synonyms=(log_dir,))
