"""What ACLs mean for a group of the consumer protocol, beyond the rights that each request needs."""

import pytest

from kbroker.security.resources import Operation, ResourceType
from kbroker_protocol.errors import ErrorCode
from tests.groups.consumers import WireConsumer, describe, settle
from tests.support.acls import AUTHORIZER, allow, create_acls, delete_acls, deny

EVERYONE = {"principal": "User:*"}


@pytest.fixture
def settings():
    return AUTHORIZER | {"allow.everyone.if.no.acl.found": True}


def test_an_expression_matches_only_the_topics_that_its_member_may_describe(broker, wire):
    public, secret = (wire.create_topic(name).topic_id for name in ("log-public", "log-secret"))
    create_acls(wire, deny(Operation.DESCRIBE, ResourceType.TOPIC, "log-secret", **EVERYONE))
    member = WireConsumer(wire, "a")

    def topic_ids():
        settle(member)
        return {topic.topic_id for topic in member.assigned}

    member.join(subscribed_topic_regex="log-.*")
    assert topic_ids() == {public}
    assert member.beat(subscribed_topic_names=["log-secret"]) == ErrorCode.TOPIC_AUTHORIZATION_FAILED
    delete_acls(wire)
    broker.advance(10_000)
    assert topic_ids() == {public, secret}


def test_a_group_is_not_described_to_someone_who_may_not_know_of_its_topics(wire):
    wire.create_topic("secret")
    WireConsumer(wire, "a").join("secret")
    create_acls(wire, allow(Operation.DESCRIBE, ResourceType.TOPIC, "secret", principal="User:alice"))
    described = describe(wire)
    assert (described.error_code, described.members) == (ErrorCode.TOPIC_AUTHORIZATION_FAILED, [])
