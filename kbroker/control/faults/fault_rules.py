"""From the names that a person gave to a fault that can fire. Whatever could not raises ValueError, saying why."""

from collections.abc import Collection, Mapping
from typing import TypeVar

from kbroker.config.value_types import INT_MAX
from kbroker.control.faults.carried_errors import carried_errors
from kbroker.faults import Effect, FaultRule, api_name
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages import ApiKey

ChoiceT = TypeVar("ChoiceT")

NAME_PARTITIONS = frozenset(
    ApiKey[name]
    for name in """PRODUCE FETCH LIST_OFFSETS OFFSET_FOR_LEADER_EPOCH METADATA DELETE_RECORDS DESCRIBE_PRODUCERS
        OFFSET_COMMIT OFFSET_FETCH OFFSET_DELETE TXN_OFFSET_COMMIT ADD_PARTITIONS_TO_TXN SHARE_FETCH
        SHARE_ACKNOWLEDGE""".split()  # noqa: SIM905 (a list would take a line for each)
)
_NEVER_THROTTLED = frozenset({ApiKey.SASL_HANDSHAKE, ApiKey.SASL_AUTHENTICATE, ApiKey.DESCRIBE_QUORUM})


def find_api(name: str, served: Collection[int]) -> ApiKey:
    return _choose("API", name, {api_name(key): ApiKey(key) for key in served})


def find_error(name: str) -> ErrorCode:
    return _choose("error", name, {code.name: code for code in ErrorCode if code})


def check_rule(rule: FaultRule) -> None:
    api, carried = api_name(rule.api_key), carried_errors(rule.api_key)
    if rule.code and rule.code not in carried:
        choices = ", ".join(sorted(code.name for code in carried))
        raise ValueError(f"Kafka never answers {api} with {rule.code.name}; choose one of {choices}")
    if rule.effect is Effect.THROTTLE and rule.api_key in _NEVER_THROTTLED:
        raise ValueError(f"a reply to {api} has no throttle time; delay it instead")
    if rule.effect is Effect.THROTTLE and not 1 <= rule.delay_ms <= INT_MAX:
        raise ValueError(f"a throttle lasts from 1 to {INT_MAX} ms, not {rule.delay_ms}")
    # A request can be refused for a topic or a group when it names one.
    if rule.topic is not None and ErrorCode.TOPIC_AUTHORIZATION_FAILED not in carried:
        raise ValueError(f"{api} requests cannot be filtered by topic; leave it out, or filter by client id")
    if rule.partition is not None and rule.api_key not in NAME_PARTITIONS:
        raise ValueError(f"{api} requests cannot be filtered by partition; leave it out, or filter by client id")
    if rule.group is not None and ErrorCode.GROUP_AUTHORIZATION_FAILED not in carried:
        raise ValueError(f"{api} requests cannot be filtered by group; leave it out, or filter by client id")
    if rule.times is not None and rule.times < 1:
        raise ValueError(f"times must be at least 1, not {rule.times}")


def _choose(kind: str, name: str, choices: Mapping[str, ChoiceT]) -> ChoiceT:
    """`OffsetCommit` and `OFFSET_COMMIT` are the same name."""
    by_letters = {_letters(choice): choice for choice in choices}
    if choice := by_letters.get(_letters(str(name))):
        return choices[choice]
    import difflib

    if nearest := difflib.get_close_matches(_letters(str(name))[:100], by_letters, n=3, cutoff=0.55):
        guesses = " or ".join(repr(by_letters[letters]) for letters in nearest)
        raise ValueError(f"there is no {kind} named {name!r}; did you mean {guesses}?")
    raise ValueError(f"there is no {kind} named {name!r}; choose one of {', '.join(sorted(choices))}")


def _letters(name: str) -> str:
    return name.replace("_", "").lower()
