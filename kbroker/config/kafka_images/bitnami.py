"""What only bitnami's image has: variables for users, a folder of its own, and values in files."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from kbroker.config.broker import BrokerConfig
from kbroker.config.entry import ConfigError, Entry, as_text
from kbroker.config.listeners import prefix_of
from kbroker.config.text_file import read_text

PREFIX = "KAFKA_CFG_"

# The variables for the users and for their passwords, with that image's defaults.
_CLIENT_LOGIN = {"KAFKA_CLIENT_USERS": "user", "KAFKA_CLIENT_PASSWORDS": "bitnami"}
_CONTROLLER_LOGIN = {"KAFKA_CONTROLLER_USER": "controller_user", "KAFKA_CONTROLLER_PASSWORD": "bitnami"}
_FILE_VARIABLE = r"""(KAFKA_(?:CLIENT_(?:USERS|PASSWORDS) | (?:INTER_BROKER|CONTROLLER|ZOOKEEPER)_(?:USER|PASSWORD)
    | CERTIFICATE_PASSWORD | TLS_(?:TYPE|CLIENT_AUTH) | KRAFT_CLUSTER_ID | OPTS | CFG_SASL_ENABLED_MECHANISMS))_FILE"""
_CONFIG_FOLDERS = ("bitnami/kafka/config", "opt/bitnami/kafka/config")


class OtherEntries(NamedTuple):
    """Those that the broker gets besides the entries of the image's variables."""

    weaker: Sequence[Entry]
    stronger: Sequence[Entry]


def read_file_variables(variables: dict[str, str], warnings: list[str]) -> None:
    """`X_FILE` names a file that holds the value of `X`."""
    for match in filter(None, [re.fullmatch(_FILE_VARIABLE, variable, re.VERBOSE) for variable in variables]):
        try:
            variables[match[1]] = read_text(Path(variables.pop(match[0]))).strip()
        except ConfigError as error:
            if match[1] not in variables:  # the image would fall back on a default, such as a password that all know
                raise ConfigError(f"{match[0]}: {error}") from None
            warnings.append(f"{match[0]} is ignored: {error}")


def add_users(
    entries: dict[str, Entry], variables: Mapping[str, str], others: OtherEntries, root: Path, warnings: list[str]
) -> None:
    """For a broker that has a SASL listener. Raises ConfigError."""
    if jaas_file := find_config(root, "kafka_jaas.conf"):
        entries.setdefault(BrokerConfig.jaas_file.name, Entry(BrokerConfig.jaas_file.name, jaas_file, str(jaas_file)))
    roles = entries.get("process.roles")
    login = _CONTROLLER_LOGIN if roles and as_text(roles.value).lower() == "controller" else _CLIENT_LOGIN
    of_users, of_passwords = login
    missing = [variable for variable in login if variable not in variables]
    # Everybody knows the default password, so a broker that can do without it does not get it.
    everything = [*others.weaker, *entries.values(), *others.stronger]
    if len(missing) == len(login) and (not _has_bitnamis_listeners(entries) or _are_enough(everything)):
        return
    if of_passwords in missing and _has_logins(everything):
        if of_users in variables:
            warnings.append(f"{of_users} is ignored, since {of_passwords} is not set")
        return
    warnings += [f"{name} is not set, so it is {login[name]!r}, as in bitnami's image" for name in missing]
    users, passwords = (re.findall(r"[^,;\s]+", variables.get(*pair)) for pair in login.items())
    if len(users) != len(passwords):
        raise ConfigError(
            f"{of_users} lists {len(users)} and {of_passwords} lists {len(passwords)}; give one for each user"
        )
    logins = dict(zip(users, passwords, strict=True))
    entries["sasl.users"] = Entry("sasl.users", logins, of_users)
    user, password = (variables.get(f"KAFKA_INTER_BROKER_{part}") for part in ("USER", "PASSWORD"))
    if user and password:
        listener = entries.get("inter.broker.listener.name")
        name = prefix_of(as_text(listener.value) if listener else "INTERNAL") + "sasl.users"
        if listener or "INTERNAL:" in as_text(entries.get("listeners", Entry("", "")).value).upper():
            entries[name] = Entry(name, logins | {user: password}, "KAFKA_INTER_BROKER_USER")


def _has_bitnamis_listeners(entries: Mapping[str, Entry]) -> bool:
    return any(entry.origin.startswith(PREFIX) for name, entry in entries.items() if name.endswith("listeners"))


def _are_enough(entries: Sequence[Entry]) -> bool:
    """To start with. SCRAM needs no user yet, and PLAIN does."""
    try:
        BrokerConfig(entries)
    except ConfigError:
        return False
    return True


def _has_logins(entries: Sequence[Entry]) -> bool:
    return any(entry.name.endswith(("jaas.config", "login.config", "sasl.users")) for entry in entries)


def find_config(root: Path, name: str) -> Path | None:
    """A file that was mounted where that image looks."""
    return next((path for folder in _CONFIG_FOLDERS if (path := root / folder / name).is_file()), None)
