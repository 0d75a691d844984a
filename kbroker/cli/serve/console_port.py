"""The console's flags, turned into a bound port. No trouble with that port stops the broker."""

import logging

import msgspec

from kbroker.broker.cluster import Cluster
from kbroker.cli.serve.http_access import HttpAccess, kafka_ports
from kbroker.config import BrokerConfig
from kbroker.network.binding import bind
from kbroker.web.port import ConsolePort
from kbroker.web.state.options import ConsoleOptions

logger = logging.getLogger(__name__)

_DEFAULT_PORT = 9644


class ConsolePlan(msgspec.Struct, frozen=True, kw_only=True):
    is_asked_for: bool
    """The console bypasses logins and ACLs, so a broker that has them serves it only on request."""
    port: int | None
    """None if the user has not chosen one."""
    test_controls: bool


def open_console_port(cluster: Cluster, plan: ConsolePlan, access: HttpAccess) -> ConsolePort | None:
    config = cluster.config
    if _is_withheld(config, plan):
        return None
    usual_port = _DEFAULT_PORT if config.listeners[0].port else 0
    for port in (usual_port if plan.port is None else plan.port, 0):
        if port and port in kafka_ports(cluster):
            continue  # Kafka's clients come first
        try:
            sockets = bind(access.host, port)
        except OSError as error:
            # A second broker on the machine is nothing to warn of, and the ready lines give the port that it took.
            level = logging.INFO if port and plan.port is None else logging.WARNING
            outcome = "it takes a free one instead" if port else "there is no console"
            logger.log(level, "the console cannot listen on port %d (%s); %s", port, error.strerror, outcome)
        else:
            return ConsolePort(cluster, sockets, ConsoleOptions(access.allowed_hosts, plan.test_controls, access.token))
    return None


def console_lines(
    config: BrokerConfig, plan: ConsolePlan | None, access: HttpAccess, console_port: ConsolePort | None
) -> list[str]:
    """For the ready lines. They hand over a token that was made here, and never repeat one that the user chose."""
    if plan and console_port:
        # A browser does not send what follows the `#`, so no proxy logs it.
        login = f"/#token={access.token}" if access.is_token_new else ""
        return [f"  Console at http://localhost:{console_port.port}{login}"]
    if plan and _is_withheld(config, plan):
        return ["  The console is off because security is on; --console turns it on, with a token"]
    return []


def _is_withheld(config: BrokerConfig, plan: ConsolePlan) -> bool:
    return config.is_secured and not plan.is_asked_for
