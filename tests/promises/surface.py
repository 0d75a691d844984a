"""The public surface as lines of text, and which lines of an earlier release no longer hold.

A line is one fact. Most must simply still be there. Three kinds are compared by meaning:

- `python NAME(PARAMETERS)` holds if every call that fitted those parameters still fits.
- A field with no `: TYPE` was only seen as null, and holds with any type.
- `COMMAND requires X` may go, but a released command may not gain one.
"""

import ast
import tempfile
from pathlib import Path

from tests.promises import declared, observed

RELEASED = Path(__file__).with_name("released")


def current_surface():
    with tempfile.TemporaryDirectory() as folder:
        lines = {*declared.commands(), *declared.python_names(), *declared.pytest_plugin(folder)}
        return sorted({*lines, *observed.running_broker(Path(folder))})


def broken_promises(released, current):
    still_true = {*current, *(line.rpartition(": ")[0] for line in current)}
    signatures = dict(line.split("(", 1) for line in current if _is_signature(line))
    broken = []
    for line in released:
        if line in still_true or " requires " in line:
            continue
        name, _, parameters = line.partition("(")
        if not _is_signature(line) or name not in signatures:
            broken.append(f"gone: {line}")
        elif not _takes_every_call(_parse(signatures[name]), _parse(parameters)):
            broken.append(f"changed: {line} is now ({signatures[name]}")
    demands = [line for line in current if " requires " in line and line not in released]
    return broken + [f"new demand: {line}" for line in demands if line.partition(" requires ")[0] in released]


def _is_signature(line):
    return line.startswith("python ") and line.endswith(")")


def _parse(parameters):
    return ast.parse(f"def function({parameters}: pass").body[0].args


def _takes_every_call(new, old):
    old_places, new_places = _positional(old), _positional(new)
    # A parameter that only goes by position may be renamed.
    unnamed = len(old.posonlyargs)
    renamed = dict(zip(old_places[:unnamed], new_places, strict=False))
    return (
        len(new_places) >= len(old_places)
        and new_places[unnamed : len(old_places)] == old_places[unnamed:]
        and _keywords(old) <= _keywords(new)
        and _required(new) <= {renamed.get(name, name) for name in _required(old)}
        and (not old.vararg or (new.vararg and len(new_places) == len(old_places)))
        and (not old.kwarg or new.kwarg)
    )


def _positional(parameters):
    return [each.arg for each in parameters.posonlyargs + parameters.args]


def _keywords(parameters):
    return {each.arg for each in parameters.args + parameters.kwonlyargs}


def _required(parameters):
    places = _positional(parameters)
    keywords = zip(parameters.kwonlyargs, parameters.kw_defaults, strict=True)
    return {*places[: len(places) - len(parameters.defaults)], *(each.arg for each, default in keywords if not default)}
