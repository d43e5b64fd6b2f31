#!/bin/sh
# Makes the virtual environment .venv, and installs the given files of tools/requirements into it.
set -eu
cd "$(dirname "$0")/.."
[ -x .venv/bin/pip ] || python3 -m venv .venv
for job in "$@"; do
  wanted=tools/requirements/$job.txt
  if ! cmp -s "$wanted" ".venv/installed-$job.txt"; then
    echo "Installing into .venv:" $(grep -v '^#' "$wanted")
    .venv/bin/python -m pip install --quiet --no-compile -r "$wanted"
    cp "$wanted" ".venv/installed-$job.txt"
  fi
done
