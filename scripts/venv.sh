# Sourced by scripts/run and scripts/test. Written for bash 3.2, which is what macOS has.

root=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")/.." && pwd -P)
venv=$root/.venv

fail() {
  echo "$*" >&2
  exit 1
}

# The python3 of macOS and of older distributions is too old, and a newer one often stands beside it.
find_python() {
  local python
  for python in ${PYTHON:+"$PYTHON"} python3 python3.14 python3.13 python3.12 python3.11 python; do
    if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
      echo "$python"
      return
    fi
  done
  fail "kbroker needs Python 3.11 or newer; install it, or set PYTHON to its path"
}

# A virtual environment holds absolute paths, so one that has been moved or copied is made afresh.
create_venv() {
  local python
  if [ -x "$venv/bin/python" ] && [ "$(cat "$venv/home.txt" 2>/dev/null)" = "$root" ]; then
    return
  fi
  python=$(find_python)
  "$python" -m venv --clear "$venv" >&2 ||
    fail "could not create $venv; on Debian and Ubuntu, install python3-venv first"
  echo "$root" >"$venv/home.txt"
}

# Installs the project, with an extra if one is named, unless that was done with this very pyproject.toml.
# Progress goes to standard error: standard output is the broker's.
prepare_venv() {
  local extra=${1:-}
  local stamp=$venv/installed${extra:+-$extra}.toml
  create_venv
  if cmp -s "$root/pyproject.toml" "$stamp"; then
    return
  fi
  echo "Installing into $venv ..." >&2
  (cd "$root" && "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --editable ".${extra:+[$extra]}") >&2
  # pip leaves an editable project uncompiled. Where Python may not cache bytecode, every start would compile it again.
  "$venv/bin/python" -m compileall -q "$root/kbroker" "$root/protocol" "$root/storage" >&2
  cp "$root/pyproject.toml" "$stamp"
  cp "$root/pyproject.toml" "$venv/installed.toml"
}
