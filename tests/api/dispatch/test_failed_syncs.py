"""No API acknowledges a write whose sync failed. A handler that leaves out `uses=` fails here."""

import errno

import msgspec
import pytest

from kbroker.control.diagnosis.timeline import error_codes
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages import ApiKey
from kbroker_storage.disk.filesystem import FileSystem
from tests.security.requests import row, rows
from tests.support.acls import AUTHORIZER
from tests.support.batches import batch_of
from tests.support.embedded import BrokerThread
from tests.support.share import ACCEPT
from tests.support.transactions import WireProducer

NAME = "orders"
RETRIABLE = {ErrorCode.KAFKA_STORAGE_ERROR, ErrorCode.NOT_COORDINATOR, ErrorCode.CONCURRENT_TRANSACTIONS}
SETTINGS = AUTHORIZER | {
    "super.users": "User:ANONYMOUS",
    "log.flush.interval.messages": 1,
    "group.initial.rebalance.delay.ms": 0,
    **{
        f"{log}.num.partitions": 1
        for log in ("offsets.topic", "transaction.state.log", "share.coordinator.state.topic")
    },
}


class Disk(FileSystem):
    is_broken = False
    has_written = False

    def __init__(self):
        super().__init__(durable=False)

    def write(self, descriptor, position, data):
        self.has_written = True
        super().write(descriptor, position, data)

    def sync(self, path):
        if self.is_broken and path.endswith(".log"):
            raise OSError(errno.EIO, "Input/output error")


class Scene:
    """A topic with a record. Each method prepares some state, and returns fields that make a row's request write."""

    def __init__(self, broker):
        self.broker, self.wire = broker, broker.connect()
        self.topic_id = self.wire.create_topic(NAME).topic_id
        self.wire.produce(NAME, batch_of(b"a"))
        self.rows = rows(NAME, self.topic_id)

    def request(self, api_key, **fields):
        """That of the API's first row."""
        request = next(each.request for each in self.rows if api_key == each.request.API_KEY)
        given = row(api_key, None, **fields).request if fields else None
        return msgspec.structs.replace(request, **{name: getattr(given, name) for name in fields})

    def call(self, api_key, **fields):
        response = self.wire.call(self.request(api_key, **fields))
        assert not any(error_codes(response)), response
        return response

    def after(self, *api_keys):
        for api_key in api_keys:
            self.call(api_key, **WRITES[api_key](self))
        return {}

    def joined(self):
        joined = self.call(ApiKey.JOIN_GROUP, member_id="", group_instance_id="static", rebalance_timeout_ms=9000)
        return {"member_id": joined.member_id, "generation_id": joined.generation_id}

    def static_member_returns(self):
        return self.after(ApiKey.SYNC_GROUP) | {"member_id": "", "group_instance_id": "static"}

    def producer(self, prefix=""):
        producer = WireProducer(self.wire, NAME).start()
        return {f"{prefix}producer_id": producer.id, f"{prefix}producer_epoch": producer.epoch}

    def transaction(self):
        self.call(ApiKey.ADD_OFFSETS_TO_TXN, **(producer := self.producer()))
        return producer

    def sharing(self):
        self.after(ApiKey.ALTER_SHARE_GROUP_OFFSETS, ApiKey.SHARE_GROUP_HEARTBEAT)
        self.call(ApiKey.SHARE_FETCH, max_records=1, batch_size=1)
        accepting = {"acknowledgement_batches": [{"acknowledge_types": [ACCEPT]}]}
        return {"share_session_epoch": 1, "topics": [{"topic_id": self.topic_id, "partitions": [accepting]}]}


def as_it_is(_scene):
    return {}


def for_real(_scene):
    return {"validate_only": False}


def new_setting(_scene):
    configs = [{"name": "retention.ms", "value": "9000"}]
    return {"validate_only": False, "resources": [{"resource_type": 2, "resource_name": NAME, "configs": configs}]}


CREDENTIAL = {"name": NAME, "mechanism": 1, "iterations": 4096, "salt": b"salt", "salted_password": bytes(32)}
WRITES = {
    ApiKey.PRODUCE: as_it_is,
    ApiKey.DELETE_RECORDS: lambda _: {"topics": [{"name": NAME, "partitions": [{"offset": 1}]}]},
    ApiKey.METADATA: lambda _: {"topics": [{"name": "new"}], "allow_auto_topic_creation": True},
    ApiKey.CREATE_TOPICS: for_real,
    ApiKey.CREATE_PARTITIONS: for_real,
    ApiKey.DELETE_TOPICS: lambda _: {"topics": [{"name": NAME}]},
    ApiKey.ALTER_CONFIGS: new_setting,
    ApiKey.INCREMENTAL_ALTER_CONFIGS: new_setting,
    ApiKey.ALTER_CLIENT_QUOTAS: for_real,
    ApiKey.ALTER_USER_SCRAM_CREDENTIALS: lambda _: {"deletions": [], "upsertions": [CREDENTIAL]},
    ApiKey.CREATE_ACLS: as_it_is,
    ApiKey.DELETE_ACLS: lambda scene: scene.after(ApiKey.CREATE_ACLS),
    ApiKey.FIND_COORDINATOR: as_it_is,
    ApiKey.JOIN_GROUP: Scene.static_member_returns,
    ApiKey.SYNC_GROUP: Scene.joined,
    ApiKey.LEAVE_GROUP: lambda scene: {"members": [{"member_id": scene.joined()["member_id"]}]},
    ApiKey.OFFSET_COMMIT: as_it_is,
    ApiKey.OFFSET_DELETE: lambda scene: scene.after(ApiKey.OFFSET_COMMIT),
    ApiKey.DELETE_GROUPS: lambda scene: scene.after(ApiKey.OFFSET_COMMIT),
    ApiKey.CONSUMER_GROUP_HEARTBEAT: as_it_is,
    ApiKey.SHARE_GROUP_HEARTBEAT: as_it_is,
    ApiKey.STREAMS_GROUP_HEARTBEAT: as_it_is,
    ApiKey.ALTER_SHARE_GROUP_OFFSETS: as_it_is,
    ApiKey.DELETE_SHARE_GROUP_OFFSETS: lambda scene: scene.after(ApiKey.ALTER_SHARE_GROUP_OFFSETS),
    ApiKey.SHARE_FETCH: Scene.sharing,
    ApiKey.SHARE_ACKNOWLEDGE: Scene.sharing,
    ApiKey.INIT_PRODUCER_ID: as_it_is,
    ApiKey.ADD_PARTITIONS_TO_TXN: lambda scene: scene.producer("v3_and_below_"),
    ApiKey.ADD_OFFSETS_TO_TXN: Scene.producer,
    ApiKey.TXN_OFFSET_COMMIT: Scene.transaction,
    ApiKey.END_TXN: Scene.transaction,
}


@pytest.fixture
def scene(tmp_path):
    with BrokerThread(tmp_path, SETTINGS, Disk()) as broker:
        yield Scene(broker)
        broker.filesystem.is_broken = False


@pytest.mark.parametrize("api_key", WRITES, ids=lambda api_key: api_key.name)
def test_a_write_whose_sync_fails_is_not_acknowledged(scene, api_key):
    request, disk = scene.request(api_key, **WRITES[api_key](scene)), scene.broker.filesystem
    # An internal topic is made on first use, and the failure to make it would hide the one under test.
    if api_key != ApiKey.FIND_COORDINATOR:
        for topic in scene.broker.server.cluster.internal_topics.values():
            scene.broker.run(topic.ensure)
        scene.wire.create_topic("synced-after-them")
    disk.is_broken = True
    response = scene.wire.call(request)
    codes = set(error_codes(response)) - {ErrorCode.NONE}
    assert codes, response
    assert codes <= RETRIABLE, response


def test_no_other_api_writes(scene):
    """One that does needs an entry in WRITES."""
    scene.after(ApiKey.OFFSET_COMMIT, ApiKey.ADD_PARTITIONS_TO_TXN, ApiKey.ALTER_SHARE_GROUP_OFFSETS)
    scene.broker.filesystem.has_written = False
    for each in scene.rows:
        if each.request.API_KEY not in WRITES:
            scene.wire.call(each.request)
            assert not scene.broker.filesystem.has_written, each.request
