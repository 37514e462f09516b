#!/bin/sh
# Installs the project and its tools into .venv and runs the tests. Arguments go to pytest.
set -eu
cd "$(dirname "$0")/.."
[ -d .venv ] || "python$(cat .python-version)" -m venv .venv
.venv/bin/pip install --quiet --editable '.[dev]'
exec .venv/bin/python -m pytest --numprocesses 2 --dist loadfile "$@"
