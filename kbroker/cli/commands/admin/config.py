"""`kbroker config`: the settings of brokers, groups and topics, while the broker runs."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import wraps

import click

from kbroker.cli.commands.completion import complete_group, complete_topic
from kbroker.cli.commands.remote import (
    bootstrap_option,
    connected,
    json_option,
    key_and_value,
    protocol_string,
    whole_number,
)
from kbroker.cli.rendering.output import print_json, print_table, remark, report
from kbroker.cli.rendering.terminal import BadInput, Failure
from kbroker.client.admin import configs, topics
from kbroker.client.admin.configs import ALL_BROKERS, Kind, Owner, Source
from kbroker.client.connecting.cluster import ClusterConnection
from kbroker.client.errors import did_you_mean
from kbroker_protocol.messages.describe_configs import DescribeConfigsResourceResult

_SOURCE_WORDS: dict[int, str] = {
    Source.DYNAMIC_TOPIC_CONFIG: "topic",
    Source.DYNAMIC_GROUP_CONFIG: "group",
    Source.DYNAMIC_BROKER_CONFIG: "broker",
    Source.DYNAMIC_DEFAULT_BROKER_CONFIG: "cluster",
    Source.STATIC_BROKER_CONFIG: "start-up",
    Source.DEFAULT_CONFIG: "default",
}


def _owner_options(command: Callable[..., None]) -> Callable[..., None]:
    """The command gets the one that was chosen, as `owner`."""

    @click.option("--broker", type=whole_number(0), metavar="ID", help="One broker. By default, all brokers.")
    @click.option("-g", "--group", type=protocol_string, shell_complete=complete_group, metavar="NAME", help="A group.")
    @click.option("-t", "--topic", type=protocol_string, shell_complete=complete_topic, metavar="NAME", help="A topic.")
    @bootstrap_option
    @json_option
    @wraps(command)
    def with_owner(broker: int | None, group: str | None, topic: str | None, **others: object) -> None:
        given = (Kind.BROKER, broker), (Kind.GROUP, group), (Kind.TOPIC, topic)
        owners = [Owner(kind, str(name)) for kind, name in given if name is not None]
        if len(owners) > 1:
            raise BadInput("--broker, --group and --topic each say whose settings; pass only one of them")
        command(owner=owners[0] if owners else ALL_BROKERS, **others)

    return with_owner


@click.group()
def config() -> None:
    """Show or change the settings of brokers, groups and topics.

    \b
      kbroker config set message.max.bytes=5000000
      kbroker config set --group billing consumer.session.timeout.ms=50000
    """


@config.command("list")
@click.option("-a", "--all", "with_defaults", is_flag=True, help="Include the settings that have their defaults.")
@_owner_options
def list_settings(with_defaults: bool, owner: Owner, address: str, as_json: bool) -> None:
    """List the settings that were set, and where each comes from."""
    with connected(address) as connection:
        rows = _in_effect(connection, owner).values()
    shown = [row for row in rows if with_defaults or row.config_source != Source.DEFAULT_CONFIG]
    if as_json:
        print_json([_facts(row) for row in shown])
    elif shown:
        cells = [(row.name, _source_of(row), "(hidden)" if row.is_sensitive else row.value) for row in shown]
        print_table(["SETTING", "FROM", "VALUE"], cells)
    else:
        remark("Every setting has its default; --all shows them.")


@config.command()
@click.argument("key", type=protocol_string)
@_owner_options
def get(key: str, owner: Owner, address: str, as_json: bool) -> None:
    """Print the value of one setting."""
    with connected(address) as connection:
        rows = _in_effect(connection, owner)
    _check_known([key], rows, owner)
    if rows[key].is_sensitive:
        raise Failure(f"the broker does not reveal {key}")
    report(rows[key].value or "", _facts(rows[key]), as_json=as_json)


@config.command("set")
@click.argument("settings", type=key_and_value, nargs=-1, required=True, metavar="KEY=VALUE...")
@click.option("--force", is_flag=True, help="Send a name even if the broker does not list it.")
@_owner_options
def set_settings(settings: Sequence[tuple[str, str]], force: bool, owner: Owner, address: str, as_json: bool) -> None:
    """Change settings. All change, or none."""
    with connected(address) as connection:
        if not force:  # a broker would store a misspelt name, and report success
            _check_known(dict(settings), _in_effect(connection, owner), owner, "--force sends it anyway")
        _change(connection, owner, dict(settings), as_json)


@config.command()
@click.argument("keys", type=protocol_string, nargs=-1, required=True, metavar="KEY...")
@_owner_options
def unset(keys: Sequence[str], owner: Owner, address: str, as_json: bool) -> None:
    """Take settings back to the values that they inherit."""
    with connected(address) as connection:
        _check_known(keys, {*_in_effect(connection, owner), *configs.overrides(connection, owner)}, owner)
        _change(connection, owner, dict.fromkeys(keys), as_json)


def _change(connection: ClusterConnection, owner: Owner, changes: Mapping[str, str | None], as_json: bool) -> None:
    configs.change(connection, owner, changes)
    verb = "Unset" if None in changes.values() else "Set"
    # Without the values, which may be secrets.
    report(f"{verb} {', '.join(changes)} for {owner}.", configs.overrides(connection, owner), as_json=as_json)


def _in_effect(connection: ClusterConnection, owner: Owner) -> dict[str, DescribeConfigsResourceResult]:
    if owner == ALL_BROKERS:  # which would give only what was set for all at run time
        owner = Owner(Kind.BROKER, str(min(broker.node_id for broker in connection.metadata.brokers)))
    elif owner.kind is Kind.TOPIC:
        topics.get(connection, owner.name)  # names a near miss
    return {row.name: row for row in configs.read(connection, owner)}


def _check_known(
    keys: Iterable[str], known: Collection[str], owner: Owner, way_out: str = "`kbroker config list --all` lists them"
) -> None:
    for key in keys:
        if key not in known:
            hint = did_you_mean(key, known)
            advice = f"{hint} Otherwise, {way_out}" if hint else way_out
            raise Failure(f"there is no {owner.kind.name.lower()} setting {key}; {advice}")


def _source_of(row: DescribeConfigsResourceResult) -> str:
    return _SOURCE_WORDS.get(row.config_source, "unknown")


def _facts(row: DescribeConfigsResourceResult) -> dict[str, object]:
    return {"name": row.name, "value": row.value, "source": _source_of(row), "sensitive": row.is_sensitive}
