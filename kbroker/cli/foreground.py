"""A broker as the whole process: start it, say that it is ready, and stop it cleanly on a signal.

Standard output carries the ready lines and nothing else, so a script can wait for the first one.
"""

import asyncio
import gc
import logging
import signal
from collections.abc import Sequence
from contextlib import AsyncExitStack
from pathlib import Path

import click
import msgspec
import uvloop

from kbroker import __version__
from kbroker.broker.broker import Broker
from kbroker.cli.console_port import ConsolePlan, console_lines, open_door
from kbroker.cli.terminal import BadInput, Failure, printable
from kbroker.config import BrokerConfig, Entry, Listener
from kbroker.config.startup_topics import StartupTopic
from kbroker.control.hints import HintLog
from kbroker.server import Server, StartupError
from kbroker.web.door import Door
from kbroker_protocol.errors import KafkaError


class Plan(msgspec.Struct, frozen=True):
    """What the command line asks of a run, besides settings."""

    topics: Sequence[StartupTopic]
    seed_file: Path | None
    temp: bool
    ready_file: Path | None
    console: ConsolePlan | None


def run_until_signalled(config: BrokerConfig, plan: Plan) -> None:
    try:
        uvloop.run(_run(config, plan))
    except StartupError as error:
        raise Failure(str(error)) from None


async def _run(config: BrokerConfig, plan: Plan) -> None:
    stop_asked = _watch_signals()
    seed = None
    if plan.seed_file:
        from kbroker.cli.seed import apply_seed, read_seed

        seed = read_seed(plan.seed_file, config)
    async with AsyncExitStack() as cleanup:
        if plan.temp:
            import tempfile

            folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="kbroker-"))
            config = config.with_entries(Entry("log.dirs", [folder], "--temp"))
        server = Server(config, durable=not plan.temp)
        broker = server.open()
        cleanup.push_async_callback(server.stop)
        if logging.getLogger("kbroker").isEnabledFor(logging.INFO):
            from kbroker.control.activity_log import log_activity

            log_activity(broker)
        if seed:
            await apply_seed(seed, broker)
        for topic in plan.topics:
            _ensure_topic(broker, topic)
        if config.advertised_endpoints or config.published_host:
            from kbroker.network.stranded_clients import StrandedClients

            StrandedClients(broker).watch()
        if door := open_door(broker, plan.console) if plan.console else None:
            cleanup.push_async_callback(door.close)
        await server.start()
        hint_log = HintLog(broker, server.addresses[0][1])
        if door:
            door.answer(server.addresses[0][1], hint_log.hints)
        gc.freeze()  # later collections skip all that has been loaded, so their pauses are short
        gc.enable()
        if plan.ready_file:
            _write_ready_file(plan.ready_file, config.listeners[0], server.addresses[0][1])
            cleanup.callback(plan.ready_file.unlink, missing_ok=True)
        click.echo("\n".join(map(printable, _ready_lines(config, server.addresses, plan, door))))
        await stop_asked.wait()


def _ensure_topic(broker: Broker, topic: StartupTopic) -> None:
    if broker.topics.find(topic.name):
        return
    partition_count = topic.partition_count or broker.config.num_partitions
    try:
        broker.topics.create(topic.name, partition_count, topic.configs, reason=f"{topic.origin} named it")
    except KafkaError as error:
        raise BadInput(f"{topic.origin} {topic.name}: {error.message}") from None


def _write_ready_file(path: Path, listener: Listener, address_for_clients: str) -> None:
    """It holds the address to use from this machine, which the advertised one often is not.

    A second line tells the container's health check that the port speaks TLS.
    """
    host = "localhost" if listener.host in ("", "0.0.0.0", "::") else listener.host
    port = listener.port or address_for_clients.rpartition(":")[2]
    address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    try:
        path.write_text(f"{address}\nTLS\n" if listener.protocol.has_tls else f"{address}\n")
    except OSError as error:
        raise Failure(f"cannot write {path}: {error.strerror}; pass another --ready-file") from None


def _watch_signals() -> asyncio.Event:
    stop_asked = asyncio.Event()
    signals = [signal.SIGINT, signal.SIGTERM]
    # A closed terminal stops the broker too, except under nohup.
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:
        signals.append(signal.SIGHUP)
    for number in signals:
        asyncio.get_running_loop().add_signal_handler(number, stop_asked.set)
    return stop_asked


def _ready_lines(
    config: BrokerConfig, addresses: Sequence[tuple[str, str]], plan: Plan, door: Door | None
) -> list[str]:
    (_, first_address), *others = addresses
    lines = [f"kbroker {__version__} is ready at {first_address}"]
    lines += [f"  Also at {address} ({name})" for name, address in others]
    if config.listener_security:
        protocols = (
            f"{each.protocol} at {address}" for each, (_, address) in zip(config.listeners, addresses, strict=True)
        )
        lines.append(f"  Clients use {', '.join(protocols)}")
    lines += console_lines(config, plan.console, door)
    folders = ", ".join(map(str, config.log_dirs))
    lines.append(f"  Data is in {folders}{', until the broker stops' if plan.temp else ''}")
    lines.append("  Press Ctrl-C to stop")
    if config.sasl_users or config.ssl_local_ca:
        from kbroker.cli.client_advice import advise_clients

        lines += advise_clients(config, addresses)
    return lines
