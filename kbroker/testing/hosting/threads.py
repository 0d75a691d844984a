"""Chooses the kind of thread that a broker can run on in this process."""

import sys

from kbroker.testing.hosting.loop_thread import LoopThread


def start_loop_thread() -> LoopThread:
    """Raises RuntimeError if there is none."""
    gevent, eventlet = sys.modules.get("gevent.monkey"), sys.modules.get("eventlet.patcher")
    if gevent and gevent.is_module_patched("threading") != gevent.is_module_patched("queue"):
        raise RuntimeError(
            "the broker cannot start: gevent has patched only one of thread and queue, and Python's thread pools then "
            "hang; give patch_all() the same value for thread= and queue="
        )
    if gevent and any(map(gevent.is_module_patched, ("threading", "socket"))):
        library, start = sys.modules["gevent"], gevent.get_original("_thread", "start_new_thread")
    elif eventlet and any(map(eventlet.is_monkey_patched, ("thread", "socket"))):
        library, start = sys.modules["eventlet"], eventlet.original("_thread").start_new_thread
    else:
        return LoopThread()
    from kbroker.testing.hosting.green_thread import GreenLoopThread

    return GreenLoopThread(start, library)
