import pytest

from tests.support.embedded import BrokerThread
from tests.support.processes import ApacheKafka

WITH_ACLS = {
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users": "User:ANONYMOUS",
}


@pytest.fixture(scope="module", params=[BrokerThread, pytest.param(ApacheKafka, marks=pytest.mark.full)])
def address(request, tmp_path_factory):
    with request.param(tmp_path_factory.mktemp("acls"), WITH_ACLS) as broker:
        yield broker.address


def listed(kbroker, *arguments):
    return sorted(" ".join(row) for row in kbroker.rows("acls", "list", *arguments)[1:])


def test_acls_are_added_listed_by_what_they_apply_to_and_removed_by_their_own_names(kbroker):
    kbroker("acls", "allow", "shop", "write", "describe_configs", "-t", "orders-*")
    kbroker("acls", "allow", "User:billing", "Read", "-t", "orders-eu", "-g", "billing")
    kbroker("acls", "deny", "*", "All", "--transactional-id", "*", "--cluster", "--host", "10.0.0.1")
    shop = ["User:shop Allow DescribeConfigs Topic orders-* *", "User:shop Allow Write Topic orders-* *"]
    billing = ["User:billing Allow Read Group billing *", "User:billing Allow Read Topic orders-eu *"]
    everyone = ["User:* Deny All Cluster kafka-cluster 10.0.0.1", "User:* Deny All TransactionalId * 10.0.0.1"]
    assert listed(kbroker) == everyone + billing + shop
    assert listed(kbroker, "-t", "orders-eu") == billing[1:] + shop
    assert listed(kbroker, "billing") == everyone + billing
    assert kbroker.json("acls", "list", "shop", "-t", "orders-*")[0] == {
        "resource_type": "Topic",
        "resource_name": "orders-",
        "pattern_type": "Prefixed",
        "principal": "User:shop",
        "host": "*",
        "operation": "Write",
        "permission": "Allow",
    }

    for narrower in ["shop", "-t", "orders-eu"], ["shop", "--deny"], ["*", "--host", "*"], [""]:
        assert "no ACL matches" in kbroker.error("acls", "remove", *narrower)
    assert kbroker.json("acls", "remove", "nobody", "--if-exists") == []
    kbroker("acls", "remove", "shop", "Write")
    kbroker("acls", "remove", "-t", "orders-eu")
    kbroker("acls", "remove", "*", "--deny")
    assert listed(kbroker) == [billing[0], shop[0]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["allow", "ann", "Read"], "name a resource"),
        (["allow", "ann", "Write", "-t", "a", "-g", "a"], "an operation on a Group is one of"),
        (["allow", "ann", "Read", "-t", "a", "-t", ""], "needs a resource name"),
        (["deny", "", "Read", "-t", "a"], "name is empty"),
        (["remove"], "name a user or a resource"),
        (["remove", "ann", "Reed"], "and not 'Reed'"),
    ],
)
def test_bad_arguments_change_nothing(kbroker, arguments, message):
    before = listed(kbroker)
    assert message in kbroker.error("acls", *arguments)
    assert listed(kbroker) == before
