"""The bounds on a schema, and on the work that one schema or message can cause."""

from kbroker.schemas.errors import RegistryError, RegistryErrorCode

# In UTF-8, as it is sent and as it is stored. The second leaves room in a batch of Kafka's default size.
MAX_SCHEMA_BYTES = 1_000_000
MAX_RECORD_BYTES = 1_040_000
# Levels of JSON in a schema, and of values in a message. protoc has its own, lower limit on nested messages.
MAX_NESTING = 100
# Both count the references of references too.
MAX_REFERENCES = 200
MAX_REFERENCED_CHARACTERS = 10_000_000
MAX_SUBJECT_LENGTH = 1_000
# Ids and versions are signed 32-bit numbers in every client.
MAX_NUMBER = 2**31 - 1

MAX_COMPARISON_STEPS = 200_000
MAX_REASONS = 20
MAX_COMPILE_SECONDS = 30
# An Avro array of nulls takes no bytes for an item, so a message's size does not bound its values.
MAX_VALUES = 1_000_000


def check_size(size_bytes: int, limit_bytes: int) -> None:
    if size_bytes > limit_bytes:
        message = (
            f"It takes {size_bytes} bytes, and the limit is {limit_bytes}. "
            "Split the schema, using references, or shorten the metadata and rules."
        )
        raise RegistryError(RegistryErrorCode.SCHEMA_TOO_LARGE, message)
