"""Every API that the broker serves. ApiVersions advertises exactly these."""

from importlib import import_module

from kbroker.api.handler import Handler

_FAMILIES = [
    "discovery",
    "metadata",
    "produce",
    "fetch",
    "list_offsets",
    "topics",
    "producer_ids",
    "groups",
    "offsets",
]


def all_handlers() -> dict[int, Handler]:
    """By API key, in order."""
    members = (member for family in _FAMILIES for member in vars(import_module(f"kbroker.api.{family}")).values())
    handlers = {member.request_type.API_KEY: member for member in members if isinstance(member, Handler)}
    return dict(sorted(handlers.items()))
