"""The [[acls]] of a seed file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from kbroker.cli.serve.seed.tables import Table, blaming
from kbroker.config import BrokerConfig
from kbroker.security.acls import WILDCARD, Acl, Permission
from kbroker.security.grants import acls_by_names


class _Grant(Struct, forbid_unknown_fields=True):
    user: Annotated[str, Meta(min_length=1)]
    allow: list[str] | str = []
    deny: list[str] | str = []
    topic: str | None = None
    group: str | None = None
    transactional_id: str | None = None
    host: str = WILDCARD


def read_acls(path: Path, tables: Sequence[Table], config: BrokerConfig) -> list[Acl]:
    """Raises BadInput."""
    acls = []
    for number, table in enumerate(tables, 1):
        with blaming(path, "ACL", number, None, _Grant):
            grant = msgspec.convert(table, _Grant)
            if not config.authorizer_class_name:
                raise ValueError("ACLs are off; start the broker with authorizer.class.name=StandardAuthorizer")
            if not (grant.allow or grant.deny):
                raise ValueError('give the operations, as allow = ["Read"] or deny = ["Write"]')
            names = grant.topic, grant.group, grant.transactional_id
            for permission, given in (Permission.ALLOW, grant.allow), (Permission.DENY, grant.deny):
                operations = [given] if isinstance(given, str) else given
                for acl in acls_by_names(grant.user, permission, operations, names, grant.host):
                    acl.check()
                    acls.append(acl)
    return acls
