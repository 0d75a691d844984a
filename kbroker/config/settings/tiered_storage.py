"""Kafka's topics inherit these even while tiered storage is off, as it always is here."""

from kbroker.config.setting import Setting
from kbroker.config.value_types import Long

NO_TIERED_STORAGE = "No effect: there is no tiered storage."


class TieredStorageSettings:
    """Tiered storage"""

    log_local_retention_ms = Setting("log.local.retention.ms", Long(at_least=-2), -2, NO_TIERED_STORAGE)
    log_local_retention_bytes = Setting("log.local.retention.bytes", Long(at_least=-2), -2, NO_TIERED_STORAGE)
    log_remote_copy_lag_ms = Setting("log.remote.copy.lag.ms", Long(at_least=-1), 0, NO_TIERED_STORAGE)
    log_remote_copy_lag_bytes = Setting("log.remote.copy.lag.bytes", Long(at_least=-1), -1, NO_TIERED_STORAGE)
