#!/bin/sh
# Builds a wheel, and uses it from a fresh virtual environment outside the checkout.
set -eu
source=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
python3 -m venv env
# With the compiler and the options of `make test`, the library's objects come from ccache.
CXX=${CXX:-c++} CMAKE_ARGS=${CMAKE_FLAGS:-} \
  env/bin/pip wheel --quiet --no-deps --config-settings build-dir="$source/build/wheel" "$source"
env/bin/pip install --quiet sievegrad-*.whl
du -h sievegrad-*.whl
test "$(stat -c %s sievegrad-*.whl)" -lt 15000000

# Beyond the C and C++ runtimes, and the zlib, bzip2 and OpenSSL that Python needs too, every library
# must come from the wheel itself.
if ldd env/lib/python*/site-packages/sievegrad/_core*.so |
  grep -vE 'site-packages/sievegrad/|linux-vdso|ld-linux|lib(c|m|z|bz2|crypto|dl|pthread|gcc_s|stdc\+\+)\.so'; then
  echo "The wheel needs the libraries above."
  exit 1
fi
env/bin/python -c 'import sievegrad as sg; assert sg.eye(3).to_sparse_csr().nnz == 3'
env/bin/sievegrad train --epochs 1
env/bin/sievegrad gradcheck --op matmul
