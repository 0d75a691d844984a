from aiokafka.partitioner import DefaultPartitioner
from hypothesis import given

from kbroker_protocol.partitioner import partition_for_key
from tests.support.strategies import byte_strings, numbers


@given(byte_strings(max_size=40), numbers(1, 1000))
def test_a_key_goes_where_another_port_of_javas_partitioner_puts_it(key, partition_count):
    partitions = list(range(partition_count))
    assert partition_for_key(key, partition_count) == DefaultPartitioner()(key, partitions, partitions)
