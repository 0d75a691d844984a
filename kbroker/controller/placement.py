"""Which nodes get a new partition's replicas: leaders in turn, and followers spread over nodes and racks."""

from collections.abc import Container, Iterator, Mapping
from itertools import chain, count, zip_longest

from kbroker.controller.partition_state import NodeIds


def placements(racks: Mapping[int, str | None], live: Container[int], factor: int, first: int) -> Iterator[NodeIds]:
    """Replicas for one partition after another. `first` counts those placed before, so that topics take turns too.

    A node that is not live gets a replica only if the factor needs it. At least one node must be live.
    """
    ring = _alternating_racks({node_id: rack for node_id, rack in racks.items() if node_id in live})
    not_live = [node_id for node_id in racks if node_id not in live]
    for number in count(first):
        lap, position = divmod(number, len(ring))
        others = ring[position + 1 :] + ring[:position]
        # Each lap gives a leader other followers, so that a node's failure spreads its partitions over the rest.
        shift = lap % len(others) if others else 0
        candidates, chosen = others[shift:] + others[:shift] + not_live, [ring[position]]
        while len(chosen) < factor:
            used_racks = [racks[node_id] for node_id in chosen]
            chosen.append(min(candidates, key=lambda each: (each not in live, used_racks.count(racks[each]))))
            candidates.remove(chosen[-1])
        yield tuple(chosen)


def _alternating_racks(racks: Mapping[int, str | None]) -> list[int]:
    by_rack: dict[str | None, list[int]] = {}
    for node_id, rack in racks.items():
        by_rack.setdefault(rack, []).append(node_id)
    return [node_id for node_id in chain.from_iterable(zip_longest(*by_rack.values())) if node_id is not None]
