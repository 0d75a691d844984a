"""`kbroker serve`: from arguments to checked settings. Nothing is created or opened until all of them have passed."""

import gc
import logging
import os
import re
from collections.abc import Sequence
from pathlib import Path

import click

from kbroker.cli.rendering.terminal import BadInput, argument_type, log_to_stderr
from kbroker.cli.serve.settings import load_config, read_image
from kbroker.config import BrokerConfig, ConfigError, Entry
from kbroker.config.environment import (
    CONSOLE_HOSTS_VARIABLE,
    CONSOLE_TOKEN_VARIABLE,
    LOG_LEVEL_VARIABLE,
    NO_CONSOLE_VARIABLE,
    READY_FILE_VARIABLE,
    REGISTRY_PORT_VARIABLE,
    SEED_VARIABLE,
    TEST_CONTROLS_VARIABLE,
    ImageEnvironment,
    variables_with,
)
from kbroker.config.listeners import MAX_PORT
from kbroker.config.settings.cluster import MAX_BROKERS
from kbroker.config.startup_topics import StartupTopic, parse_topic_flag

logger = logging.getLogger(__name__)

_REGISTRY_PORT = 8081


@argument_type
def _parse_override(text: str) -> Entry:
    name, equals, value = text.partition("=")
    if not equals or not name.strip():
        shown = re.sub(r"[^\w.-].*", "...", text, flags=re.DOTALL)  # what follows the name may be a secret
        raise ValueError(f"expected KEY=VALUE, such as num.partitions=3, and got {shown!r}")
    return Entry(name.strip(), value, "--override")


@argument_type
def _parse_user(text: str) -> str:
    name, _, password = text.partition(":")
    if not name.strip() or not password.strip():
        raise ValueError("expected NAME:PASSWORD, such as alice:secret")
    return text


@argument_type
def _parse_host_names(text: str) -> list[str]:
    names = text.lower().replace(",", " ").split()
    if wrong := [name for name in names if not re.fullmatch(r"[a-z0-9_.-]+", name)]:
        raise ValueError(f"expected a host's name with no scheme or port, such as kafka, and got {wrong[0]!r}")
    return names


def _show_settings(ctx: click.Context, _option: click.Parameter, wanted: bool) -> None:
    if not wanted:
        return
    from kbroker.config.reference import broker_areas, describe_default

    formatter = ctx.make_formatter()
    for title, rows in broker_areas().items():
        with formatter.section(title):
            formatter.write_dl([(row.name, f"{row.help} [default: {describe_default(row)}]") for row in rows])
    click.echo(formatter.getvalue(), nl=False)
    ctx.exit()


@click.command()
@click.argument("properties", required=False, type=click.Path(path_type=Path), metavar="[server.properties]")
@click.option("--port", type=click.IntRange(0, MAX_PORT), metavar="PORT", help="9092 by default; 0 picks a free one.")
@click.option(
    "--data-dir", metavar="FOLDER", help=f"Where the data is kept; ./{BrokerConfig.log_dir.default} by default."
)
@click.option("--temp", is_flag=True, help="Keep the data in a temporary folder, and delete it on exit.")
@click.option(
    "--brokers",
    type=click.IntRange(1, MAX_BROKERS),
    metavar="N",
    help="Run a cluster of this many brokers, with real replication; 1 by default. Also KBROKER_BROKERS.",
)
@click.option(
    "--port-step",
    "step",
    type=click.IntRange(1, MAX_PORT),
    metavar="STEP",
    help="How far each broker's ports lie above the previous broker's; the smallest step that works by default.",
)
@click.option("--racks", metavar="RACK,...", help="Racks, which the brokers take in turn, such as a,b,c.")
@click.option(
    "--topic",
    "topics",
    type=argument_type(parse_topic_flag),
    multiple=True,
    metavar="NAME[:PARTITIONS[:REPLICAS]]",
    help="Create this topic, unless it exists. May be repeated.",
)
@click.option(
    "--seed",
    type=click.Path(path_type=Path),
    envvar=SEED_VARIABLE,
    show_envvar=True,
    metavar="FILE",
    help="Create the topics and records in this TOML file; topics that exist stay as they are.",
)
@click.option(
    "--user",
    "users",
    type=_parse_user,
    multiple=True,
    metavar="NAME:PASSWORD",
    help="Require SASL login (PLAIN or SCRAM), and add this user. May be repeated.",
)
@click.option("--tls", is_flag=True, help="Serve TLS, with a certificate from a CA that is made in the data folder.")
@click.option(
    "--override",
    "overrides",
    type=_parse_override,
    multiple=True,
    metavar="KEY=VALUE",
    help="A setting, by its Kafka name. May be repeated.",
)
@click.option(
    "--kafka-env", is_flag=True, help="Read KAFKA_* variables as Kafka's images do, and listen on every interface."
)
@click.option(
    "--console-port",
    type=click.IntRange(0, MAX_PORT),
    metavar="PORT",
    help="The port of the console, its API and /metrics; 9644 by default, or a free one with --port 0.",
)
@click.option(
    "--console-allow-host",
    "console_hosts",
    type=_parse_host_names,
    multiple=True,
    envvar=CONSOLE_HOSTS_VARIABLE,
    show_envvar=True,
    metavar="NAME",
    help="Another host name that the console and the Schema Registry answer to. May be repeated.",
)
@click.option(
    "--console",
    "wants_console",
    is_flag=True,
    help=f"Serve the console even with security on. It needs a token: printed, or set in {CONSOLE_TOKEN_VARIABLE}.",
)
@click.option("--no-console", is_flag=True, envvar=NO_CONSOLE_VARIABLE, show_envvar=True, help="Serve no console.")
@click.option(
    "--registry", is_flag=True, help=f"Serve a Schema Registry on port {_REGISTRY_PORT}, or a free one with --port 0."
)
@click.option(
    "--registry-port",
    type=click.IntRange(0, MAX_PORT),
    metavar="PORT",
    help=f"Serve a Schema Registry on this port; 0 picks a free one. Also {REGISTRY_PORT_VARIABLE}.",
)
@click.option(
    "--test-controls",
    is_flag=True,
    envvar=TEST_CONTROLS_VARIABLE,
    show_envvar=True,
    help="Let HTTP callers inject faults, crash brokers, move time and reset. --temp implies it.",
)
@click.option(
    "--ready-file",
    type=click.Path(dir_okay=False, path_type=Path),
    envvar=READY_FILE_VARIABLE,
    show_envvar=True,
    metavar="FILE",
    help="Write the address of one running broker to this file when it is ready.",
)
@click.option("--json", "as_json", is_flag=True, help="When ready, print one line of JSON with every address.")
@click.option("--exit-with-parent", is_flag=True, help="Stop when the process that started the broker ends.")
@click.option(
    "--log-level",
    type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
    envvar=LOG_LEVEL_VARIABLE,
    show_envvar=True,
    help="How much is logged to standard error; warning by default.",
)
@click.option(
    "--help-settings",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_show_settings,
    help="List the settings and exit.",
)
def serve(
    properties: Path | None,
    port: int | None,
    data_dir: str | None,
    temp: bool,
    brokers: int | None,
    step: int | None,
    racks: str | None,
    topics: Sequence[StartupTopic],
    seed: Path | None,
    users: Sequence[str],
    tls: bool,
    overrides: Sequence[Entry],
    kafka_env: bool,
    console_port: int | None,
    console_hosts: Sequence[list[str]],
    wants_console: bool,
    no_console: bool,
    registry: bool,
    registry_port: int | None,
    test_controls: bool,
    ready_file: Path | None,
    as_json: bool,
    exit_with_parent: bool,
    log_level: str | None,
) -> None:
    """Run the broker, or a cluster of them, until Ctrl-C or SIGTERM.

    If a setting is given twice, the first of these wins: its own flag, --override, KBROKER_*, the properties file.
    """
    if temp and data_dir is not None:
        raise BadInput("--temp deletes the data and --data-dir keeps it; pass only one of them")
    flags = [
        Entry("cluster.brokers", brokers, "--brokers"),
        Entry("cluster.port.step", step, "--port-step"),
        Entry("cluster.racks", racks, "--racks"),
        Entry("sasl.users", users, "--user"),
        Entry("ssl.local.ca", tls, "--tls"),
    ]
    overrides = [*overrides, *(flag for flag in flags if flag.value)]
    try:
        image = read_image(properties, overrides) if kafka_env else ImageEnvironment()
        config = load_config(None if kafka_env else properties, image, overrides, port, data_dir)
        if may_be_formatted := kafka_env and not temp:
            from kbroker.cli.serve.formatting import with_cluster_id

            config = with_cluster_id(config, image)
    except ConfigError as error:
        raise BadInput(str(error)) from None
    if registry_port is None:
        registry_port = _implied_registry_port(config, registry)
    log_to_stderr(log_level or image.log_level or "warning")
    for warning in (*image.warnings, *config.warnings()):
        logger.warning("%s", warning)

    gc.disable()  # until the broker is ready: loading makes many objects and no garbage
    try:
        from kbroker.cli.serve.console_port import ConsolePlan
        from kbroker.cli.serve.foreground import Plan, run_until_signalled
        from kbroker.cli.serve.http_access import chosen_token, http_access

        token = chosen_token(os.environ)
        console_plan = ConsolePlan(
            is_asked_for=wants_console or test_controls or console_port is not None or token is not None,
            port=console_port,
            test_controls=test_controls or temp,
        )
        allowed_hosts = frozenset(name for names in console_hosts for name in names)
        access = http_access(config, serves_every_interface=kafka_env, allowed_hosts=allowed_hosts, token=token)
        console = None if no_console else console_plan
        run_until_signalled(
            config,
            Plan(
                [*topics, *image.topics],
                seed,
                temp,
                ready_file,
                console,
                registry_port,
                access,
                as_json,
                exit_with_parent,
                may_be_formatted,
            ),
        )
    finally:
        gc.enable()


def _implied_registry_port(config: BrokerConfig, is_asked_for: bool) -> int | None:
    # Not click's `envvar`, since Kubernetes sets this variable to a URL for a service named kbroker-registry.
    if text := variables_with(REGISTRY_PORT_VARIABLE, os.environ).get(REGISTRY_PORT_VARIABLE):
        if not re.fullmatch("[0-9]{1,5}", text) or int(text) > MAX_PORT:
            raise BadInput(f"{REGISTRY_PORT_VARIABLE} must be a port from 0 to {MAX_PORT}, and not {text!r}")
        return int(text)
    if not is_asked_for:
        return None
    return _REGISTRY_PORT if config.listeners[0].port else 0
