import pytest

from kbroker.client.errors import Refused, check
from kbroker_protocol.errors import ErrorCode


@pytest.mark.parametrize(
    ("code", "reason"), [(ErrorCode.NOT_COORDINATOR.value, "NOT_COORDINATOR"), (9999, "unknown error code 9999")]
)
def test_a_refusal_without_a_message_gives_the_name_of_the_error(code, reason):
    with pytest.raises(Refused) as refusal:
        check(code, "delete group 'billing'")
    assert str(refusal.value) == f"cannot delete group 'billing': {reason}"
