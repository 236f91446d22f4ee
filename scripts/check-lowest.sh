#!/bin/sh
# Runs the service's tests on the lowest version of each dependency that pyproject.toml allows.
set -eu
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

.venv/bin/python -m venv "$work/venv"
"$work/venv/bin/pip" install --quiet --disable-pip-version-check uv
install="$work/venv/bin/uv pip install --quiet --python $work/venv/bin/python"
$install --resolution lowest-direct -e .
$install pytest hypothesis influxdb-client pandas
export PATH="$PATH:$PWD/.venv/bin" NUMBA_CACHE_DIR="$work/kernels"
"$work/venv/bin/python" -m pytest -q tests/service --ignore tests/service/bad_input
