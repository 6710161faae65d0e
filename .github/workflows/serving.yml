name: Serving

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  real-server:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
          cache: pip
      - run: pip install '.[dev]'
      - name: Install the server's TensorFlow release
        run: |
          uv venv --python 3.13 "$RUNNER_TEMP/server-release"
          uv pip install --python "$RUNNER_TEMP/server-release" --requirements .ci/server-release.txt
      - run: pytest -ra tests/export
        env:
          REQUIRE_TF_SERVING: "1"
          SERVER_RELEASE_PYTHON: ${{ runner.temp }}/server-release/bin/python
