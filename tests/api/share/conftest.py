import pytest

from tests.support.share import ShareMember, configure_group


@pytest.fixture
def group_settings():
    return {}


@pytest.fixture
def join(broker, wire, group_settings):
    """Gives a new member of the group `g`, which reads the topic `jobs` from its start."""
    members = []

    def join():
        members.append(ShareMember(broker.address, "g", "jobs"))
        return members[-1].join()

    wire.create_topic("jobs", configs={"retention.ms": -1})
    assert not configure_group(wire, "g", {"share.auto.offset.reset": "earliest"} | group_settings)
    yield join
    for member in members:
        member.close()
