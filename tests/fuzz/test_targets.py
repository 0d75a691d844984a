"""The quick form of `scripts/fuzz`: the same targets, with seeded mutations and no atheris."""

import random

import pytest

from tests.fuzz.targets import TARGETS

INPUT_COUNTS = {"requests": 400, "files": 12}
EXTREMES = [b"\0", b"\1", b"\x7f", b"\x80", b"\xff", b"\x7f\xff\xff\xff", b"\xff" * 4, b"\x7f" + b"\xff" * 7, b"-1"]


def mutated(seed, chance):
    data = bytearray(seed)
    for _ in range(chance.randint(1, 3)):
        start, piece = chance.randrange(len(data) + 1), chance.choice([*EXTREMES, chance.randbytes(2), b""])
        data[start : start + chance.choice([len(piece), len(piece), 0, 5])] = piece
    return bytes(data)


@pytest.mark.parametrize("name", TARGETS)
def test_mutated_input_shows_no_fault(name):
    target, chance = TARGETS[name](), random.Random(1)
    seeds = list(target.seeds())
    for _ in range(INPUT_COUNTS.get(name, 300)):
        target.check(mutated(chance.choice(seeds), chance))
    if hasattr(target, "close"):
        target.close()


def test_impossible_json_in_a_data_folder_shows_no_fault():
    target = TARGETS["files"]()
    for data in target.odd_json():
        target.check(data)
