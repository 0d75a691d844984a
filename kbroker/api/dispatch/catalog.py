"""Finds an API's handler. Its module is imported at the first request for it, since start-up time counts."""

from collections.abc import Mapping
from importlib import import_module

from kbroker.api.dispatch.handler import Handler
from kbroker.api.dispatch.served import SERVED
from kbroker.config.settings.node import Release
from kbroker_protocol.messages import ApiKey

SERVED_VERSIONS: dict[int, range] = {api_key: versions for api_key, (versions, _) in SERVED.items()}
"""By API key, in order."""

OLDEST_IN_KAFKA_4: Mapping[int, int] = {
    ApiKey.PRODUCE: 3,
    ApiKey.FETCH: 4,
    ApiKey.LIST_OFFSETS: 1,
    ApiKey.OFFSET_COMMIT: 2,
    ApiKey.OFFSET_FETCH: 1,
    ApiKey.CREATE_TOPICS: 2,
    ApiKey.DELETE_TOPICS: 1,
    ApiKey.DESCRIBE_ACLS: 1,
    ApiKey.CREATE_ACLS: 1,
    ApiKey.DELETE_ACLS: 1,
    ApiKey.DESCRIBE_CONFIGS: 1,
    ApiKey.ALTER_REPLICA_LOG_DIRS: 1,
    ApiKey.DESCRIBE_LOG_DIRS: 1,
}
"""For the APIs that are served here in versions that Kafka 4 dropped."""


def versions_served_as(release: Release | None) -> Mapping[int, range]:
    """By API key, those that the release has too."""
    if release is None:
        return SERVED_VERSIONS
    from kbroker.api.dispatch.releases import NEWEST_VERSIONS

    oldest, newest = OLDEST_IN_KAFKA_4 if release is Release.KAFKA_4_4 else {}, NEWEST_VERSIONS.get(release, {})
    shared = {key: range(oldest.get(key, own[0]), newest.get(key, own[-1]) + 1) for key, own in SERVED_VERSIONS.items()}
    return {key: versions for key, versions in shared.items() if versions}


def handler_for(api_key: int) -> Handler:
    module, name = SERVED[api_key][1].split(":")
    handler: Handler = getattr(import_module(f"kbroker.api.{module}"), name)
    return handler


def all_handlers() -> dict[int, Handler]:
    return {api_key: handler_for(api_key) for api_key in SERVED}
