"""Whether and how the byte rates that AlterClientQuotas sets are enforced."""

from kbroker.config.setting import Setting
from kbroker.config.value_types import Boolean, Int


class QuotaSettings:
    """Quotas"""

    quotas_enforced = Setting(
        "quotas.enforced",
        Boolean(),
        False,
        "Whether clients are throttled to their `producer_byte_rate` and `consumer_byte_rate`. kbroker only.",
    )
    quota_window_num = Setting("quota.window.num", Int(at_least=1), 11, "How many windows a rate is measured over.")
    quota_window_size_seconds = Setting("quota.window.size.seconds", Int(at_least=1), 1, "The length of each window.")
