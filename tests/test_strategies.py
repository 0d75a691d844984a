"""A property test meets the same examples whatever ran before it."""

import sys
from types import ModuleType

from hypothesis import given
from hypothesis import strategies as st

from tests.support.strategies import byte_strings, numbers


def examples():
    seen = []

    @given(st.tuples(numbers(0, 99), numbers(0, 300), numbers(1, 2**32), byte_strings(max_size=8)))
    def note(example):
        seen.append(example)

    note()
    return seen


def test_examples_do_not_depend_on_the_literals_of_imported_modules(tmp_path, monkeypatch):
    before = examples()
    module = ModuleType("many_literals")
    module.__file__ = str(tmp_path / "many_literals.py")
    (tmp_path / "many_literals.py").write_text(f"LITERALS = {[*range(300), *(b'%d' % n for n in range(99))]}")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    assert examples() == before
