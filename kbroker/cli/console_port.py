"""The console's flags, turned into a bound port. No trouble with that port stops the broker."""

import logging
import socket

import msgspec

from kbroker.broker.broker import Broker
from kbroker.network.binding import bind
from kbroker.web.door import ConsoleOptions, Door

logger = logging.getLogger(__name__)

_DEFAULT_PORT = 9644


class ConsolePlan(msgspec.Struct, frozen=True):
    port: int | None
    """None if the user has not chosen one."""
    serves_every_interface: bool
    allowed_hosts: frozenset[str]
    test_controls: bool


def open_door(broker: Broker, plan: ConsolePlan) -> Door | None:
    config = broker.config
    allowed_hosts = set(plan.allowed_hosts)
    if plan.serves_every_interface:
        # The names by which Kafka's clients reach the container.
        names = [socket.gethostname(), config.published_host, *(each.advertised_host for each in config.listeners)]
        allowed_hosts |= {name.lower() for name in names if name}
    usual_port = _DEFAULT_PORT if config.listeners[0].port else 0
    for port in (usual_port if plan.port is None else plan.port, 0):
        if port and any(listener.port == port for listener in config.listeners):
            continue  # Kafka's clients come first
        try:
            sockets = bind("" if plan.serves_every_interface else "localhost", port)
        except OSError as error:
            # A second broker on the machine is nothing to warn of, and the ready lines give the port that it took.
            level = logging.INFO if port and plan.port is None else logging.WARNING
            outcome = "it takes a free one instead" if port else "there is no console"
            logger.log(level, "the console cannot listen on port %d (%s); %s", port, error.strerror, outcome)
        else:
            return Door(broker, sockets, ConsoleOptions(frozenset(allowed_hosts), plan.test_controls))
    return None
