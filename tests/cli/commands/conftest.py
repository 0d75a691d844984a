"""The commands, run in this process against kbroker and against Apache Kafka."""

import json

import pytest
from click.testing import CliRunner

from kbroker.cli import main


class Commands:
    def __init__(self, address):
        self.address = address

    def attempt(self, *arguments, input=None):
        arguments = [*map(str, arguments), "-b", self.address]
        return CliRunner().invoke(main, arguments, input=input, catch_exceptions=False)

    def __call__(self, *arguments, input=None):
        """Must succeed. Returns its standard output."""
        result = self.attempt(*arguments, input=input)
        assert result.exit_code == 0, result.output
        return result.stdout

    def error(self, *arguments, input=None):
        """Must fail. Returns the last line of its standard error."""
        result = self.attempt(*arguments, input=input)
        assert result.exit_code != 0, result.output
        return result.stderr.splitlines()[-1]

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json"))

    def rows(self, *arguments):
        return [line.split() for line in self(*arguments).splitlines()]

    def produce(self, topic, records):
        self("produce", topic, "--json", input="".join(json.dumps(record) + "\n" for record in records))

    def records(self, topic, *arguments):
        return [json.loads(line) for line in self("consume", topic, "--json", *arguments).splitlines()]

    def values(self, topic, *arguments):
        return [record["value"] for record in self.records(topic, *arguments)]


@pytest.fixture(params=["kbroker", pytest.param("apache-kafka", marks=pytest.mark.full)])
def address(request):
    if request.param == "kbroker":
        return request.getfixturevalue("bootstrap")
    return request.getfixturevalue("apache_kafka").address


@pytest.fixture
def commands_at():
    return Commands


@pytest.fixture
def kbroker(address):
    return Commands(address)
