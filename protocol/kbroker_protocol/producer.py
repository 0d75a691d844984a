"""Names one incarnation of an idempotent or transactional producer."""

from typing import NamedTuple


class Producer(NamedTuple):
    id: int
    epoch: int
