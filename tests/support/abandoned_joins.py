"""A group in which a client was given a member id, and hung up without using it."""

from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.join_group import JoinGroupRequest, JoinGroupRequestProtocol
from tests.support.waiting import wait_until
from tests.support.wire import Wire

_LONG_MS = 600_000


def generation_after_an_abandoned_join(address):
    """Another client joins, and then sets off a rebalance. Returns when that has ended."""

    def join(wire, member_id="", subscription=b"first"):
        request = JoinGroupRequest(
            group_id="billing",
            session_timeout_ms=_LONG_MS,
            rebalance_timeout_ms=_LONG_MS,
            member_id=member_id,
            protocol_type="workers",
            protocols=[JoinGroupRequestProtocol("any", subscription)],
        )

        def answer():
            response = wire.call(request)
            return None if response.error_code == ErrorCode.NOT_COORDINATOR else response

        return wait_until(answer, "a join that chaos lets through")

    with Wire(address) as staying:
        member_id = join(staying).member_id
        with Wire(address) as leaving:
            assert join(leaving).error_code == ErrorCode.MEMBER_ID_REQUIRED
            assert join(staying, member_id).generation_id == 1
        return join(staying, member_id, b"second").generation_id
