"""A broker as the whole process: start it, say that it is ready, and stop it cleanly on a signal.

Standard output carries the ready lines and nothing else, so a script can wait for the first one.
"""

import asyncio
import signal
from collections.abc import Sequence
from contextlib import AsyncExitStack

import click
import uvloop

from kbroker import __version__
from kbroker.cli.terminal import BadInput, Failure, printable
from kbroker.config import BrokerConfig, Entry
from kbroker.server import Server, StartupError
from kbroker_protocol.errors import KafkaError


def run_until_signalled(config: BrokerConfig, topics: Sequence[tuple[str, int | None]], *, temp: bool) -> None:
    try:
        uvloop.run(_run(config, topics, temp))
    except StartupError as error:
        raise Failure(str(error)) from None


async def _run(config: BrokerConfig, topics: Sequence[tuple[str, int | None]], temp: bool) -> None:
    stop_asked = _watch_signals()
    async with AsyncExitStack() as cleanup:
        if temp:
            import tempfile

            folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="kbroker-"))
            config = config.with_entries(Entry("log.dirs", [folder], "--temp"))
        server = Server(config, durable=not temp)
        server.open()
        cleanup.push_async_callback(server.stop)
        for name, partitions in topics:
            try:
                server.broker.topics.ensure(name, partitions)
            except KafkaError as error:
                raise BadInput(f"--topic {name}: {error.message}") from None
        await server.start()
        click.echo("\n".join(map(printable, _ready_lines(config, server.addresses, temp))))
        await stop_asked.wait()


def _watch_signals() -> asyncio.Event:
    stop_asked = asyncio.Event()
    signals = [signal.SIGINT, signal.SIGTERM]
    # A closed terminal stops the broker too, except under nohup.
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:
        signals.append(signal.SIGHUP)
    for number in signals:
        asyncio.get_running_loop().add_signal_handler(number, stop_asked.set)
    return stop_asked


def _ready_lines(config: BrokerConfig, addresses: Sequence[tuple[str, str]], temp: bool) -> list[str]:
    (_, first_address), *others = addresses
    lines = [f"kbroker {__version__} is ready at {first_address}"]
    lines += [f"  Also at {address} ({name})" for name, address in others]
    folders = ", ".join(map(str, config.log_dirs))
    lines.append(f"  Data is in {folders}{', until the broker stops' if temp else ''}")
    lines.append("  Press Ctrl-C to stop")
    return lines
