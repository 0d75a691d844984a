"""What ACL checks cost where they weigh most: produce, with one record a request.

One broker has no authorizer. The other has 10,000 ACLs, and lets the producer write by a prefixed one.
"""

from contextlib import ExitStack
from functools import partial

from kbroker.security.resources import Operation, ResourceType
from scripts.benchmark.contenders import Contender
from scripts.benchmark.row import AtLeast, OwnRow
from scripts.benchmark.rows.produce import single_records
from tests.support.acls import AUTHORIZER, allow, create_acls
from tests.support.processes import BrokerProcess
from tests.support.wire import Wire

ACL_COUNT = 10_000
# The benchmark is no super user, since one would skip the ACLs. So it writes them while the cluster has none.
SETTINGS = AUTHORIZER | {"allow.everyone.if.no.acl.found": True}


def throughput_ratios(contender: Contender, quick: bool) -> list[float]:
    with ExitStack() as stack:
        unchecked = stack.enter_context(Contender("no authorizer", BrokerProcess))
        checked = stack.enter_context(Contender("ACLs", partial(BrokerProcess, settings=SETTINGS)))
        others = [
            allow(Operation.WRITE, ResourceType.TOPIC, f"team-{n}-*", principal=f"User:team-{n}")
            for n in range(ACL_COUNT - 1)
        ]
        own = allow(Operation.ALL, ResourceType.TOPIC, "bench-*", principal="User:ANONYMOUS")
        with Wire(checked.server.address) as wire:
            assert not any(create_acls(wire, *others, own))
        ratios = []
        for turn in range(2 if quick else 14):
            sides = (checked, unchecked) if turn % 2 else (unchecked, checked)
            rates = {side: single_records(side, 0.4)[0] for side in sides}
            ratios.append(rates[checked] / rates[unchecked])
        return ratios


ROWS = [
    OwnRow(
        name="produce-acls",
        title="Produce with ACL checks, against without",
        unit="",
        measure=throughput_ratios,
        target=AtLeast(0.95),
    )
]
