#!/bin/sh
# Checks all code with clang-format, clang-tidy and ruff, and Python source with mypy.
# With --fix, formats it instead.
set -eu
cd "$(dirname "$0")/.."
tools/install-packages.sh build test lint python bench emulator mpi
tools/python-env.sh test torch lint

files() { git ls-files --cached --others --exclude-standard "$@"; }

if [ "${1:-}" = --fix ]; then
  files '*.h' '*.cpp' '*.cu' '*.cuh' | xargs clang-format-14 -i
  .venv/bin/ruff format --quiet
  exec .venv/bin/ruff check --quiet --fix
fi

files '*.h' '*.cpp' '*.cu' '*.cuh' | xargs clang-format-14 --dry-run --Werror
.venv/bin/ruff format --check
.venv/bin/ruff check
.venv/bin/mypy

# Each target is read as one file, so names that would clash in any grouping of its sources show here.
cmake --preset release -B build/lint -DSIEVEGRAD_TESTS=ON -DSIEVEGRAD_BENCH=ON \
  -DSIEVEGRAD_PYTHON=ON -DPython_EXECUTABLE="$PWD/.venv/bin/python" \
  -DCMAKE_UNITY_BUILD_BATCH_SIZE=0 >/dev/null
run-clang-tidy-22 -p build/lint -quiet -hide-progress '\.(cpp|cxx)$'

# The build compiles files in groups, in which one file's includes can hide that another lacks them.
cmake --preset release -B build/alone -DSIEVEGRAD_CUDA=OFF -DCMAKE_UNITY_BUILD=OFF >/dev/null
# clang-tidy needs one check to run, and then reports the compiler's errors.
run-clang-tidy-22 -p build/alone -quiet -hide-progress -checks='-*,misc-unused-alias-decls' \
  '^(?!.*/(simd|examples)/).*\.cpp$'
