import pytest


@pytest.mark.parametrize(
    ("slip", "advice"),
    [
        (lambda broker: broker.records(b"orders"), "a topic is named by a str"),
        (lambda broker: broker.wait_for_records(["orders"]), "a topic is named by a str"),
        (lambda broker: broker.create_topic("orders", config="compact"), "config is a mapping"),
        (lambda broker: broker.committed(None), "a group is named by a str"),
        (lambda broker: broker.wait_until_caught_up(None), "a group is named by a str"),
        (lambda broker: broker.wait_for_group("billing", timeout=None), "seconds or a timedelta"),
        (lambda broker: broker.wait_for_group("billing", timeout=-1), "0 seconds or more"),
        (lambda broker: broker.produce("orders", b"5", timestamp_ms=1.5e12), "timestamp_ms must be a whole number"),
        (lambda broker: broker.produce("orders", b"5", partition="1"), "partition must be a whole number"),
        (lambda broker: broker.produce("orders", b"5", headers={b"id": b"1"}), "a header is named by a str"),
        (lambda broker: broker.faults.disconnect("Fetch", topic=["orders"]), "a topic is named by a str"),
        (lambda broker: broker.faults.disconnect("Fetch", times=1.5), "times must be a whole number"),
    ],
)
def test_a_slip_raises_at_once_and_leaves_the_broker_sound(kafka_broker, slip, advice):
    with pytest.raises((TypeError, ValueError), match=advice):
        slip(kafka_broker)
    assert kafka_broker.produce("orders", b"5").offset == 0
    kafka_broker.stop()


def test_a_key_and_a_timeout_may_be_given_by_position(kafka_broker):
    record = kafka_broker.produce("orders", b"5", b"alice")
    assert (record.key, kafka_broker.wait_for_records("orders", 1, 0)) == (b"alice", [record])
