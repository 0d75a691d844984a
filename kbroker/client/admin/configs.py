"""The settings of topics, brokers and groups, as the broker reports them."""

from collections.abc import Mapping
from enum import IntEnum
from typing import NamedTuple

from msgspec import Struct

from kbroker.client.connecting.cluster import ClusterConnection
from kbroker.client.connecting.connection import Connection
from kbroker.client.errors import ClientError, check
from kbroker_protocol.messages.describe_configs import (
    DescribeConfigsRequest,
    DescribeConfigsResource,
    DescribeConfigsResourceResult,
)
from kbroker_protocol.messages.incremental_alter_configs import (
    AlterableConfig,
    AlterConfigsResource,
    IncrementalAlterConfigsRequest,
)
from kbroker_protocol.messages.list_config_resources import ListConfigResourcesRequest

_SET, _DELETE = 0, 1


class Kind(IntEnum):
    """What can have settings, numbered as on the wire."""

    TOPIC = 2
    BROKER = 4
    BROKER_LOGGER = 8
    CLIENT_METRICS = 16
    GROUP = 32


class Source(IntEnum):
    """Where a value comes from, named as Kafka's tools print it."""

    UNKNOWN = 0
    DYNAMIC_TOPIC_CONFIG = 1
    DYNAMIC_BROKER_CONFIG = 2
    DYNAMIC_DEFAULT_BROKER_CONFIG = 3
    STATIC_BROKER_CONFIG = 4
    DEFAULT_CONFIG = 5
    DYNAMIC_BROKER_LOGGER_CONFIG = 6
    DYNAMIC_CLIENT_METRICS_CONFIG = 7
    DYNAMIC_GROUP_CONFIG = 8


_OWN_SOURCES = {
    Kind.TOPIC: Source.DYNAMIC_TOPIC_CONFIG,
    Kind.BROKER: Source.DYNAMIC_BROKER_CONFIG,
    Kind.BROKER_LOGGER: Source.DYNAMIC_BROKER_LOGGER_CONFIG,
    Kind.CLIENT_METRICS: Source.DYNAMIC_CLIENT_METRICS_CONFIG,
    Kind.GROUP: Source.DYNAMIC_GROUP_CONFIG,
}


class Owner(NamedTuple):
    """A broker's name is its id."""

    kind: Kind
    name: str

    def __str__(self) -> str:
        return "all brokers" if self == ALL_BROKERS else f"{self.kind.name.lower().replace('_', ' ')} '{self.name}'"

    @property
    def source(self) -> Source:
        """That of the values which were set on it."""
        return Source.DYNAMIC_DEFAULT_BROKER_CONFIG if self == ALL_BROKERS else _OWN_SOURCES[self.kind]


ALL_BROKERS = Owner(Kind.BROKER, "")
"""Holds the defaults that were set for every broker."""


class TopicSettings(Struct):
    effective: dict[str, str]
    overrides: dict[str, str]
    """Those that were set on the topic itself."""


def read(connection: ClusterConnection, owner: Owner) -> list[DescribeConfigsResourceResult]:
    """Every setting in order of name, with its synonyms. A secret's value is None."""
    request = DescribeConfigsRequest([DescribeConfigsResource(*owner, None)], include_synonyms=True)
    if _is_one_broker(owner):
        [result] = connection.retrying(lambda: _broker_of(connection, owner).call(request)).results
    else:
        [result] = connection.ask(request).results
    check(result.error_code, f"read the settings of {owner}", result.error_message)
    return sorted(result.configs, key=lambda row: row.name)


def overrides(connection: ClusterConnection, owner: Owner) -> dict[str, str | None]:
    """The settings that were set on the owner itself. A secret's value is None."""
    return {row.name: row.value for row in read(connection, owner) if row.config_source == owner.source}


def owners(connection: ClusterConnection, kind: Kind) -> list[Owner]:
    """Every topic or broker, but only the groups that have settings."""
    response = connection.ask(ListConfigResourcesRequest([kind]))
    check(response.error_code, "list what has settings")
    return sorted(Owner(kind, found.resource_name) for found in response.config_resources)


def change(connection: ClusterConnection, owner: Owner, changes: Mapping[str, str | None]) -> None:
    """None takes a setting back to the value that it inherits. All change, or none."""
    edits = [AlterableConfig(name, _DELETE if value is None else _SET, value) for name, value in changes.items()]
    request = IncrementalAlterConfigsRequest([AlterConfigsResource(*owner, edits)])
    before = overrides(connection, owner)
    # The cluster's default for this one is always listed, so its removal may not show.
    awaited = [each for each in changes.items() if (owner, *each) != (ALL_BROKERS, "min.insync.replicas", None)]

    def attempt() -> None:
        broker = _broker_of(connection, owner) if _is_one_broker(owner) else connection.controller()
        [result] = broker.call(request).responses
        check(result.error_code, f"change the settings of {owner}", result.error_message)

    def is_visible() -> bool:
        now = overrides(connection, owner)
        return now != before or all(_shows(now, *change) for change in awaited)

    connection.retrying(attempt)
    connection.wait_for(is_visible, "the new settings to show")


def describe(connection: ClusterConnection, topic: str) -> TopicSettings:
    rows = read(connection, Owner(Kind.TOPIC, topic))
    return TopicSettings(
        effective={row.name: row.value or "" for row in rows},
        overrides={row.name: row.value or "" for row in rows if row.config_source == Source.DYNAMIC_TOPIC_CONFIG},
    )


def alter(connection: ClusterConnection, topic: str, changes: Mapping[str, str | None]) -> None:
    change(connection, Owner(Kind.TOPIC, topic), changes)


def wait_until_everywhere(connection: ClusterConnection, topic: str, settings: Mapping[str, str]) -> None:
    """Each broker learns of a change in its own time, and `alter` waits for only one of them."""
    request = DescribeConfigsRequest([DescribeConfigsResource(Kind.TOPIC, topic, list(settings))])

    def all_have_them() -> bool:
        results = [broker.call(request).results[0] for broker in connection.every_broker()]
        return all(settings.items() <= {row.name: row.value for row in each.configs}.items() for each in results)

    connection.wait_for(lambda: connection.retrying(all_have_them), f"every broker to have the settings of '{topic}'")


def creates_topics_on_demand(connection: ClusterConnection) -> bool:
    return of_broker(connection, "auto.create.topics.enable") == "true"


def of_broker(connection: ClusterConnection, name: str) -> str | None:
    def attempt() -> str | None:
        [node, *_] = connection.metadata.brokers
        wanted = DescribeConfigsResource(Kind.BROKER, str(node.node_id), [name])
        [result] = connection.broker(node.node_id).call(DescribeConfigsRequest([wanted])).results
        check(result.error_code, "read the broker's settings", result.error_message)
        return next((row.value for row in result.configs if row.name == name), None)

    return connection.retrying(attempt)


def _is_one_broker(owner: Owner) -> bool:
    return owner.kind in (Kind.BROKER, Kind.BROKER_LOGGER) and owner != ALL_BROKERS


def _broker_of(connection: ClusterConnection, owner: Owner) -> Connection:
    running = [str(broker.node_id) for broker in connection.metadata.brokers]
    if owner.name not in running:
        raise ClientError(f"no running broker has the id '{owner.name}'; the ids are {', '.join(running)}")
    return connection.broker(int(owner.name))


def _shows(now: Mapping[str, str | None], name: str, given: str | None) -> bool:
    """The broker hides a secret's value, and reports others in its own spelling: `1.0` for `1`, `true` for `True`."""
    if given is None or (reported := now.get(name)) is None:
        return (name in now) == (given is not None)
    try:
        return float(reported) == float(given)
    except ValueError:
        return reported.lower().replace(" ", "") == given.lower().replace(" ", "")
