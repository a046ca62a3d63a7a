name: checks

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  tox:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        environments: [py314, py315, ray, bullet, video, benchmarks, "lint,type", install]
        include:
          - {environments: py314, packages: libosmesa6}
          - {environments: py315, packages: libhdf5-dev libosmesa6, python: "3.15"}
          - {environments: video, packages: libosmesa6}
    env:
      # The CPU build of PyTorch is a tenth of the size.
      PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - if: matrix.packages
        run: sudo apt-get update && sudo apt-get install --yes ${{ matrix.packages }}
      - if: matrix.python
        uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      # pip keeps the PyBullet that it compiles.
      - uses: actions/cache@v4
        if: matrix.environments == 'bullet'
        with:
          path: ~/.cache/pip/wheels
          key: bullet-${{ hashFiles('.python-version', 'pyproject.toml') }}
      - run: scripts/test -e ${{ matrix.environments }}
