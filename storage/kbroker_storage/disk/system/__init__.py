"""All that differs between systems in reaching the disk. Only `FileSystem` calls it, apart from `long_path`.

Both implementations offer the same names with POSIX's meaning, and one is chosen at import.
"""

import sys

if sys.platform == "win32":
    from kbroker_storage.disk.system.windows import *  # noqa: F403
else:
    from kbroker_storage.disk.system.posix import *  # noqa: F403
