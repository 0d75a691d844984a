"""What only a broker that is the whole process may set: its signals."""

import asyncio
import signal
import sys

from kbroker.system import call_on_signal, stop_signals


def exit_on_signals() -> None:
    """For the time before anything is opened, when long work does not give the loop a turn."""
    for number in stop_signals():
        signal.signal(number, lambda *_: sys.exit())


def watch_signals() -> asyncio.Event:
    stop_asked = asyncio.Event()
    for number in stop_signals():
        call_on_signal(asyncio.get_running_loop(), number, stop_asked.set)
    return stop_asked
