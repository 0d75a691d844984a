"""Settings that kbroker refuses elsewhere, and that one of the images starts with. Each becomes what it means there."""

import re

from msgspec.structs import replace

from kbroker.config.broker import BrokerConfig
from kbroker.config.entry import ConfigError, Entry, as_text
from kbroker.config.kafka_images.listeners import FLAG

_RETENTION_TIMES = ("log.retention.ms", "log.retention.minutes", "log.retention.hours")
_ASSIGNOR_CLASS = r"org\.apache\.kafka\.coordinator\.group\.assignor\.(Uniform|Range)Assignor"
_CONTROLLER = "CONTROLLER"


def tolerate(entries: dict[str, Entry], warnings: list[str]) -> None:
    _respell_old_values(entries)
    _settle_controller(entries)
    _keep_valid_super_users(entries, warnings)
    node_id, broker_id = _text(entries, "node.id"), _text(entries, "broker.id")
    if node_id and broker_id not in ("", "-1", node_id):
        warnings.append(entries.pop("broker.id").locate(f"broker.id is ignored, since node.id is {node_id}"))


def _respell_old_values(entries: dict[str, Entry]) -> None:
    for name in _RETENTION_TIMES:
        if re.fullmatch(r"-[0-9]+", _text(entries, name)):
            entries[name] = replace(entries[name], value=-1)
    if entry := entries.get("group.consumer.assignors"):
        names = re.sub(_ASSIGNOR_CLASS, lambda found: found[1].lower(), as_text(entry.value))
        entries[entry.name] = replace(entry, value=names)
    if entry := entries.get("zookeeper.connect"):
        entries[entry.name] = replace(entry, value=re.sub(r"^,+|,+(?=,|/|$)", "", as_text(entry.value)))


def _settle_controller(entries: dict[str, Entry]) -> None:
    protocols = BrokerConfig.listener_security_protocol_map.resolve(entries)
    if _text(entries, "process.roles").lower() == "controller":
        # Other services wait for its port, so that is served as an ordinary listener.
        names = BrokerConfig.controller_listener_names.resolve(entries)
        plain = {name.upper(): "PLAINTEXT" for name in names if not re.search("SSL|SASL", name.upper())}
        entries.pop("controller.listener.names", None)
        entries["listener.security.protocol.map"] = Entry("listener.security.protocol.map", plain | protocols, FLAG)
    elif f"{_CONTROLLER}://" in _text(entries, "listeners") and _CONTROLLER not in protocols:
        # The properties file of bitnami's image names it.
        entries.setdefault("controller.listener.names", Entry("controller.listener.names", _CONTROLLER, FLAG))


def _keep_valid_super_users(entries: dict[str, Entry], warnings: list[str]) -> None:
    """To Kafka, `User:a,User:b` is one principal that nobody is."""
    if (entry := entries.get("super.users")) is None:
        return
    valid: list[str] = []
    for principal in as_text(entry.value).split(";"):
        try:
            valid += BrokerConfig.super_users.parse(replace(entry, value=principal))
        except ConfigError as error:
            warnings.append(f"{error}. It is ignored")
    entries[entry.name] = replace(entry, value=valid)


def _text(entries: dict[str, Entry], name: str) -> str:
    return as_text(entries[name].value) if name in entries else ""
