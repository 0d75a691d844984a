"""Numbers and bytes for property tests, which are the same whatever ran before.

Hypothesis mixes the literals of every imported module into its large integers, bytes, text and floats, and has no
setting against that. It leaves small integers alone, so these strategies are built from small integers.
"""

from functools import reduce

from hypothesis import strategies as st

_BASE = 64


def numbers(low, high):
    """Integers from `low` to `high`, both included."""
    count = high - low + 1
    if count <= _BASE:
        return st.sampled_from(range(low, high + 1))
    digits = [st.sampled_from(range(_BASE))] * -(-(count - 1).bit_length() // (_BASE - 1).bit_length())
    anywhere = st.tuples(*digits).map(lambda drawn: low + reduce(lambda a, b: a * _BASE + b, drawn) % count)
    # Faults gather at the ends of a range, which an even spread would seldom reach.
    return st.tuples(st.sampled_from(range(20)), anywhere).map(lambda pair: {18: low, 19: high}.get(*pair))


def byte_strings(*, min_size=0, max_size):
    return st.lists(numbers(0, 255), min_size=min_size, max_size=max_size).map(bytes)
