#!/bin/sh
# Installs whichever of the packages for the given jobs (see packages.txt) are missing.
set -eu

# A conda environment made from environment.yml, or another system, brings its own packages;
# CMake names any that it cannot find.
if ! command -v apt-get >/dev/null || [ -f "${CONDA_PREFIX:-/nonexistent}/include/hwy/highway.h" ]; then
  exit 0
fi

missing=
for job in "$@"; do
  for package in $(sed -n "s/^$job://p" "$(dirname "$0")/packages.txt"); do
    if [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" != installed ]; then
      missing="$missing $package"
    fi
  done
done
[ -n "$missing" ] || exit 0

sudo=
[ "$(id -u)" = 0 ] || sudo=sudo
echo "These packages are missing, and will now be installed with ${sudo:+sudo }apt-get:$missing"
$sudo apt-get update -qq
# shellcheck disable=SC2086
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
