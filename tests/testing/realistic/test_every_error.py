"""Every error that can be injected, with each narrowing, against a request of its API."""

import pytest

from kbroker.api.dispatch.faults.real_events import REAL_EVENTS
from kbroker.control.diagnosis.timeline import error_codes
from kbroker.control.faults.carried_errors import carried_errors
from kbroker.control.faults.fault_rules import NAME_PARTITIONS
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages import ApiKey
from tests.security.requests import NOTHING_SHOWN, rows

# What a group's coordinator really says.
TOLD_OTHERWISE = {
    (ApiKey.HEARTBEAT, ErrorCode.COORDINATOR_LOAD_IN_PROGRESS): ErrorCode.NONE,
    (ApiKey.TXN_OFFSET_COMMIT, ErrorCode.PRODUCER_FENCED): ErrorCode.INVALID_PRODUCER_EPOCH,
}
# Or the whole request would fail, for want of its group or its session.
PRELUDES = {
    ApiKey.OFFSET_DELETE: ApiKey.OFFSET_COMMIT,
    ApiKey.SHARE_ACKNOWLEDGE: ApiKey.SHARE_FETCH,
    ApiKey.DELETE_SHARE_GROUP_OFFSETS: ApiKey.ALTER_SHARE_GROUP_OFFSETS,
}


def test_every_real_event_can_be_injected():
    assert all(ErrorCode[name] in carried_errors(api) for api, events in REAL_EVENTS.items() for name in events)


@pytest.mark.full
@pytest.mark.parametrize(
    ("realistic", "narrowing"), [(False, {}), (True, {}), (True, {"topic": "t"}), (True, {"partition": 0})], ids=str
)
def test_an_error_is_in_the_reply_or_says_what_it_waits_for(kafka_broker, connect, realistic, narrowing):
    wire, requests = connect(), {}
    topic_id = wire.create_topic("t").topic_id
    for row in sorted(rows("t", topic_id), key=lambda row: row.refusal is NOTHING_SHOWN):
        requests.setdefault(row.request.API_KEY, row.request)
    requests[ApiKey.DELETE_TOPICS] = rows("t", topic_id)[-1].request
    requests[ApiKey.DELETE_TOPICS].topic_names = []
    fired = set()
    for api in sorted(requests, key=lambda api: api == ApiKey.DELETE_TOPICS):
        for code in sorted(carried_errors(api)):
            try:
                fault = kafka_broker.faults.error(ApiKey(api).name, code.name, realistic=realistic, **narrowing)
            except ValueError:
                break
            if api in PRELUDES:
                wire.call(requests[PRELUDES[api]])
            codes = set(error_codes(wire.call(requests[api])))
            if fault.fired:
                fired.add(api)
                assert (TOLD_OTHERWISE.get((api, code), code) if realistic else code) in codes, fault
            elif api in fired or not narrowing:
                assert "Kafka gives it only to" in repr(fault)
            fault.cancel()
    assert fired >= (NAME_PARTITIONS if narrowing else set(requests))
