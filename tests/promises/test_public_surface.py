"""Whatever a release offered keeps working. Never edit a file in `released/` to make this pass; see README.md."""

import pytest

from tests.promises.surface import RELEASED, broken_promises, current_surface


def test_nothing_that_was_released_is_gone():
    current = current_surface()
    broken = {path.stem: broken_promises(path.read_text().splitlines(), current) for path in RELEASED.glob("*.txt")}
    assert broken, "no release is listed"
    assert not any(broken.values()), "\n".join(f"{name} {line}" for name in broken for line in broken[name])


@pytest.mark.parametrize(
    ("released", "current", "is_kept"),
    [
        ("(a, b=...)", "(a, b=..., c=..., *, d=...)", True),
        ("(a, *, b)", "(a=..., b=...)", True),
        ("(a, /)", "(renamed, /)", True),
        ("(a, b=...)", "(a)", False),
        ("(a, b=...)", "(a, b)", False),
        ("(a, b)", "(b, a)", False),
        ("(a)", "(renamed)", False),
        ("(a)", "(a, /)", False),
        ("(a)", "(*, a)", False),
        ("(a)", "(a, *, b)", False),
        ("(*, a=...)", "(**rest)", False),
        ("(a, *rest)", "(a)", False),
        ("(a, *rest)", "(a, b=..., *rest)", False),
        ("(a, **rest)", "(a)", False),
    ],
)
def test_a_signature_is_kept_only_if_every_call_still_fits(released, current, is_kept):
    assert (not broken_promises([f"python f{released}"], [f"python f{current}"])) == is_kept


@pytest.mark.parametrize(
    ("released", "current", "is_kept"),
    [
        (["command a"], ["command a", "command b", "command b requires --to"], True),
        (["command a", "command a requires --to"], ["command a"], True),
        (["has .lag"], ["has .lag: number"], True),
        (["command a"], ["command a", "command a requires --to"], False),
        (["command a", "command b"], ["command a"], False),
        (["has .lag: number"], ["has .lag: text"], False),
        (["python f(a)"], ["python f"], False),
    ],
)
def test_additions_pass_and_losses_fail(released, current, is_kept):
    assert (not broken_promises(released, current)) == is_kept
