import pytest

from kbroker.cli.rendering.terminal import BadInput
from kbroker.cli.serve.seed import read_seed
from kbroker.config import BrokerConfig, Entry
from tests.cli.running import serving

WITH_ACLS = {"authorizer.class.name": "StandardAuthorizer", "super.users": "User:ANONYMOUS"}
SEED = """
[[topics]]
name = "shop.orders"
partitions = 2
records = [{ value = "a" }, { value = "b" }, { value = "c", partition = 1, timestamp = 2020-01-01T00:00:00Z }]

[[groups]]
name = "billing"
offsets = { shop.orders = [1, 0] }

[[groups]]
name = "audit"
offsets = { "shop.orders" = "end" }

[[acls]]
user = "shop"
allow = ["Write"]
deny = "Delete"
topic = "shop.*"
"""


@pytest.mark.parametrize("brokers", ["1", "3"])
def test_offsets_and_acls_are_seeded_and_a_restart_moves_no_group_back(commands_at, tmp_path, brokers):
    def offsets(group):
        return [each["committed_offset"] for each in kbroker.json("groups", "describe", group)["offsets"]]

    (tmp_path / "seed.toml").write_text(SEED)
    overrides = [f"--override={name}={value}" for name, value in WITH_ACLS.items()]
    arguments = "--seed", "seed.toml", "--data-dir", "data", "--brokers", brokers, "--no-console", *overrides
    with serving(*arguments, cwd=tmp_path) as broker:
        kbroker = commands_at(broker.address)
        assert (offsets("billing"), offsets("audit")) == ([1, 0], [2, 1])
        assert [row[:5] for row in kbroker.rows("acls", "list")[1:]] == [
            ["User:shop", "Allow", "Write", "Topic", "shop.*"],
            ["User:shop", "Deny", "Delete", "Topic", "shop.*"],
        ]
        kbroker("groups", "reset", "billing", "--to", "end")
    assert "1 record is already older than retention.ms=604800000 of topic 'shop.orders'" in broker.errors
    with serving(*arguments, cwd=tmp_path) as broker:
        kbroker = commands_at(broker.address)
        assert offsets("billing") == [2, 1]
    assert "already older" not in broker.errors


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[1, 0]", "[1]", "group 'billing': topic 'shop.orders' has 2 partitions"),
        ("[1, 0]", "2", "in partition 1 of topic 'shop.orders', an offset is"),
        ("[1, 0]", "true", "from 0 to 2, and not True"),
        ("{ shop.orders", "{ shop.order", "did you mean 'shop.orders'?"),
        ('"audit"', '"billing"', "already has this group"),
        ("offsets = { s", "offset = { s", "a group has name and offsets"),
        ('"Write"', '"Rite"', "ACL 1: an operation on a Topic is one of"),
        ("user =", "principal =", "an ACL has user, allow, deny,"),
        ('allow = ["Write"]\ndeny = "Delete"', "", "give the operations"),
        ('"shop.*"', '""', "needs a resource name"),
    ],
)
def test_a_bad_table_is_named(tmp_path, old, new, message):
    (tmp_path / "seed.toml").write_text(SEED.replace(old, new))
    with pytest.raises(BadInput) as raised:
        read_seed(tmp_path / "seed.toml", BrokerConfig([Entry(*setting) for setting in WITH_ACLS.items()]))
    assert message in raised.value.message


def test_acls_need_an_authorizer(tmp_path):
    (tmp_path / "seed.toml").write_text(SEED)
    with pytest.raises(BadInput, match="ACLs are off"):
        read_seed(tmp_path / "seed.toml", BrokerConfig([]))
