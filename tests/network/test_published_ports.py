"""Which host a client is told of, when the routing table cannot be read."""

import resource

from kbroker.network.published_ports import host_to_advertise
from tests.support.systems import needs_linux


@needs_linux("the routing table in /proc")
def test_with_no_descriptor_left_a_bridges_first_address_is_taken_for_the_engine():
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
    try:
        hosts = [host_to_advertise(client, "172.18.0.2", "localhost") for client in ("172.18.0.1", "172.18.0.3")]
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert hosts == ["localhost", "172.18.0.2"]
