"""Finds an API's handler. Its module is imported at the first request for it, since start-up time counts."""

from importlib import import_module

from kbroker.api.dispatch.handler import Handler
from kbroker.api.dispatch.served import SERVED

SERVED_VERSIONS: dict[int, range] = {api_key: versions for api_key, (versions, _) in SERVED.items()}
"""By API key, in order. ApiVersions advertises exactly these."""


def handler_for(api_key: int) -> Handler:
    module, name = SERVED[api_key][1].split(":")
    handler: Handler = getattr(import_module(f"kbroker.api.{module}"), name)
    return handler


def all_handlers() -> dict[int, Handler]:
    return {api_key: handler_for(api_key) for api_key in SERVED}
