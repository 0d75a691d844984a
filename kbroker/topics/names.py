"""What a topic may be called. A legal name is also a safe folder name."""

import re

from kbroker_protocol.errors import ErrorCode, KafkaError

CLUSTER_METADATA = "__cluster_metadata"
CONSUMER_OFFSETS = "__consumer_offsets"
TRANSACTION_STATE = "__transaction_state"
SHARE_GROUP_STATE = "__share_group_state"
SCHEMAS = "_schemas"  # the Schema Registry's, which to Kafka is a topic like any other
INTERNAL_TOPICS = frozenset({CONSUMER_OFFSETS, TRANSACTION_STATE, SHARE_GROUP_STATE})

MAX_NAME_CHARS = 249
_ILLEGAL_CHARACTER = re.compile(r"[^a-zA-Z0-9._-]")


def check_topic_name(name: str) -> None:
    if not name:
        problem = "A topic name cannot be empty."
    elif name in (".", ".."):
        problem = f"A topic cannot be named {name!r}."
    elif len(name) > MAX_NAME_CHARS:
        problem = f"A topic name has at most {MAX_NAME_CHARS} characters, and this one has {len(name)}."
    elif illegal := _ILLEGAL_CHARACTER.search(name):
        problem = f"Topic name {name!r} contains {illegal[0]!r}; use only ASCII letters, digits, '.', '_' and '-'."
    else:
        return
    raise KafkaError(ErrorCode.INVALID_TOPIC_EXCEPTION, problem)


def collision_key(name: str) -> str:
    """Kafka's metric names cannot tell '.' from '_', so it lets no two topics differ by that alone."""
    return name.replace(".", "_")
