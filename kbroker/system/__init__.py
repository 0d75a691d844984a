"""All that differs between systems in running a process: its loop, clocks, limits, signals, sockets and streams.

Both implementations offer the same names, and one is chosen at import. `posix.py` says what each name is for.
"""

import sys

if sys.platform == "win32":
    from kbroker.system.windows import *  # noqa: F403
else:
    from kbroker.system.posix import *  # noqa: F403
