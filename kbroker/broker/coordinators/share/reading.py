"""What a share group reads of a log. Unlike a consumer, it has the broker pick out what was aborted."""

from itertools import takewhile

from kbroker.broker.fetching.aborted_batches import with_outcomes
from kbroker.broker.topics.topic import Partition
from kbroker.clock import Clock
from kbroker.config.group import GroupConfig
from kbroker.config.settings.share import IsolationLevel, OffsetReset
from kbroker.groups.share.acquisition import LogBatch
from kbroker_protocol.errors import ErrorCode, KafkaError


def starting_offset(partition: Partition, config: GroupConfig, clock: Clock) -> int:
    reset = config.share_auto_offset_reset
    if reset == OffsetReset.EARLIEST:
        return partition.log.log_start_offset
    duration_ms = OffsetReset.duration_ms(reset)
    found = None if duration_ms is None else partition.log.offset_for_time(max(clock.cutoff_ms(duration_ms), 0))
    return partition.high_watermark if found is None else found.offset


def visible_end_offset(partition: Partition, config: GroupConfig) -> int:
    return partition.last_stable_offset if _reads_committed(config) else partition.high_watermark


def read_batches(
    partition: Partition, offsets: range, horizon: int, max_bytes: int, at_least_one: bool, config: GroupConfig
) -> dict[LogBatch, memoryview]:
    """From the first batch that reaches the offsets. Later ones are read only if they begin below the horizon."""
    records = partition.log.read(offsets.start, max_bytes, at_least_one=at_least_one, end_offset=offsets.stop)
    if records is None:
        return {}
    stored = records.batches()
    try:
        wanted = [next(stored), *takewhile(lambda batch: batch[0].base_offset < horizon, stored)]
    except OSError as error:
        raise KafkaError(ErrorCode.KAFKA_STORAGE_ERROR, f"Cannot read {partition.log.folder}: {error}") from error
    end_offset = wanted[-1][0].last_offset + 1
    aborts = partition.log.aborted_transactions(offsets.start, end_offset) if _reads_committed(config) else []
    return {
        LogBatch(header.base_offset, header.last_offset + 1, is_aborted or not header.record_count): batch
        for header, batch, is_aborted in with_outcomes(wanted, aborts)
    }


def _reads_committed(config: GroupConfig) -> bool:
    return config.share_isolation_level is IsolationLevel.READ_COMMITTED
