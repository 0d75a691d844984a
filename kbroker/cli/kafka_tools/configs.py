"""`kafka-configs`: settings, quotas and SCRAM users."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from decimal import Decimal

from kbroker.cli.kafka_tools.connecting import CONNECTION_OPTIONS, connect, local_broker
from kbroker.cli.kafka_tools.options import Options, ToolError
from kbroker.cli.kafka_tools.output import say
from kbroker.cli.kafka_tools.storage import Password, keep_for_first_start, starts_a_broker
from kbroker.client.admin import configs, groups, quotas, users
from kbroker.client.admin.configs import Kind, Owner, Source
from kbroker.client.connecting.cluster import ClusterConnection
from kbroker.config.entry import as_text
from kbroker.config.environment import READY_FILE_VARIABLE

_KINDS = {
    "topic": Kind.TOPIC,
    "broker": Kind.BROKER,
    "broker-logger": Kind.BROKER_LOGGER,
    "client-metrics": Kind.CLIENT_METRICS,
    "group": Kind.GROUP,
}
# The name of each on the wire, and in print.
_QUOTA_PARTS = {"user": ("user", "user-principal"), "client": ("client-id", "client-id"), "ip": ("ip", "ip")}
_OPTIONS = f"""{CONNECTION_OPTIONS} bootstrap-controller= zookeeper= describe alter all entity-type= entity-name=
    entity-default add-config= add-config-file= delete-config= force broker-defaults user-defaults client-defaults
    ip-defaults {" ".join(f"{name}=" for name in (*_KINDS, *_QUOTA_PARTS))}"""
_EVERY = quotas.ANY_NAME
_COMMA_OUTSIDE_BRACKETS = r",(?![^\[]*\])"

Entity = Mapping[str, str | None]
"""A name for each type. None is the default for all names."""


def main(arguments: Sequence[str]) -> None:
    options = Options(_OPTIONS, arguments)
    entity = _entity(options)
    if options.one_of("describe alter") == "describe":
        options.refuse("add-config add-config-file delete-config", "describe")
        with connect(options) as connection:
            (_describe_settings if entity.keys() <= _KINDS.keys() else _describe_clients)(connection, entity, options)
        return
    if _EVERY in entity.values():
        raise ToolError("An entity-name or default entity must be specified with --alter")
    changes = _changes(options)
    (_alter_passwords if changes.keys() & users.MECHANISMS.keys() else _alter)(options, entity, changes)
    if "advertised.listeners" in changes:
        _tell_testcontainers()
    kind, name = next(iter(entity.items()))
    if name is None:
        say(f"Completed updating default config for {kind}s in the cluster.")
    else:
        say(f"Completed updating config for {kind} {name}.")


def _entity(options: Options) -> Entity:
    """Each --entity-type pairs with the --entity-name or --entity-default of the same rank."""
    types = [name if name == "client-metrics" else name.removesuffix("s") for name in options.all("entity-type")]
    names = [value for name, value in options.in_order if name in ("entity-name", "entity-default")]
    entity: dict[str, str | None] = dict(zip(types, [*names, *[_EVERY] * len(types)], strict=False))
    for kind in sorted({*_KINDS, *_QUOTA_PARTS}):
        if kind in options or f"{kind}-defaults" in options:
            entity[kind] = options.one(kind)
    is_valid = entity.keys() == {"user", "client"} or (len(entity) == 1 and entity.keys() <= {*_KINDS, *_QUOTA_PARTS})
    if not is_valid or len(names) > len(types):
        raise ToolError(
            "Give one --entity-type of topics, brokers, broker-loggers, client-metrics, groups, users, clients and "
            "ips, or both users and clients, with at most one name each"
        )
    return entity


def _changes(options: Options) -> dict[str, str | None]:
    """A value that holds commas is in square brackets. None removes a setting."""
    changes: dict[str, str | None] = {}
    for names in options.all("delete-config"):
        changes |= dict.fromkeys(filter(None, map(str.strip, names.split(","))))
    changes |= {name: as_text(entry.value) for name, entry in options.properties("", "add-config-file").items()}
    for text in options.all("add-config"):
        for pair in filter(str.strip, re.split(_COMMA_OUTSIDE_BRACKETS, text)):
            name, equals, value = pair.partition("=")
            if not equals:
                raise ToolError('Invalid entity config: all configs to be added must be in the format "key=val".')
            changes[name.strip()] = value.strip().removeprefix("[").removesuffix("]").strip()
    if not changes:
        raise ToolError("At least one of --add-config, --add-config-file, or --delete-config must be specified")
    return changes


def _alter(options: Options, entity: Entity, changes: Mapping[str, str | None]) -> None:
    with connect(options) as connection:
        if entity.keys() <= _KINDS.keys():
            [(kind, name)] = entity.items()
            configs.change(connection, Owner(_KINDS[kind], name or ""), changes)
        else:
            quotas.alter(connection, _on_the_wire(entity), {name: _quota(name, changes[name]) for name in changes})


def _alter_passwords(options: Options, entity: Entity, changes: Mapping[str, str | None]) -> None:
    """Kafka 4 takes one mechanism at a time. With ZooKeeper it took both, and before the broker had started."""
    user = entity.get("user")
    if not user or len(entity) > 1 or not changes.keys() <= users.MECHANISMS.keys():
        raise ToolError("SCRAM credentials are changed for one named user, and not together with quotas")
    passwords = [Password.parse(mechanism, text, user) for mechanism, text in changes.items() if text is not None]
    if "zookeeper" in options and len(passwords) == len(changes) and starts_a_broker() and not local_broker():
        keep_for_first_start(passwords)
        if not local_broker():  # or it has started meanwhile, and may have missed them
            return
    with connect(options) as connection:
        for mechanism in (mechanism for mechanism, text in changes.items() if text is None):
            users.delete_password(connection, user, mechanism)
        for each in passwords:
            users.set_password(connection, user, each.mechanism, each.fields["password"], each.iterations)


def _tell_testcontainers() -> None:
    """Its module for Rust waits for this line in the broker's output, to which the launch script leaves a link."""
    with suppress(KeyError, OSError):
        output = os.open(f"{os.environ[READY_FILE_VARIABLE]}.output", os.O_WRONLY)
        os.write(output, b"  For Testcontainers: Checking need to trigger auto leader balancing\n")
        os.close(output)


def _quota(name: str, text: str | None) -> float | None:
    try:
        return None if text is None else float(text)
    except ValueError:
        raise ToolError(f"Cannot parse quota configuration value for {name}: {text}") from None


def _on_the_wire(entity: Entity) -> quotas.Entity:
    return {_QUOTA_PARTS[kind][0]: name for kind, name in entity.items()}


def _describe_settings(connection: ClusterConnection, entity: Entity, options: Options) -> None:
    [(word, name)] = entity.items()
    kind, wants_all = _KINDS[word], "all" in options
    existing = configs.owners(connection, kind)
    if kind is Kind.GROUP:
        existing = sorted({*existing, *(Owner(kind, group) for group in groups.list_all(connection))})
    if kind is Kind.BROKER:
        existing.append(configs.ALL_BROKERS)
    owners = existing if name == _EVERY else [Owner(kind, name or "")]
    for owner in owners:
        if owner not in existing and not (wants_all and kind is Kind.GROUP):
            say(f"The {word} '{owner.name}' doesn't exist and doesn't have dynamic config.")
            continue
        if owner == configs.ALL_BROKERS:
            say("Default configs for brokers in the cluster are:")
        else:
            say(f"{'All' if wants_all else 'Dynamic'} configs for {word} {owner.name} are:")
        for row in configs.read(connection, owner):
            if wants_all or row.config_source == owner.source:
                synonyms = ", ".join(f"{Source(it.source).name}:{it.name}={_or_null(it.value)}" for it in row.synonyms)
                say(f"  {row.name}={_or_null(row.value)} sensitive={as_text(row.is_sensitive)} synonyms={{{synonyms}}}")


def _describe_clients(connection: ClusterConnection, entity: Entity, _options: Options) -> None:
    for found, values in quotas.find(connection, _on_the_wire(entity)):
        parts = (
            f"the default {word}" if found[part] is None else f"{word} '{found[part]}'"
            for part, word in _QUOTA_PARTS.values()
            if part in found
        )
        listed = ", ".join(f"{name}={_as_in_java(value)}" for name, value in sorted(values.items()))
        say(f"Quota configs for {', '.join(parts)} are {listed}")
    if len(entity) == 1 and (user := entity.get("user")) is not None:
        for name, mechanisms in users.find(connection, [user] if user else []).items():
            listed = ", ".join(f"{mechanism}=iterations={count}" for mechanism, count in mechanisms.items())
            say(f"SCRAM credential configs for user-principal '{name}' are {listed}")


def _or_null(value: str | None) -> str:
    return "null" if value is None else value


def _as_in_java(number: float) -> str:
    if 1e-3 <= number < 1e7:
        return str(number)
    digits, _, exponent = f"{Decimal(str(number)).normalize():E}".partition("E")
    return f"{float(digits)}E{int(exponent)}"
