#!/bin/sh
# Builds the wheel, installs it with only its own dependencies, and uses it away from the checkout.
set -eu
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
pip="$PWD/.venv/bin/pip --disable-pip-version-check"

$pip wheel --quiet --no-deps --wheel-dir "$work" .
.venv/bin/python -m venv --without-pip "$work/venv"
$pip --python "$work/venv/bin/python" install --quiet -c constraints.txt "$work"/*.whl
PATH="$PATH:$PWD/.venv/bin" .venv/bin/python -m tests.installed "$work/venv/bin"
