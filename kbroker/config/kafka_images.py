"""The environment of the apache/kafka, cp-kafka, bitnami and wurstmeister images, read as they read it.

The four agree wherever they overlap, so nothing has to guess which of them was meant.
"""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from kbroker.config.broker import BrokerConfig
from kbroker.config.entry import ConfigError, Entry, shorten
from kbroker.config.environment import ImageEnvironment, setting_name, variables_with
from kbroker.config.image_security import security_entries
from kbroker.config.listeners import MAX_PORT, Endpoint
from kbroker.config.setting import Setting
from kbroker.config.startup_topics import StartupTopic, parse_topic_list
from kbroker.config.value_types import Int

_FLAG = "--kafka-env"
_PREFIX = "KAFKA_"
_BITNAMI_PREFIX = "KAFKA_CFG_"
_DEFAULT_PORT = 9092

_SHARED_PROPERTIES = "mnt/shared/config/server.properties"
_USUAL_DATA_FOLDER = "var/lib/kafka/data"
_DATA_FOLDER_OF_VOLUME = {"bitnami/kafka": "bitnami/kafka/data", "bitnami": "bitnami/kafka/data", "kafka": "kafka/data"}

_CLUSTER_ID_VARIABLES = ("CLUSTER_ID", "KAFKA_KRAFT_CLUSTER_ID")
_SHELL_VARIABLES = ("HOSTNAME_COMMAND", "PORT_COMMAND", "BROKER_ID_COMMAND", "RACK_COMMAND", "CUSTOM_INIT_SCRIPT")
_HOST_PLACEHOLDER = "_{HOSTNAME_COMMAND}"
_LOG_LEVELS = {
    **dict.fromkeys(("ALL", "TRACE", "DEBUG"), "debug"),
    "INFO": "info",
    **dict.fromkeys(("WARN", "WARNING"), "warning"),
    **dict.fromkeys(("ERROR", "FATAL", "OFF"), "error"),
}

# What follows KAFKA_ in the variables that an image's scripts or its JVM read, and Kafka never sees.
_NOT_A_SETTING = re.compile(
    r"""(\w+_)?OPTS | (JMX|REST|LOG4J|TOOLS|KRAFT|TLS|INTER_BROKER|CREATE_TOPICS|CLIENT|SCHEMA_REGISTRY)(_\w+)?
    | VERSION | HOME | DEBUG | ENABLE_KRAFT | CERTIFICATE_PASSWORD | INITIAL_CONTROLLERS
    | CONTROLLER_(USER|PASSWORD) | ZOOKEEPER_(PROTOCOL|USER|PASSWORD|TLS_\w+) | SSL_\w+_(FILENAME|CREDENTIALS)""",
    re.VERBOSE,
)


def read_image_environment(environment: Mapping[str, str], root: Path = Path("/")) -> ImageEnvironment:
    """`root` is the top of the container's files. Raises ConfigError."""
    # Compose passes an empty value for a ${VARIABLE} that nobody set.
    variables = {variable: value for variable, value in variables_with("", environment).items() if value}
    entries = _entries(variables)
    entries |= {entry.name: entry for entry in security_entries(variables, entries, root)}
    properties = root / _SHARED_PROPERTIES
    return ImageEnvironment(
        defaults=[_default_listeners(entries), Entry("published.host", "localhost", _FLAG), *_default_data(root)],
        entries=list(_without_old_listener_settings(entries).values()),
        properties=properties if properties.exists() else None,
        topics=_topics(variables),
        log_level=_log_level(variables),
        warnings=[
            f"{variable} is ignored: kbroker runs no shell commands; give the value itself, if the broker needs it"
            for variable in _SHELL_VARIABLES
            if variable in variables
        ],
    )


def _entries(variables: Mapping[str, str]) -> dict[str, Entry]:
    entries = [Entry("cluster.id", variables[name], name) for name in _CLUSTER_ID_VARIABLES if name in variables]
    # Of two variables for one setting, bitnami's wins: only that image could have been given both.
    for variable in sorted(variables, key=lambda variable: variable.startswith(_BITNAMI_PREFIX)):
        if name := _setting_of(variable):
            # With no host, each client is told one that works for it, which is what the command was to find out.
            entries.append(Entry(name, variables[variable].replace(_HOST_PLACEHOLDER, ""), variable))
    return {entry.name: entry for entry in entries}


def _setting_of(variable: str) -> str | None:
    if variable.startswith(_BITNAMI_PREFIX):
        name = setting_name(variable.removeprefix(_BITNAMI_PREFIX))
        return re.sub(r"sasl\.(ssl|plaintext)", r"sasl_\1", name)
    words = variable.removeprefix(_PREFIX)
    return setting_name(words) if words != variable and not _NOT_A_SETTING.fullmatch(words) else None


def _default_listeners(entries: Mapping[str, Entry]) -> Entry:
    advertised = entries.get("advertised.listeners")
    if advertised is None or advertised.origin.startswith(_BITNAMI_PREFIX):
        return Entry("listeners", [Endpoint("PLAINTEXT", "", _DEFAULT_PORT)], _FLAG)
    endpoints = [Endpoint(one.name, "", one.port) for one in BrokerConfig.advertised_endpoints.parse(advertised)]
    return Entry("listeners", endpoints, f"{advertised.origin}, which is used as KAFKA_LISTENERS")


def _default_data(root: Path) -> list[Entry]:
    """The volume that was mounted for one of the images. Outside a container there is none."""
    folders = [folder for volume, folder in _DATA_FOLDER_OF_VOLUME.items() if os.path.ismount(root / volume)]
    if (root / _USUAL_DATA_FOLDER).is_dir():
        folders.append(_USUAL_DATA_FOLDER)
    return [Entry("log.dir", root / folder, _FLAG) for folder in folders[:1]]


def _without_old_listener_settings(entries: Mapping[str, Entry]) -> dict[str, Entry]:
    """Before Kafka 3, a host and a port could stand in for `listeners`, and another pair for the advertised ones."""
    modern = dict(entries)
    for prefix, default_port in (("", _DEFAULT_PORT), ("advertised.", 0)):
        host, port = modern.pop(f"{prefix}host.name", None), modern.pop(f"{prefix}port", None)
        if origin := " and ".join(entry.origin for entry in (host, port) if entry):
            number = Setting(port.name, Int(0, MAX_PORT), None, "").parse(port) if port else default_port
            endpoint = Endpoint("PLAINTEXT", str(host.value) if host else "", number)
            modern.setdefault(f"{prefix}listeners", Entry(f"{prefix}listeners", [endpoint], origin))
    return modern


def _topics(variables: Mapping[str, str]) -> list[StartupTopic]:
    variable = "KAFKA_CREATE_TOPICS"
    return parse_topic_list(variables.get(variable, ""), variables.get(f"{variable}_SEPARATOR", ","), variable)


def _log_level(variables: Mapping[str, str]) -> str | None:
    variable = "KAFKA_LOG4J_ROOT_LOGLEVEL"
    if variable not in variables:
        return None
    level = _LOG_LEVELS.get(variables[variable].upper())
    if level is None:
        raise ConfigError(f"{variable}: expected DEBUG, INFO, WARN or ERROR, and got {shorten(variables[variable])!r}")
    return level
