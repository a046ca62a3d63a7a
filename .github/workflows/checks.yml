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
        include:
          - {python: "3.11", environments: "py311"}
          - {python: "3.12", environments: "py312"}
          - {python: "3.13", environments: "py313"}
          - {python: "3.11", environments: "lint,type,install"}
    env:
      # The CPU build of PyTorch is a tenth of the size.
      PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
          cache: pip
      - run: scripts/test -e ${{ matrix.environments }}
