"""Settings from environment variables. Each entry's origin is its variable, so that every message can name it."""

import re
from collections.abc import Mapping

import msgspec

from kbroker.config.entry import Entry
from kbroker.config.startup_topics import StartupTopic

_PREFIX = "KBROKER_"
LOG_LEVEL_VARIABLE = "KBROKER_LOG_LEVEL"
READY_FILE_VARIABLE = "KBROKER_READY_FILE"
SEED_VARIABLE = "KBROKER_SEED"
CONSOLE_HOSTS_VARIABLE = "KBROKER_CONSOLE_ALLOW_HOSTS"
CONSOLE_TOKEN_VARIABLE = "KBROKER_CONSOLE_TOKEN"
CONSOLE_URL_VARIABLE = "KBROKER_CONSOLE_URL"
NO_CONSOLE_VARIABLE = "KBROKER_NO_CONSOLE"
REGISTRY_PORT_VARIABLE = "KBROKER_REGISTRY_PORT"
TEST_CONTROLS_VARIABLE = "KBROKER_TEST_CONTROLS"
_FLAG_VARIABLES = (
    CONSOLE_HOSTS_VARIABLE,
    CONSOLE_TOKEN_VARIABLE,
    CONSOLE_URL_VARIABLE,
    NO_CONSOLE_VARIABLE,
    REGISTRY_PORT_VARIABLE,
    TEST_CONTROLS_VARIABLE,
    LOG_LEVEL_VARIABLE,
    READY_FILE_VARIABLE,
    SEED_VARIABLE,
    "KBROKER_BOOTSTRAP_SERVER",
    "KBROKER_USER",
    "KBROKER_COMMAND_CONFIG",
    "KBROKER_PURE_PYTHON",
    "KBROKER_REGISTRY_URL",
)
# These are named after their flags, and still rank below --override, as other settings' variables do.
_SHORT_NAMES = {
    "KBROKER_BROKERS": "cluster.brokers",
    "KBROKER_PORT_STEP": "cluster.port.step",
    "KBROKER_RACKS": "cluster.racks",
}

# Kubernetes gives every pod such variables for each service, and services have names like kafka, kafka-ui and kbroker.
_SERVICE_LINK = r"\w+_(SERVICE_HOST|SERVICE_PORT\w*|PORT_\d+_(TCP|UDP|SCTP)\w*)=.*|\w+_PORT=(tcp|udp|sctp)://.*"


class ImageEnvironment(msgspec.Struct, frozen=True):
    """What the variables of a Kafka image ask for."""

    defaults: list[Entry] = []
    entries: list[Entry] = []
    """Those of the properties file and the variables, which beat the defaults."""
    topics: list[StartupTopic] = []
    log_level: str | None = None
    warnings: list[str] = []


def own_entries(environment: Mapping[str, str]) -> list[Entry]:
    """The settings that `KBROKER_*` variables give."""
    return [
        Entry(_SHORT_NAMES.get(variable) or setting_name(variable.removeprefix(_PREFIX)), value, variable)
        for variable, value in variables_with(_PREFIX, environment).items()
        if variable not in _FLAG_VARIABLES
    ]


def variables_with(prefix: str, environment: Mapping[str, str]) -> dict[str, str]:
    """Those that a person set, by name, with the values that they meant."""
    return {
        variable: _unquote(value)
        for variable, value in sorted(environment.items())
        if variable.startswith(prefix) and not re.fullmatch(_SERVICE_LINK, f"{variable}={value}")
    }


def setting_name(words: str) -> str:
    """`___` stands for `-`, `__` for `_`, and `_` for a dot."""
    return re.sub("_{1,3}", lambda run: "._-"[len(run[0]) - 1], words.lower())


def _unquote(value: str) -> str:
    """Quotes that a shell would remove are passed on by `docker run --env-file` and by a compose file's list form."""
    value = value.strip()
    is_quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "'\""
    return value[1:-1].strip() if is_quoted else value
