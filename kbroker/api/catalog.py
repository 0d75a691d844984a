"""Every API that the broker serves: the handlers in this package's modules. ApiVersions advertises exactly these."""

import pkgutil
from functools import cache
from importlib import import_module

from kbroker import api
from kbroker.api.handler import Handler


@cache
def all_handlers() -> dict[int, Handler]:
    """By API key, in order."""
    modules = [import_module(f"{api.__name__}.{found.name}") for found in pkgutil.iter_modules(api.__path__)]
    handlers = [member for module in modules for member in vars(module).values() if isinstance(member, Handler)]
    return dict(sorted({handler.request_type.API_KEY: handler for handler in handlers}.items()))
