"""Kafka's error codes in words: what each means for the person whose client was given it."""

from kbroker_protocol.errors import ErrorCode

_RETRIED = "Clients try again by themselves."
_DENIAL_LOGGED = "The broker's log names the permission."
_MEANINGS = {
    ErrorCode.UNKNOWN_SERVER_ERROR: "The broker failed unexpectedly; see its log.",
    ErrorCode.OFFSET_OUT_OF_RANGE: "The offset is not in the log, so auto.offset.reset decides where to go on.",
    ErrorCode.CORRUPT_MESSAGE: "A batch is damaged, or its checksum is wrong.",
    ErrorCode.UNKNOWN_TOPIC_OR_PARTITION: "The topic or partition does not exist.",
    ErrorCode.UNKNOWN_TOPIC_ID: "The topic has been deleted since the client learned of it.",
    ErrorCode.LEADER_NOT_AVAILABLE: f"The partition has no leader yet. {_RETRIED}",
    ErrorCode.NOT_LEADER_OR_FOLLOWER: f"This broker does not lead the partition. {_RETRIED}",
    ErrorCode.REQUEST_TIMED_OUT: "The work did not finish in the time that the client allowed.",
    ErrorCode.MESSAGE_TOO_LARGE: "A batch is larger than the topic's max.message.bytes.",
    ErrorCode.RECORD_LIST_TOO_LARGE: "A batch is larger than the topic's segment.bytes.",
    ErrorCode.NOT_ENOUGH_REPLICAS: "Fewer replicas are in sync than the topic's min.insync.replicas.",
    ErrorCode.FENCED_LEADER_EPOCH: f"The partition has had an election since the client asked. {_RETRIED}",
    ErrorCode.UNKNOWN_LEADER_EPOCH: f"This broker has not heard of the partition's latest election. {_RETRIED}",
    ErrorCode.INVALID_TIMESTAMP: "A record's timestamp is further from now than the topic allows.",
    ErrorCode.INVALID_RECORD: "A record was refused. For example, a compacted topic needs keys.",
    ErrorCode.INVALID_TOPIC_EXCEPTION: "The topic's name is not valid, or the topic is the broker's own.",
    ErrorCode.TOPIC_ALREADY_EXISTS: "A topic of that name exists already.",
    ErrorCode.INVALID_REPLICATION_FACTOR: "It asked for more replicas than there are brokers.",
    ErrorCode.KAFKA_STORAGE_ERROR: "The broker could not read or write its disk; see its log.",
    ErrorCode.COORDINATOR_LOAD_IN_PROGRESS: f"The coordinator is still loading. {_RETRIED}",
    ErrorCode.COORDINATOR_NOT_AVAILABLE: f"The coordinator is not available. {_RETRIED}",
    ErrorCode.NOT_COORDINATOR: f"This broker is not the coordinator. {_RETRIED}",
    ErrorCode.REBALANCE_IN_PROGRESS: "The group is rebalancing, and the member must join again.",
    ErrorCode.ILLEGAL_GENERATION: "The group has rebalanced without this member, which must join again.",
    ErrorCode.UNKNOWN_MEMBER_ID: "The group has dropped this member, often for missing heartbeats or polls.",
    ErrorCode.FENCED_INSTANCE_ID: "Another consumer has joined with the same group.instance.id.",
    ErrorCode.INCONSISTENT_GROUP_PROTOCOL: (
        "The member shares no partition.assignment.strategy with its group, or the group takes no classic members."
    ),
    ErrorCode.INVALID_SESSION_TIMEOUT: "Its session.timeout.ms is outside the range that the broker allows.",
    ErrorCode.GROUP_MAX_SIZE_REACHED: "The group has group.max.size members already.",
    ErrorCode.GROUP_ID_NOT_FOUND: "The group does not exist.",
    ErrorCode.NON_EMPTY_GROUP: "The group still has members.",
    ErrorCode.UNSTABLE_OFFSET_COMMIT: f"An open transaction holds the group's offsets. {_RETRIED}",
    ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER: "An earlier batch of this producer never arrived.",
    ErrorCode.INVALID_PRODUCER_EPOCH: "The transaction timed out, or a newer producer has taken over.",
    ErrorCode.PRODUCER_FENCED: "Another producer has started with the same transactional.id.",
    ErrorCode.INVALID_PRODUCER_ID_MAPPING: "The broker no longer knows this transactional.id and producer.",
    ErrorCode.INVALID_TXN_STATE: "The request does not fit the state of the transaction.",
    ErrorCode.INVALID_TRANSACTION_TIMEOUT: "Its transaction.timeout.ms is above transaction.max.timeout.ms.",
    ErrorCode.CONCURRENT_TRANSACTIONS: f"The previous transaction is still ending. {_RETRIED}",
    ErrorCode.TRANSACTION_ABORTABLE: "The transaction cannot go on, and the producer must abort it.",
    ErrorCode.FENCED_MEMBER_EPOCH: "The group has moved on without this member, which must join again.",
    ErrorCode.UNSUPPORTED_SASL_MECHANISM: "Its sasl.mechanism is not among the listener's sasl.enabled.mechanisms.",
    ErrorCode.SASL_AUTHENTICATION_FAILED: "The login failed: the name, password or token is wrong.",
    ErrorCode.TOPIC_AUTHORIZATION_FAILED: f"No ACL lets this user do that with the topic. {_DENIAL_LOGGED}",
    ErrorCode.GROUP_AUTHORIZATION_FAILED: f"No ACL lets this user do that with the group. {_DENIAL_LOGGED}",
    ErrorCode.CLUSTER_AUTHORIZATION_FAILED: f"No ACL lets this user do that with the cluster. {_DENIAL_LOGGED}",
    ErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED: f"This user may not use that transactional.id. {_DENIAL_LOGGED}",
    ErrorCode.UNSUPPORTED_VERSION: "The broker does not serve this version of the request.",
}


def explain(code: ErrorCode) -> str:
    """The rest have names that say it."""
    return _MEANINGS.get(code) or f"{code.name.replace('_', ' ').capitalize()}."
