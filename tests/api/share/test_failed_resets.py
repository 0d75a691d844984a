"""A reset of a share group's offsets that fails says whether it has taken effect."""

import pytest

from kbroker_protocol.errors import NOT_SYNCED, ErrorCode
from tests.storage.disks import WatchedFileSystem
from tests.support.embedded import BrokerThread
from tests.support.share import alter_share_offsets, share_offsets


@pytest.mark.parametrize(("fault", "has_moved"), [({"can_sync": False}, True), ({"free_bytes": 0}, False)])
def test_a_failed_sync_is_told_from_a_failed_write(tmp_path, fault, has_moved):
    with BrokerThread(tmp_path, {"log.flush.interval.messages": 1}, WatchedFileSystem()) as broker:
        wire = broker.connect()
        wire.create_topic("orders")
        alter_share_offsets(wire, "workers", "orders", {0: 1})
        vars(broker.filesystem).update(fault)
        reply = alter_share_offsets(wire, "workers", "orders", {0: 0})
        assert reply.error_code == ErrorCode.NOT_COORDINATOR
        assert (reply.error_message == NOT_SYNCED) == has_moved
        assert share_offsets(wire, "workers")["orders", 0][0] == (0 if has_moved else 1)
