"""pip does not install the manual, so nothing that it installs may send a reader there."""

import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]


def installed_files():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    for package in project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]:
        yield from (path for path in (ROOT / package).rglob("*") if path.is_file() and "__pycache__" not in path.parts)


def test_no_installed_file_points_to_a_page_of_the_manual():
    pages = "|".join(re.escape(page.name) for page in (ROOT / "docs").iterdir())
    pointer = re.compile(rf"(?<![\w/])docs/|\b(?:{pages})\b".encode())
    files = list(installed_files())
    assert ROOT / "kbroker" / "server.py" in files
    assert [str(path.relative_to(ROOT)) for path in files if pointer.search(path.read_bytes())] == []
