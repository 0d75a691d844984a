"""`--exit-with-parent`: notices that the process which started the broker has ended, however it was killed."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

import psutil

_FLAG = "--exit-with-parent"
_CHECK_INTERVAL_S = 0.2


def call_when_parent_ends(callback: Callable[[], None]) -> None:
    try:
        watched = _launchers_and_parent()
    except psutil.NoSuchProcess:
        callback()
        return

    def check() -> None:
        if all(map(_is_alive, watched)):
            asyncio.get_running_loop().call_later(_CHECK_INTERVAL_S, check)
        else:
            callback()

    check()


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    return False


def _launchers_and_parent() -> list[psutil.Process]:
    """A launcher, such as uvx or a shell, outlives the test runner. Its command line has the broker's own in it."""
    found = []
    for process in psutil.Process().parents():
        found.append(process)
        if not any(_FLAG in word for word in process.as_dict(["cmdline"])["cmdline"] or ()):
            break
    return found
