"""Record batches for wire-level tests."""

from kbroker_protocol.batch import split_batches
from kbroker_protocol.records import Record, build_batch, read_records


def batch_of(*values, timestamp_ms=1000, **options):
    """The records are stamped a millisecond apart."""
    return build_batch(
        [Record(key=b"key", value=value, timestamp_ms=timestamp_ms + n) for n, value in enumerate(values)], **options
    )


def records_in(fetched):
    return [record for _, batch in split_batches(fetched.records) for record in read_records(batch)]


def values_in(fetched):
    return [record.value for record in records_in(fetched)]
