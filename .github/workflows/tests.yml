name: tests

on: [push, pull_request]

permissions:
  contents: read

jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        include:
          - {os: ubuntu-latest, resolution: lowest-direct}
          - {os: ubuntu-latest, resolution: highest}
          - {os: macos-latest, resolution: highest}  # Apple silicon: numba has no Intel build
          - {os: windows-latest, resolution: highest}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    env:
      UV_PYTHON: "3.14"
      UV_RESOLUTION: ${{ matrix.resolution }}
    steps:
      - uses: actions/checkout@v4
      - uses: astral-sh/setup-uv@v6
      - run: uv run pytest
