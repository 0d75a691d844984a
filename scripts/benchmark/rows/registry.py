"""Two Schema Registries, with 1,000 subjects and with 10,000, take turns at look-ups and at registrations.

The figures are the broker's processor time for the larger one over that for the smaller one.
"""

import itertools
import random
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from kbroker.topics.names import SCHEMAS
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.records import Record, build_batch
from scripts.benchmark.contenders import Contender
from scripts.benchmark.row import AtMost, Figure, OwnRow
from tests.support.processes import ServerProcess
from tests.support.registry import RegistryClient, record_schema, stored_version, url_of

USUAL = 1000
FLAT = AtMost(1.25)
REQUESTS = 100


class Side(ExitStack):
    def set_up(self, contender: Contender, subject_count: int) -> None:
        """The subjects are written straight to the topic, which is quicker than registering them."""

        def build(folder: Path) -> ServerProcess:
            server = contender.build(folder)
            server.flags.append("--registry")
            return server

        self._broker = self.enter_context(Contender(contender.name, build, contender.install))
        with self._broker.connect() as wire:
            wire.create_topic(SCHEMAS, 1, {"cleanup.policy": "compact"})
            for start in range(1, subject_count, USUAL):
                pairs = (stored_version(f"s{each}", each, _schema(each)) for each in range(start, start + USUAL))
                assert wire.produce(SCHEMAS, build_batch(Record(*pair) for pair in pairs)).error_code == ErrorCode.NONE
        self._client = self.enter_context(RegistryClient(url_of(self._broker.server)))
        self._known = iter(random.Random(0).sample(range(1, subject_count + 1), USUAL))
        self._new = itertools.count(subject_count + 1)
        self.look_up()
        self.register()

    def look_up(self) -> None:
        number = next(self._known)
        assert self._client.call("POST", f"/subjects/s{number}", schema=_schema(number))["id"] == number

    def register(self) -> None:
        number = next(self._new)
        assert self._client.register(f"s{number}", _schema(number)) == number

    def cpu_s_of(self, request: Callable[["Side"], None]) -> float:
        used_s = self._broker.cpu_s()
        for _ in range(REQUESTS):
            request(self)
        return self._broker.cpu_s() - used_s


def _schema(number: int) -> str:
    return record_schema(f"R{number}", id="long", name="string")


def growth(contender: Contender, quick: bool) -> list[tuple[float, ...]]:
    def ratio(request: Callable[[Side], None], order: tuple[Side, Side]) -> float:
        costs = {side: side.cpu_s_of(request) for side in order}
        return costs[large] / costs[small]

    with Side() as small, Side() as large:
        small.set_up(contender, USUAL)
        large.set_up(contender, 10 * USUAL)
        orders = [(small, large), (large, small)] * (1 if quick else 2)
        return [(ratio(Side.look_up, order), ratio(Side.register, order)) for order in orders]


SIZES = f"{10 * USUAL:,} / {USUAL:,} subjects"
ROWS = [
    OwnRow(
        name="growth-subjects",
        title=f"{SIZES}: cost of a schema's look-up",
        unit="",
        measure=growth,
        target=FLAT,
        also=[Figure(title=f"{SIZES}: cost of a registration", unit="", target=FLAT)],
    )
]
