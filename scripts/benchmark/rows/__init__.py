"""Every row: each module here declares its own in `ROWS`."""

import pkgutil
from importlib import import_module

ROWS = [row for found in pkgutil.iter_modules(__path__) for row in import_module(f"{__name__}.{found.name}").ROWS]
