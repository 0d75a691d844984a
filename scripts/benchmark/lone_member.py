"""The only member of a classic group, request by request, so that no client's back-off is on the clock."""

from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.find_coordinator import FindCoordinatorRequest
from kbroker_protocol.messages.join_group import JoinGroupRequest, JoinGroupRequestProtocol, JoinGroupResponse
from kbroker_protocol.messages.sync_group import SyncGroupRequest, SyncGroupRequestAssignment
from tests.support.waiting import wait_until
from tests.support.wire import Wire

_SESSION_MS = 600_000


def join_alone(wire: Wire, group: str) -> JoinGroupResponse:
    request = JoinGroupRequest(group, _SESSION_MS, _SESSION_MS, "", None, "bench", [JoinGroupRequestProtocol("all")])

    def has_coordinator() -> bool:
        return bool(wire.call(FindCoordinatorRequest(group), 3).error_code == ErrorCode.NONE)

    def join() -> JoinGroupResponse | None:
        response: JoinGroupResponse = wire.call(request, 7)
        request.member_id = response.member_id
        return response if response.error_code == ErrorCode.NONE else None

    wait_until(has_coordinator, "a coordinator", interval_s=0.001)
    joined: JoinGroupResponse = join() or wait_until(join, "a join", interval_s=0.001)
    assignments = [SyncGroupRequestAssignment(joined.member_id, b"all")]
    synced = wire.call(SyncGroupRequest(group, joined.generation_id, joined.member_id, assignments=assignments), 4)
    assert (synced.error_code, synced.assignment) == (ErrorCode.NONE, b"all"), synced
    return joined
