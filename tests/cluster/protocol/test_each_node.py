"""What every node has for itself, or must do as the others do."""

from kbroker.config.settings.tls import LOCAL_CA_FILE
from kbroker.control import brokers
from kbroker.security.resources import Operation, ResourceType
from kbroker_protocol.errors import ErrorCode
from tests.cluster.protocol.scene import Scene
from tests.support.acls import AUTHORIZER, allow, create_acls
from tests.support.admin_requests import BROKER, SET, describe, edit
from tests.support.batches import batch_of
from tests.support.security import trusting

SECURED = AUTHORIZER | {
    "listeners": "SASL_SSL://127.0.0.1:0",
    "ssl.local.ca": True,
    "sasl.users": "admin:secret,alice:secret",
    "super.users": "User:admin",
}


def test_every_node_has_tls_logins_and_the_same_acls(tmp_path):
    with Scene(tmp_path, SECURED) as scene:
        scene.create("orders")
        [authority] = tmp_path.rglob(LOCAL_CA_FILE)
        tls = trusting(authority)
        scene.run(brokers.stop, scene.server.cluster, 3)
        admin = scene.connect(2, tls=tls).log_in("admin", "secret")
        assert create_acls(admin, allow(Operation.READ, ResourceType.TOPIC, "orders")) == [ErrorCode.NONE]
        scene.run(brokers.start, scene.server.cluster, 3)
        for node_id in (1, 2, 3):
            alice = scene.connect(node_id, tls=tls).log_in("alice", "secret")
            assert alice.fetch("orders").error_code == ErrorCode.NONE
            assert alice.produce("orders", batch_of(b"a")).error_code == ErrorCode.TOPIC_AUTHORIZATION_FAILED
            stranger = scene.connect(node_id, tls=tls)
            stranger.send(describe(BROKER, str(node_id)))
            assert stranger.is_closed_by_broker()


def test_setting_for_one_node_holds_there_alone_and_outlasts_restarts(scene):
    def check():
        for node_id, code in [(1, ErrorCode.NONE), (2, ErrorCode.MESSAGE_TOO_LARGE), (3, ErrorCode.NONE)]:
            scene.move_leader("orders", node_id)
            wire = scene.connect(node_id)
            assert wire.produce("orders", batch_of(bytes(2000))).error_code == code
            [entry] = wire.call(describe(BROKER, str(node_id), "message.max.bytes")).results[0].configs
            assert (entry.value == "1000") == (node_id == 2)

    [result] = scene.connect(2).call(edit(BROKER, "2", ("message.max.bytes", SET, "1000"))).responses
    assert result.error_code == ErrorCode.NONE
    check()
    scene.do("crash", 2)
    scene.do("start", 2)
    check()
    scene.restart()
    check()


def test_one_node_cannot_have_its_own_minimum_of_in_sync_replicas(scene):
    """The controller would take a replica for complete while that node, as leader, committed without it."""
    [result] = scene.connect(2).call(edit(BROKER, "2", ("min.insync.replicas", SET, "1"))).responses
    assert result.error_code == ErrorCode.INVALID_CONFIG
    [result] = scene.connect(2).call(edit(BROKER, "", ("min.insync.replicas", SET, "1"))).responses
    assert result.error_code == ErrorCode.NONE
