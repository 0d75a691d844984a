import pytest

EXPIRATION = "producer.id.expiration.ms"


def test_a_brokers_own_setting_outranks_the_one_for_all(kbroker):
    def source():
        return kbroker.json("config", "get", EXPIRATION)["source"]

    node_id = kbroker("config", "get", "node.id").strip()
    assert EXPIRATION not in kbroker("config", "list")
    assert [EXPIRATION, "default", "86400000"] in kbroker.rows("config", "list", "--all")
    assert kbroker("config", "set", f"{EXPIRATION}=86400001") == f"Set {EXPIRATION} for all brokers.\n"
    assert (kbroker("config", "get", EXPIRATION), source()) == ("86400001\n", "cluster")
    assert kbroker.json("config", "set", "--broker", node_id, f"{EXPIRATION}=86400002") == {EXPIRATION: "86400002"}
    assert [EXPIRATION, "broker", "86400002"] in kbroker.rows("config", "list")
    kbroker("config", "unset", "--broker", node_id, EXPIRATION)
    assert source() == "cluster"
    kbroker("config", "unset", EXPIRATION)
    assert source() == "default"


def test_groups_and_topics_have_settings_too(kbroker, topic, group):
    kbroker("topics", "create", topic)
    kbroker("config", "set", "-t", topic, "retention.ms=5000")
    kbroker("config", "set", "-g", group, "share.auto.offset.reset=earliest")
    assert ["retention.ms", "topic", "5000"] in kbroker.rows("config", "list", "-t", topic)
    assert ["share.auto.offset.reset", "group", "earliest"] in kbroker.rows("config", "list", "-g", group)
    kbroker("config", "unset", "-g", group, "share.auto.offset.reset")
    assert kbroker("config", "get", "-g", group, "share.auto.offset.reset") == "latest\n"


def test_a_name_that_the_broker_does_not_list_is_sent_only_by_force(kbroker):
    assert "did you mean 'log.retention.ms'?" in kbroker.error("config", "set", "log.retension.ms=1")
    assert kbroker.json("config", "set", "my.plugin.colour=red", "--force")["my.plugin.colour"] is None
    assert "my.plugin.colour" not in kbroker.json("config", "unset", "my.plugin.colour")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["set", "node.id=9"], "cannot change the settings of all brokers"),
        (["set", f"{EXPIRATION}=soon"], "soon"),
        (["unset", "nothing"], "there is no broker setting nothing"),
        (["get", "-g", "g", "nothing"], "there is no group setting nothing"),
        (["list", "--broker", "77"], "no running broker has the id '77'"),
        (["list", "-t", "never-made"], "topic 'never-made' does not exist"),
        (["list", "-t", "a", "-g", "b"], "pass only one of them"),
    ],
)
def test_a_refusal_names_its_cause(kbroker, arguments, message):
    assert message in kbroker.error("config", *arguments)
