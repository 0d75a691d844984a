import pytest

from kbroker_protocol.messages.join_group import JoinGroupRequest, JoinGroupRequestProtocol
from kbroker_protocol.messages.sync_group import SyncGroupRequest


@pytest.mark.parametrize(("fetches", "is_named"), [(False, True), (True, False)])
def test_kafka_python_is_named_if_it_joins_again_and_never_fetches(kafka_broker, connect, fetches, is_named):
    kafka_broker.produce("orders", b"5")
    kafka_broker.create_topic("invoices")
    wire = connect("kafka-python-3.0.13")
    subscription = b"\0\0" + b"\0\0\0\1" + b"\0\6orders" + b"\0\0\0\0"
    member_id = ""
    for _ in range(2):
        protocols = [JoinGroupRequestProtocol("range", subscription)]
        join = JoinGroupRequest("billing", 60_000, 60_000, member_id, protocol_type="consumer", protocols=protocols)
        joined = wire.call(join, 3)
        member_id = joined.member_id
        assert not wire.call(SyncGroupRequest("billing", joined.generation_id, member_id), 2).error_code
    if fetches:
        wire.fetch("orders")
    with pytest.raises(AssertionError) as failure:
        kafka_broker.wait_for_records("invoices", timeout=0)
    assert ("loses its assignment if a poll() times out" in str(failure.value)) is is_named
