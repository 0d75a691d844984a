"""The ACLs, kept in the metadata log, and the authorizer that follows them."""

import msgspec

from kbroker.broker.events import AclChanged
from kbroker.broker.metadata.metadata_log import MetadataLog
from kbroker.config import BrokerConfig
from kbroker.events import EventBus
from kbroker.security.acls import Acl
from kbroker.security.authorizer import Authorizer


class AclStore:
    def __init__(self, config: BrokerConfig, events: EventBus, metadata: MetadataLog) -> None:
        self.authorizer = Authorizer(config.super_users, open_without_acls=config.allow_everyone_if_no_acl_found)
        self._events = events
        self._table, stored = metadata.open_table("acl", Acl)
        for acl in stored.values():
            self.authorizer.add(acl)

    def create(self, acl: Acl) -> None:
        """One that exists is left as it is. Raises KafkaError."""
        acl.check()
        if acl not in self.authorizer:
            self._table.store(_key_of(acl), acl)
            self.authorizer.add(acl)
            self._events.publish(AclChanged(acl, exists=True))

    def delete(self, acl: Acl) -> None:
        if acl in self.authorizer:
            self._table.store(_key_of(acl), None)
            self.authorizer.remove(acl)
            self._events.publish(AclChanged(acl, exists=False))


def _key_of(acl: Acl) -> str:
    return msgspec.json.encode(msgspec.structs.astuple(acl)).decode()
