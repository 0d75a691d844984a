"""What clients may do."""

import re

from kbroker.config.entry import as_text
from kbroker.config.setting import Setting
from kbroker.config.value_types import Boolean, OrUnset, Text

# Kafka's own authorizers, old and new, all decide alike.
_AUTHORIZERS = (
    "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "kafka.security.authorizer.AclAuthorizer",
    "kafka.security.auth.SimpleAclAuthorizer",
    "StandardAuthorizer",
)


class Principals:
    """Split at semicolons, since a certificate's name has commas in it."""

    kafka_type = "STRING"
    expected = "principals such as User:alice, separated by semicolons"

    def parse(self, value: object) -> tuple[str, ...]:
        items = map(as_text, value) if isinstance(value, list | tuple) else as_text(value).split(";")
        principals = tuple(filter(None, map(str.strip, items)))
        # Commas or quotes would make one principal that nobody is.
        if not all(re.fullmatch(r"\w+:\S.*", each) and not re.search(r"[, ]User:", each) for each in principals):
            raise ValueError(value)
        return principals


class SecuritySettings:
    """ACLs"""

    authorizer_class_name = Setting(
        "authorizer.class.name",
        OrUnset(Text(_AUTHORIZERS[0], "|".join(map(re.escape, _AUTHORIZERS)))),
        None,
        "Set this to turn on ACLs. If it is not set, every client may do everything.",
    )
    super_users = Setting("super.users", Principals(), "", "Who may do everything, whatever the ACLs say.")
    allow_everyone_if_no_acl_found = Setting(
        "allow.everyone.if.no.acl.found", Boolean(), False, "Whether a resource that no ACL covers is open to all."
    )
