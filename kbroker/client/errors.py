"""Why a call failed, in words for the person who made it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from kbroker_protocol.errors import NOT_SYNCED, ErrorCode

_ALREADY_DONE = ". Already done:"


class ClientError(Exception):
    """The message names the cause and, where there is one, the way out."""


class ConnectionFailed(ClientError):
    """No answer came. A request that was already sent may have been carried out."""


class Unreachable(ConnectionFailed):
    def __init__(self, address: str, reason: str) -> None:
        self.reason = reason
        super().__init__(
            f"cannot reach a broker at {address} ({reason}); start one with `kbroker`, or give its address with -b"
        )


class AuthenticationFailed(ClientError):
    """One side does not accept the other's credentials, so trying again is no use."""


class Refused(ClientError):
    """The broker answered with an error code."""

    def __init__(self, code: int, action: str, explanation: str | None = None) -> None:
        self.code = code
        self.reason = explanation or _name_of(code)
        super().__init__(f"cannot {action}: {self.reason}")


class NotSynced(ClientError):
    """The broker answered with an error code, and has made the change all the same."""

    def __init__(self, action: str) -> None:
        super().__init__(f"the request to {action} is not safely stored. {NOT_SYNCED}")


class NotFound(ClientError):
    def __init__(self, kind: str, name: str, existing: Iterable[str]) -> None:
        way_out = did_you_mean(name, existing) or f"`kbroker {kind}s list` shows those that do"
        super().__init__(f"{kind} '{name}' does not exist; {way_out}")


class NoSuchPartition(ValueError):
    def __init__(self, topic: str, partition: int, partition_count: int) -> None:
        has = "only partition 0" if partition_count == 1 else f"partitions 0 to {partition_count - 1}"
        super().__init__(f"there is no partition {partition}: topic '{topic}' has {has}")


def check(code: int, action: str, explanation: str | None = None) -> None:
    if code != ErrorCode.NONE:
        raise NotSynced(action) if explanation == NOT_SYNCED else Refused(code, action, explanation)


@contextmanager
def after(steps_done: Sequence[str]) -> Iterator[None]:
    """For work in several steps: a failure also says which have been done by then."""
    try:
        yield
    except ClientError as error:
        if steps_done:
            joint = "," if _ALREADY_DONE in str(error) else _ALREADY_DONE
            error.args = (f"{str(error).rstrip('.')}{joint} {', '.join(steps_done)}.",)
        raise


def did_you_mean(name: str, candidates: Iterable[str]) -> str:
    """Empty if nothing is close."""
    from difflib import get_close_matches

    by_lower_case = {candidate.lower(): candidate for candidate in candidates}
    close = get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.7)
    return f"did you mean '{by_lower_case[close[0]]}'?" if close else ""


def _name_of(code: int) -> str:
    try:
        return ErrorCode(code).name
    except ValueError:
        return f"unknown error code {code}"
