"""A test sees only Python's own exceptions: ValueError for a bad argument, RuntimeError for the broker's state."""

from collections.abc import Iterator
from contextlib import contextmanager

from kbroker.server import StartupError
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_storage.errors import DamagedSegment

_UNAVAILABLE = {
    ErrorCode.BROKER_NOT_AVAILABLE,
    ErrorCode.COORDINATOR_NOT_AVAILABLE,
    ErrorCode.ELIGIBLE_LEADERS_NOT_AVAILABLE,
    ErrorCode.LEADER_NOT_AVAILABLE,
    ErrorCode.NOT_ENOUGH_REPLICAS,
}


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except StartupError as error:
        raise RuntimeError(f"the node cannot start: {error}") from None
    except DamagedSegment as damage:
        raise _unreadable(damage) from None
    except KafkaError as error:
        if isinstance(error.__cause__, DamagedSegment):
            raise _unreadable(error.__cause__) from None
        raise (RuntimeError if error.code in _UNAVAILABLE else ValueError)(error.message or error.code.name) from None


def _unreadable(damage: DamagedSegment) -> RuntimeError:
    return RuntimeError(f"the broker cannot read its log: {damage}; restore the file or delete the topic")
