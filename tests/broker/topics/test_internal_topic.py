import pytest


@pytest.mark.parametrize("settings", [{"offsets.topic.num.partitions": 50}])
def test_a_key_belongs_to_the_partition_that_javas_hash_gives(broker):
    offsets_topic = broker.server.cluster.internal_topics["__consumer_offsets"]
    # The third hashes to the lowest int32, and the last is two UTF-16 code units.
    expected = {"": 0, "hello": 99162322 % 50, "polygenelubricants": 0, "consumer": 567770122 % 50, "😀": 1772899 % 50}
    assert {key: offsets_topic.partition_for(key) for key in expected} == expected
