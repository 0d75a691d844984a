# A workflow for .github/workflows/ of a copy of kbroker's own repository. It runs the tests on real Windows and macOS.
name: Windows and macOS
on: [push, pull_request, workflow_dispatch]

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [windows-latest, macos-latest, macos-15-intel]
        python: ["3.11", "3.14"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - name: Install as a user does
        shell: bash
        run: |
          python -m pip install ".[protobuf,workers]"
          kbroker --version
      - name: Test on Windows
        if: runner.os == 'Windows'
        run: python scripts/windows.py test
      - name: Test on macOS
        if: runner.os == 'macOS'
        run: scripts/test
