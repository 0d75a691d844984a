"""The environment of the apache/kafka, cp-kafka, bitnami and wurstmeister images, read as they read it.

The four agree wherever they overlap, so nothing has to guess which of them was meant. What any of them would start
with, kbroker starts with, unless a listener would then be less secure than was asked.
"""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from kbroker.config.entry import Entry, shorten
from kbroker.config.environment import ImageEnvironment, own_entries, setting_name, variables_with
from kbroker.config.kafka_images import bitnami
from kbroker.config.kafka_images.leniency import tolerate
from kbroker.config.kafka_images.listeners import FLAG, default_listeners, replace_old_listener_settings
from kbroker.config.kafka_images.security import add_security
from kbroker.config.startup_topics import parse_topic_list

_PREFIX = "KAFKA_"

_SHARED_PROPERTIES = "mnt/shared/config/server.properties"
_OWN_IMAGE = "opt/kbroker/container"
# Set-ups mount a file here, or append to it. Outside kbroker's image it would belong to a real Kafka.
_PROPERTIES_IN_THE_IMAGE = (
    "bitnami/kafka/config/server.properties",
    "opt/kafka/config/server.properties",
    "etc/kafka/kafka.properties",
)
_USUAL_DATA_FOLDER = "var/lib/kafka/data"
_DATA_FOLDER_OF_VOLUME = {"bitnami/kafka": "bitnami/kafka/data", "bitnami": "bitnami/kafka/data", "kafka": "kafka/data"}
_INIT_SCRIPTS = "docker-entrypoint-initdb.d"

_CLUSTER_ID_VARIABLES = ("CLUSTER_ID", "KAFKA_KRAFT_CLUSTER_ID")
_SHELL_VARIABLE = r"(HOSTNAME|PORT|BROKER_ID|RACK|KAFKA_\w+)_COMMAND|CUSTOM_INIT_SCRIPT"
# With no host or port, each client is told the one that it reached, which is what the command was to find out.
_PLACEHOLDERS = {"_{HOSTNAME_COMMAND}": "", "_{PORT_COMMAND}": "0"}
_LOG_LEVELS = {
    **dict.fromkeys(("ALL", "TRACE", "DEBUG"), "debug"),
    "INFO": "info",
    **dict.fromkeys(("WARN", "WARNING"), "warning"),
    **dict.fromkeys(("ERROR", "FATAL", "OFF"), "error"),
}

# What follows KAFKA_ in the variables that an image's scripts or its JVM read, and Kafka never sees.
_NOT_A_SETTING = re.compile(
    r"""(\w+_)?OPTS | (JMX|REST|LOG4J|TOOLS|KRAFT|TLS|INTER_BROKER|CREATE_TOPICS|CLIENT|SCHEMA_REGISTRY)(_\w+)?
    | VERSION | HOME | DEBUG | ENABLE_KRAFT | CERTIFICATE_PASSWORD | INITIAL_CONTROLLERS | \w+_COMMAND
    | SKIP_KRAFT_STORAGE_INIT | MOUNTED_CONF_DIR
    | CONTROLLER_(USER|PASSWORD) | ZOOKEEPER_(PROTOCOL|USER|PASSWORD|TLS_\w+) | SSL_\w+_(FILENAME|CREDENTIALS)""",
    re.VERBOSE,
)


def read_image_environment(
    environment: Mapping[str, str],
    root: Path = Path("/"),
    properties: Path | None = None,
    overrides: Sequence[Entry] = (),
) -> ImageEnvironment:
    """`root` is the top of the container's files, and `properties` a file to use instead of theirs.

    `overrides` are the command line's, and are only looked at. Raises ConfigError.
    """
    warnings: list[str] = []
    # Compose passes an empty value for a ${VARIABLE} that nobody set.
    variables = {variable: value for variable, value in variables_with("", environment).items() if value}
    bitnami.read_file_variables(variables, warnings)
    from_variables = _entries(variables)
    defaults = [default_listeners(from_variables), Entry("published.host", "localhost", FLAG), *_default_data(root)]
    entries = _entries_in_file(root, properties) | from_variables
    replace_old_listener_settings(entries)
    tolerate(entries, warnings)
    others = bitnami.OtherEntries(defaults, [*own_entries(variables), *overrides])
    add_security(entries, variables, others, root, warnings)
    # Blanks are what `variables` leaves out, and a blank is a usual separator.
    separators = environment.get("KAFKA_CREATE_TOPICS_SEPARATOR") or ","
    return ImageEnvironment(
        defaults=defaults,
        entries=list(entries.values()),
        topics=parse_topic_list(variables.get("KAFKA_CREATE_TOPICS", ""), separators, "KAFKA_CREATE_TOPICS", warnings),
        log_level=_log_level(variables, warnings),
        warnings=[*warnings, *_shell_warnings(variables, root)],
    )


def _entries(variables: Mapping[str, str]) -> dict[str, Entry]:
    entries = [Entry("cluster.id", variables[name], name) for name in _CLUSTER_ID_VARIABLES if name in variables]
    # Of two variables for one setting, bitnami's wins: only that image could have been given both.
    for variable in sorted(variables, key=lambda variable: variable.startswith(bitnami.PREFIX)):
        if name := _setting_of(variable):
            entries.append(Entry(name, _value_of(name, variables[variable]), variable))
    return {entry.name: entry for entry in entries}


def _setting_of(variable: str) -> str | None:
    if variable.startswith(bitnami.PREFIX):
        name = setting_name(variable.removeprefix(bitnami.PREFIX))
        return re.sub(r"sasl\.(ssl|plaintext)", r"sasl_\1", name)
    words = variable.removeprefix(_PREFIX)
    return setting_name(words) if words != variable and not _NOT_A_SETTING.fullmatch(words) else None


def _value_of(name: str, text: str) -> str:
    """The images write it into a properties file, where a backslash continues a line. YAML may have folded the line."""
    text = re.sub(r"\\\r?\n\s*", "", text)
    if name.endswith("jaas.config"):
        text = text.replace(" \\ ", " ")
    for placeholder, value in _PLACEHOLDERS.items():
        text = text.replace(placeholder, value)
    return text


def _entries_in_file(root: Path, chosen: Path | None) -> dict[str, Entry]:
    """The image's own files are there and empty, so the first with something in it is read."""
    usual = [_SHARED_PROPERTIES, *(_PROPERTIES_IN_THE_IMAGE if (root / _OWN_IMAGE).is_dir() else ())]
    paths = [*([chosen] if chosen else []), *filter(Path.is_file, map(root.joinpath, usual))]
    path = next((each for each in paths if not each.is_file() or each.stat().st_size), None)
    if path is None:
        return {}
    from kbroker.config.properties import read_properties

    return {entry.name: entry for entry in read_properties(path)}


def _default_data(root: Path) -> list[Entry]:
    """The volume that was mounted for one of the images. Outside a container there is none."""
    folders = [folder for volume, folder in _DATA_FOLDER_OF_VOLUME.items() if os.path.ismount(root / volume)]
    if (root / _USUAL_DATA_FOLDER).is_dir():
        folders.append(_USUAL_DATA_FOLDER)
    return [Entry("log.dir", root / folder, FLAG) for folder in folders[:1]]


def _log_level(variables: Mapping[str, str], warnings: list[str]) -> str | None:
    variable = "KAFKA_LOG4J_ROOT_LOGLEVEL"
    if (text := variables.get(variable)) is None:
        return None
    if (level := _LOG_LEVELS.get(text.partition(",")[0].strip().upper())) is None:  # appenders may follow
        warnings.append(f"{variable} is ignored: expected DEBUG, INFO, WARN or ERROR, and got {shorten(text)!r}")
    return level


def _shell_warnings(variables: Mapping[str, str], root: Path) -> list[str]:
    warnings = [
        f"{variable} is ignored: kbroker runs no shell commands; give the value itself, if the broker needs it"
        for variable in variables
        if re.fullmatch(_SHELL_VARIABLE, variable)
    ]
    if any((root / _INIT_SCRIPTS).glob("*.sh")):
        warnings.append(f"/{_INIT_SCRIPTS} is ignored: kbroker runs no shell commands; run them in an init container")
    return warnings
