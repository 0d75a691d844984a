"""A broker as the whole process: start it, say that it is ready, and stop it cleanly on a signal.

Standard output carries the ready lines and nothing else, so a script can wait for the first one.
"""

import asyncio
import gc
import logging
import sys
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from pathlib import Path

import click
import msgspec

from kbroker import __version__
from kbroker.broker.cluster import Cluster
from kbroker.cli.rendering.terminal import BadInput, Failure, discard_output, printable
from kbroker.cli.serve.console_port import ConsolePlan, console_lines, open_console_port
from kbroker.cli.serve.http_access import HttpAccess
from kbroker.cli.serve.process import exit_on_signals, watch_signals
from kbroker.cli.serve.served_broker import ServedBroker
from kbroker.config import BrokerConfig, Entry
from kbroker.config.other_nodes import STANDS_ALONE, warn_of_other_nodes
from kbroker.config.startup_topics import StartupTopic
from kbroker.events import DataFolderLost
from kbroker.server import StartupError
from kbroker.system import new_event_loop, raise_open_files_limit, return_free_memory
from kbroker.web.port import ConsolePort, RegistryPort
from kbroker_protocol.errors import KafkaError
from kbroker_storage.disk.filesystem import FileSystem

logger = logging.getLogger(__name__)


class Plan(msgspec.Struct, frozen=True):
    """What the command line asks of a run, besides settings."""

    topics: Sequence[StartupTopic]
    seed_file: Path | None
    temp: bool
    ready_file: Path | None
    console: ConsolePlan | None
    registry_port: int | None
    """None for no Schema Registry."""
    access: HttpAccess
    as_json: bool
    exits_with_parent: bool
    may_be_formatted: bool
    """Whether the image's `kafka-storage format` may have left users in the data folder."""


def run_until_signalled(config: BrokerConfig, plan: Plan) -> None:
    raise_open_files_limit()
    if warning := warn_of_other_nodes(config):
        logger.error("%s", warning)  # so that no log level hides it
    try:
        with asyncio.Runner(loop_factory=new_event_loop) as runner:
            runner.run(_run(config, plan))
    except StartupError as error:
        raise Failure(str(error)) from None
    try:
        sys.stderr.flush()
    except OSError:
        discard_output(sys.stderr)


async def _run(config: BrokerConfig, plan: Plan) -> None:
    exit_on_signals()
    seed = None
    if plan.seed_file:
        from kbroker.cli.serve.seed import apply_seed, read_seed

        seed = read_seed(plan.seed_file, config, has_registry=plan.registry_port is not None)
    stop_asked = watch_signals()
    losses: list[DataFolderLost] = []

    def note_loss(lost: DataFolderLost) -> None:
        losses.append(lost)
        stop_asked.set()

    async with AsyncExitStack() as cleanup:
        if plan.exits_with_parent:
            from kbroker.cli.serve.parent import call_when_parent_ends

            call_when_parent_ends(stop_asked.set)
        if plan.temp:
            import tempfile

            folder = tempfile.mkdtemp(prefix="kbroker-")
            cleanup.callback(_remove_temporary_folder, folder, losses)
            config = config.with_entries(Entry("log.dirs", [folder], "--temp"))
        broker = ServedBroker(
            config,
            plan.access,
            note_loss,
            is_temporary=plan.temp,
            registry_port=plan.registry_port,
            ready_file=plan.ready_file,
        )
        cleanup.push_async_callback(broker.close)
        cluster = await broker.open()
        if seed:
            await apply_seed(seed, cluster)
            del seed  # this function lasts as long as the broker
            if not (plan.console and plan.console.test_controls):
                cluster.seeder.kept = ()
            return_free_memory()
        for topic in plan.topics:
            _ensure_topic(cluster, topic)
        if console_port := open_console_port(cluster, plan.console, plan.access) if plan.console else None:
            cleanup.push_async_callback(console_port.close)
        await broker.start()
        if console_port:
            console_port.answer(broker.addresses[0][1], broker.hints, broker.registry_port, broker)
        gc.freeze()  # later collections skip all that has been loaded, so their pauses are short
        gc.enable()
        if plan.ready_file:
            cleanup.callback(plan.ready_file.unlink, missing_ok=True)
        if plan.may_be_formatted:
            from kbroker.cli.serve.formatting import add_formatted_users

            # After the ready file: a tool that has left a user and then finds no such file can count on this.
            add_formatted_users(cluster, config.log_dirs[0])
        if plan.as_json:
            from kbroker.cli.serve.ready_json import ready_json

            lines = [ready_json(cluster, broker, plan.access, console_port)]
        else:
            lines = list(
                map(printable, _ready_lines(config, broker.addresses, plan, console_port, broker.registry_port))
            )
        _announce(lines, _first_line(broker.addresses), stop_asked if plan.exits_with_parent else None)
        await stop_asked.wait()
    if losses:
        raise Failure(
            f"{losses[0].cause}, so the broker has stopped. Put the data folder back to go on with its records, or "
            "start again without it for an empty broker"
        )


def _remove_temporary_folder(folder: str, losses: Sequence[DataFolderLost]) -> None:
    with suppress(OSError):
        if losses:  # whatever is there now may be somebody else's
            Path(folder).rmdir()
        else:
            FileSystem().remove_folder(folder)


def _ensure_topic(cluster: Cluster, topic: StartupTopic) -> None:
    if cluster.topics.find(topic.name):
        return
    partition_count = topic.partition_count or cluster.config.num_partitions
    reason = f"{topic.origin} named it"
    try:
        cluster.topics.create(
            topic.name, partition_count, topic.configs, reason=reason, replicas=topic.replication_factor
        )
    except KafkaError as error:
        if not topic.is_optional:
            raise BadInput(f"{topic.origin} {topic.name}: {error.message}") from None
        logger.warning("%s: %r is not created: %s", topic.origin, topic.name, error.message)


def _announce(lines: Sequence[str], summary: str, orphaned: asyncio.Event | None) -> None:
    try:
        click.echo("\n".join(lines))
    except OSError as error:
        discard_output(sys.stdout)
        if orphaned and isinstance(error, BrokenPipeError):  # the parent ended before it could be watched
            orphaned.set()
        else:
            logger.warning("Cannot write to standard output (%s), but still serving: %s", error.strerror, summary)


def _first_line(addresses: Sequence[tuple[str, str]]) -> str:
    return f"kbroker {__version__} is ready at {addresses[0][1]}"


def _ready_lines(
    config: BrokerConfig,
    addresses: Sequence[tuple[str, str]],
    plan: Plan,
    console_port: ConsolePort | None,
    registry_port: RegistryPort | None,
) -> list[str]:
    lines = [_first_line(addresses)]
    lines += [f"  Also at {address} ({name})" for name, address in addresses[1:]]
    if config.listener_security:
        protocols = (
            f"{each.protocol} at {address}" for each, (_, address) in zip(config.listeners, addresses, strict=True)
        )
        lines.append(f"  Clients use {', '.join(protocols)}")
    lines += console_lines(config, plan.console, plan.access, console_port)
    if registry_port:
        lines.append(f"  Schema Registry at {registry_port.options.scheme}://localhost:{registry_port.port}")
        if plan.access.is_token_new:
            lines.append(f"    It takes a user's password, or the token {plan.access.token}")
    folders = ", ".join(map(str, config.log_dirs))
    lines.append(f"  Data is in {folders}{', until the broker stops' if plan.temp else ''}")
    if warn_of_other_nodes(config):
        lines.append(f"  {STANDS_ALONE}, although its settings name other nodes; the log says what to do")
    lines.append("  Press Ctrl-C to stop")
    if config.sasl_users or config.ssl_local_ca:
        from kbroker.cli.serve.client_advice import advise_clients

        lines += advise_clients(config, addresses)
    return lines
