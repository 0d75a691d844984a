"""Settings, as the broker reports them."""

from collections.abc import Mapping

from msgspec import Struct

from kbroker.client.cluster import ClusterConnection
from kbroker.client.errors import check
from kbroker_protocol.messages.describe_configs import DescribeConfigsRequest, DescribeConfigsResource
from kbroker_protocol.messages.incremental_alter_configs import (
    AlterableConfig,
    AlterConfigsResource,
    IncrementalAlterConfigsRequest,
)

_TOPIC_RESOURCE, _BROKER_RESOURCE = 2, 4
_SET_ON_TOPIC = 1
_SET, _DELETE = 0, 1


class TopicSettings(Struct):
    effective: dict[str, str]
    overrides: dict[str, str]
    """Those that were set on the topic itself."""


def describe(connection: ClusterConnection, topic: str) -> TopicSettings:
    request = DescribeConfigsRequest([DescribeConfigsResource(_TOPIC_RESOURCE, topic, None)])
    [result] = connection.ask(request).results
    check(result.error_code, f"read the settings of topic '{topic}'", result.error_message)
    rows = sorted(result.configs, key=lambda row: row.name)
    return TopicSettings(
        effective={row.name: row.value or "" for row in rows},
        overrides={row.name: row.value or "" for row in rows if row.config_source == _SET_ON_TOPIC},
    )


def creates_topics_on_demand(connection: ClusterConnection) -> bool:
    return of_broker(connection, "auto.create.topics.enable") == "true"


def of_broker(connection: ClusterConnection, name: str) -> str | None:
    def attempt() -> str | None:
        [node, *_] = connection.metadata.brokers
        wanted = DescribeConfigsResource(_BROKER_RESOURCE, str(node.node_id), [name])
        [result] = connection.broker(node.node_id).call(DescribeConfigsRequest([wanted])).results
        check(result.error_code, "read the broker's settings", result.error_message)
        return next((row.value for row in result.configs if row.name == name), None)

    return connection.retrying(attempt)


def alter(connection: ClusterConnection, topic: str, changes: Mapping[str, str | None]) -> None:
    """None takes a setting back to the broker's value. All change, or none."""
    edits = [AlterableConfig(name, _DELETE if value is None else _SET, value) for name, value in changes.items()]
    request = IncrementalAlterConfigsRequest([AlterConfigsResource(_TOPIC_RESOURCE, topic, edits)])
    before = describe(connection, topic).overrides

    def attempt() -> None:
        [result] = connection.controller().call(request).responses
        check(result.error_code, f"change the settings of topic '{topic}'", result.error_message)

    def is_visible() -> bool:
        now = describe(connection, topic).overrides
        return now != before or all(_same(now.get(name), value) for name, value in changes.items())

    connection.retrying(attempt)
    connection.wait_for(is_visible, "the new settings to show")


def _same(reported: str | None, given: str | None) -> bool:
    """The broker reports a value in its own spelling: `1.0` for `1`, and `true` for `True`."""
    if reported is None or given is None:
        return reported == given
    try:
        return float(reported) == float(given)
    except ValueError:
        return reported.lower().replace(" ", "") == given.lower().replace(" ", "")
