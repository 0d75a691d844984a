"""The error codes that a coordinator's clients understand."""

from kbroker_protocol.errors import ErrorCode, KafkaError


def coordinator_code(error: KafkaError) -> ErrorCode:
    """Clients take a storage error here for fatal. NOT_COORDINATOR makes them look again and retry, as in Kafka."""
    return ErrorCode.NOT_COORDINATOR if error.code == ErrorCode.KAFKA_STORAGE_ERROR else error.code
