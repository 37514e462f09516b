#!/bin/sh
# Installs tpt-fast into .venv and classifies two public-domain photos that ship with scikit-image.
set -eu
cd "$(dirname "$0")/../.."
[ -d .venv ] || "python$(cat .python-version)" -m venv .venv
.venv/bin/pip install --quiet --editable '.[demo]'
labels=$PWD/docs/examples/labels.txt
command=$PWD/.venv/bin/tpt-fast
cd "$(.venv/bin/python -c 'import skimage.data; print(skimage.data.data_dir)')"
"$command" classify chelsea.png rocket.jpg --labels "$labels" "$@"
