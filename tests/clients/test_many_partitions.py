"""The number of partitions is not bound by the number of open files."""

import contextlib

import pytest

from tests.support.clients import Client, Driver, Record
from tests.support.libraries import CONFLUENT_KAFKA
from tests.support.processes import BrokerProcess


@pytest.mark.parametrize("count", [400, pytest.param(5000, marks=pytest.mark.full)])
def test_many_partitions_work_with_256_open_files_through_a_crash(tmp_path, topic, count):
    def one_record_each(word):
        return [Record(f"{word} {partition}", partition=partition) for partition in range(count)]

    with contextlib.ExitStack() as stack:
        broker = stack.enter_context(BrokerProcess(tmp_path, open_files_limit=256))
        driver = Driver(CONFLUENT_KAFKA)
        stack.callback(driver.kill)
        client = stack.enter_context(Client(driver, broker.address))
        client.create_topic(topic, count)
        assert client.produce(topic, before := one_record_each("before")) == [0] * count

        broker.kill()
        broker.start()

        assert client.produce(topic, after := one_record_each("after")) == [1] * count
        received = client.consume(topic, 2 * count, range(count))

    assert sorted((r.partition, r.value) for r in received) == sorted((r.partition, r.value) for r in before + after)
