"""Every row: each module here declares its own in `ROWS`."""

import pkgutil
from importlib import import_module

# The headline comes first, in the report and in the claim on a run's time.
_FIRST = ["produce", "end_to_end", "fetch", "latency", "start", "cluster"]
_MODULES = dict.fromkeys([*_FIRST, *(found.name for found in pkgutil.iter_modules(__path__))])
ROWS = [row for name in _MODULES for row in import_module(f"{__name__}.{name}").ROWS]
