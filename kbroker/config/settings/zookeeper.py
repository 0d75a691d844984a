"""Whether and where the broker registers in ZooKeeper."""

from kbroker.config.setting import Setting
from kbroker.config.value_types import Int, OrUnset, Text

_PORT = r"(?:6553[0-5]|655[0-2]\d|65[0-4]\d\d|6[0-4]\d{3}|[1-5]?\d{1,4})"
_SERVER = rf"\s*(?:[\w.-]+|\[[0-9A-Fa-f:.]+\])(?::{_PORT})?\s*"
_CHROOT = r"(?:/(?!\.\.?(?:/|$))[!-.0-~]+)*/?"
_CONNECT = Text("host:port pairs separated by commas, then an optional /chroot", rf"{_SERVER}(?:,{_SERVER})*{_CHROOT}")


class ZooKeeperSettings:
    """ZooKeeper"""

    zookeeper_connect = Setting(
        "zookeeper.connect",
        OrUnset(_CONNECT),
        None,
        "The address of ZooKeeper. If set, the broker registers itself and its topics there.",
    )
    zookeeper_session_timeout_ms = Setting(
        "zookeeper.session.timeout.ms", Int(at_least=1), 18_000, "How long a killed broker stays registered."
    )
    reserved_broker_max_id = Setting(
        "reserved.broker.max.id", Int(0, 2_000_000_000), 1000, "Generated broker ids count up from this one."
    )
