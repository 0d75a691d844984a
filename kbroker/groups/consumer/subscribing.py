"""Which topics a subscription stands for, and whether they have changed."""

import re
from collections.abc import Callable, Iterable, Mapping

from kbroker.groups.consumer.member import Subscription
from kbroker.groups.epochs.group import hash_of_topics
from kbroker.groups.group import KnownTopics
from kbroker_protocol.errors import ErrorCode, KafkaError


def check_escapes(regex: str) -> None:
    """Refuses the one escape that RE2 has and Kafka's RE2/J has not."""
    if r"\C" in re.findall(r"\\Q.*?(?:\\E|$)|\\.", regex, re.DOTALL):
        raise KafkaError(ErrorCode.INVALID_REGULAR_EXPRESSION, r"Kafka's regular expressions have no \C; use a dot.")


def matcher(regex: str) -> Callable[[str], object]:
    """Tests a whole name, in linear time. Raises KafkaError if this is not RE2's syntax."""
    import re2  # only those who subscribe by expression pay for its import

    options = re2.Options()
    options.log_errors, options.never_capture = False, True
    try:
        fullmatch: Callable[[str], object] = re2.compile(regex, options).fullmatch
    except re2.error as error:
        cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error.args[0]
        message = f"The subscription is not a regular expression in RE2's syntax: {cause[:200]}"
        raise KafkaError(ErrorCode.INVALID_REGULAR_EXPRESSION, message) from None
    return fullmatch


def hash_topics(
    subscriptions: Iterable[Subscription], matches: Mapping[str, frozenset[str]], topics: KnownTopics
) -> int:
    names: set[str] = set()
    for subscription in subscriptions:
        names.update(subscription.names, matches.get(subscription.regex, ()))
    return hash_of_topics(names, topics)
