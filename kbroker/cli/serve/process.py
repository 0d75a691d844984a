"""What only a broker that is the whole process may set: its signals, its limit on open files and its heap."""

import asyncio
import resource
import signal
import sys

_MOST_OPEN_FILES = 2**20


def raise_open_files_limit() -> None:
    """As far as the system lets it. macOS reports no hard limit, and refuses what is above its real one."""
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _MOST_OPEN_FILES if hard_limit == resource.RLIM_INFINITY else min(hard_limit, _MOST_OPEN_FILES)
    while soft_limit != resource.RLIM_INFINITY and wanted > soft_limit:
        try:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard_limit))
            break
        except (ValueError, OSError):
            wanted //= 2


def return_free_memory() -> None:
    """glibc keeps what was freed in the middle of its heap until it is asked."""
    import ctypes

    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def exit_on_signals() -> None:
    """For the time before anything is opened, when long work does not give the loop a turn."""
    for number in _stop_signals():
        signal.signal(number, lambda *_: sys.exit())


def watch_signals() -> asyncio.Event:
    stop_asked = asyncio.Event()
    for number in _stop_signals():
        asyncio.get_running_loop().add_signal_handler(number, stop_asked.set)
    return stop_asked


def _stop_signals() -> list[signal.Signals]:
    # A closed terminal stops the broker too, except under nohup.
    is_under_nohup = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
    return [signal.SIGINT, signal.SIGTERM, *([] if is_under_nohup else [signal.SIGHUP])]
