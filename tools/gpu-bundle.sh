#!/bin/sh
# Writes the tree, with Debian's copies of the libraries that it needs under deps/, to the given
# archive. `make gpu-check` then needs no network: only compilers, CMake, Ninja and Python's packages.
set -eu

archive=$(realpath -m "$1")
cd "$(dirname "$0")/.."
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir -p "$stage/sievegrad/deps" "$(dirname "$archive")"
git ls-files -z --cached --others --exclude-standard |
  tar -c --null --ignore-failed-read -T - | tar -C "$stage/sievegrad" -x

# Each development package, and the packages of its own version that hold its shared libraries.
headers=$(sed -n 's/^\(build\|test\)://p' tools/packages.txt | tr ' ' '\n' | grep -e '-dev$')
# shellcheck disable=SC2086
libraries=$(dpkg-query -W -f '${Depends}\n' $headers | tr ',' '\n' | sed -n 's/ (= .*//p')
# shellcheck disable=SC2086
dpkg-query -L $headers $libraries | grep -E '^(/usr)?/(include|lib|share/.*cmake)' | while read -r file; do
  [ ! -f "$file" ] || printf '%s\0' "${file#/}"
done | tar -C / -c --null --dereference -T - | tar -C "$stage/sievegrad/deps" -x --transform 's,^lib/,usr/lib/,'

tar -C "$stage" -czf "$archive" sievegrad
size=$(stat -c %s "$archive")
echo "$archive: $((size / 1000000)) MB. Unpack it, and run make gpu-check in sievegrad/."
[ "$size" -lt 64000000 ] || { echo "That is over 64 MB: remove untracked files." >&2; exit 1; }
