"""Running `kbroker copy`, and looking at both sides."""

from click.testing import CliRunner

from kbroker.cli import main
from kbroker.client.admin import configs, groups, topics
from kbroker.client.connecting.cluster import ClusterConnection
from kbroker_protocol.topic_partition import TopicPartition


class Copier:
    def __init__(self, source, target, *options):
        self.arguments = ["copy", "--from", source, "--to", target, *options]

    def attempt(self, *arguments, env=None):
        return CliRunner().invoke(main, [*self.arguments, *map(str, arguments)], env=env, catch_exceptions=False)

    def __call__(self, *arguments, env=None):
        """Must succeed. Returns all that it printed."""
        result = self.attempt(*arguments, env=env)
        assert result.exit_code == 0, result.output
        return result.output

    def error(self, *arguments):
        result = self.attempt(*arguments)
        assert result.exit_code != 0, result.output
        return result.stderr.splitlines()[-1]


def contents(broker, topic):
    """All but the offsets, by partition."""
    records = sorted(broker.records(topic), key=lambda record: (record.partition, record.offset))
    return [(each.partition, each.key, each.value, each.headers, each.timestamp_ms) for each in records]


def values(broker, topic):
    return [value for _, _, value, _, _ in contents(broker, topic)]


def topic_names(broker):
    with ClusterConnection(broker.bootstrap_servers) as connection:
        return topics.names(connection)


def settings_of(broker, topic):
    with ClusterConnection(broker.bootstrap_servers) as connection:
        return configs.describe(connection, topic).overrides


def commit(broker, group, topic, *offsets):
    """An offset for each partition."""
    with ClusterConnection(broker.bootstrap_servers) as connection:
        groups.commit(connection, group, {TopicPartition(topic, index): each for index, each in enumerate(offsets)})
