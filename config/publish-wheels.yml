# A workflow for .github/workflows/ of a copy of kbroker's own repository. It builds the wheels and the source archive,
# and for a release publishes them. On PyPI, add it as a trusted publisher, with the environment `pypi`.
# It has been checked with actionlint, and has not been run.
name: Publish wheels
on:
  release:
    types: [published]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  compiled:
    strategy:
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, macos-15-intel, windows-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: pipx run 'cibuildwheel>=3.2,<4' --output-dir dist
        shell: bash
        env:
          CIBW_BUILD: cp311-* cp312-* cp313-* cp314-*
          CIBW_SKIP: "*-musllinux_* *-win32"
          # Without a compiler, the build would quietly be pure Python.
          CIBW_TEST_COMMAND: kbroker --version | grep -F '(compiled)'
          CIBW_TEST_COMMAND_WINDOWS: kbroker --version | findstr /L "(compiled)"
      - uses: actions/upload-artifact@v4
        with:
          name: dist-${{ matrix.os }}
          path: dist

  # For every other platform.
  pure:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: pipx run build
        env:
          KBROKER_PURE_PYTHON: "1"
      - name: Check that the release's tag is the version
        if: github.event_name == 'release'
        run: test -f "dist/kbroker-${GITHUB_REF_NAME#v}-py3-none-any.whl"
      - uses: actions/upload-artifact@v4
        with:
          name: dist-pure
          path: dist

  publish:
    if: github.event_name == 'release'
    needs: [compiled, pure]
    runs-on: ubuntu-latest
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          pattern: dist-*
          merge-multiple: true
          path: dist
      - uses: pypa/gh-action-pypi-publish@release/v1
