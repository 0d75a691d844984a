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
install_project() {
  local extra=${1:-}
  local stamp=$venv/installed${extra:+-$extra}.toml
  if cmp -s "$root/pyproject.toml" "$stamp"; then
    return
  fi
  echo "Installing into $venv ..." >&2
  # The newest release of a test library may have no wheel for an older Mac.
  (cd "$root" && KBROKER_PURE_PYTHON=1 "$venv/bin/python" -m pip install --quiet --disable-pip-version-check \
    --prefer-binary --editable ".[compile${extra:+,$extra}]") >&2
  # pip gives an editable project no bytecode. Where Python may not cache it, every start would make it again.
  "$venv/bin/python" -m compileall -q "$root/kbroker" "$root/protocol" "$root/storage" >&2
  cp "$root/pyproject.toml" "$stamp"
  cp "$root/pyproject.toml" "$venv/installed.toml"
}

# Each module that has a .pxd file, and that file.
hot_modules() {
  find "$root/kbroker" "$root/protocol" "$root/storage" -name '*.pxd' | sort | while read -r types; do
    printf '%s\0' "$types" "${types%.pxd}.py"
  done
}

# Tries once for each state of the source, so a machine with no C compiler is not asked at every start.
compile_project() {
  local stamp=$venv/compiled.txt binaries=$root/protocol/kbroker_protocol/_binaries sources
  case ${KBROKER_PURE_PYTHON:-0} in 0 | [Ff]alse | FALSE) ;; *) return ;; esac
  sources=$(hot_modules | xargs -0 cat "$root/hatch_build.py" "${binaries%/*}/compiled.py" | cksum)
  if [ "$(cat "$stamp" 2>/dev/null)" != "$sources $(cat "$binaries"/*/sources.txt 2>/dev/null)" ]; then
    echo "Compiling the hot modules; KBROKER_PURE_PYTHON=1 skips this ..." >&2
    "$venv/bin/python" "$root/hatch_build.py" >&2
    echo "$sources $(cat "$binaries"/*/sources.txt 2>/dev/null)" >"$stamp"
  fi
}

prepare_venv() {
  create_venv
  install_project "$@"
  compile_project
}
