#!/bin/sh
# Runs the main tests on the lowest version of each dependency that pyproject.toml allows.
set -eu
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
