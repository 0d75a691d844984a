"""Who may connect, and what they may do."""

from kbroker.config.setting import Setting
from kbroker.config.value_types import OrUnset, Text


class SecuritySettings:
    """Security"""

    authorizer_class_name = Setting(
        "authorizer.class.name", OrUnset(Text()), None, "Only draws a warning: every client may do everything."
    )
