"""Idempotent and transactional producers."""

from kbroker.config.setting import DAY_MS, HOUR_MS, MIB, MINUTE_MS, Setting
from kbroker.config.value_types import Boolean, Int


class TransactionSettings:
    """Producer ids and transactions"""

    producer_id_expiration_ms = Setting(
        "producer.id.expiration.ms", Int(at_least=1), DAY_MS, "How long a partition remembers an idle producer."
    )
    producer_id_expiration_check_interval_ms = Setting(
        "producer.id.expiration.check.interval.ms",
        Int(at_least=1),
        10 * MINUTE_MS,
        "How often idle producers are expired.",
    )
    transactional_id_expiration_ms = Setting(
        "transactional.id.expiration.ms", Int(at_least=1), 7 * DAY_MS, "How long an idle transactional id is kept."
    )
    transaction_max_timeout_ms = Setting(
        "transaction.max.timeout.ms",
        Int(at_least=1),
        15 * MINUTE_MS,
        "The longest transaction timeout that a producer may ask for.",
    )
    transaction_abort_timed_out_transaction_cleanup_interval_ms = Setting(
        "transaction.abort.timed.out.transaction.cleanup.interval.ms",
        Int(at_least=1),
        10_000,
        "How often overdue transactions are aborted.",
    )
    transaction_remove_expired_transaction_cleanup_interval_ms = Setting(
        "transaction.remove.expired.transaction.cleanup.interval.ms",
        Int(at_least=1),
        HOUR_MS,
        "How often idle transactional ids are expired.",
    )
    transaction_partition_verification_enable = Setting(
        "transaction.partition.verification.enable",
        Boolean(),
        True,
        "Whether a transactional write to a partition outside its transaction is refused.",
    )
    transaction_state_log_num_partitions = Setting(
        "transaction.state.log.num.partitions",
        Int(at_least=1),
        1,
        "Partitions of `__transaction_state`, when it is created. Kafka's default is 50.",
    )
    transaction_state_log_segment_bytes = Setting(
        "transaction.state.log.segment.bytes", Int(at_least=1), 100 * MIB, "The segment size of `__transaction_state`."
    )
