#!/bin/sh
# Builds a manylinux_2_28 wheel into dist/ for each of $PYTHONS, and tries it in that Python.
# Arguments go to CMake. The compiler, the libraries and the Pythons come from conda-forge.
set -eu
cd "$(dirname "$0")/.."
work=$PWD/build/wheels
tools=$work/tools
conda=$(command -v micromamba || command -v mamba || command -v conda) ||
  { echo "make wheel needs micromamba, mamba or conda on the PATH."; exit 1; }
command -v nvcc >/dev/null || case "$*" in *SIEVEGRAD_CUDA=OFF*) ;; *)
  echo "nvcc is missing. Install the toolkit of CUDA 13, or pass CMAKE_FLAGS=-DSIEVEGRAD_CUDA=OFF."
  exit 1
esac
if ! cmp -s tools/wheel-environment.yml "$tools/environment.yml"; then
  rm -rf "$work"
  "$conda" env create --quiet --yes --prefix "$tools" --file tools/wheel-environment.yml
  # The compiler would write the path of its own libraries into the modules.
  sed -i 's/%{!static:-rpath [^}]*}//' "$tools"/lib/gcc/*/*/specs
  cp tools/wheel-environment.yml "$tools/environment.yml"
fi

export CXX="$tools/bin/x86_64-conda-linux-gnu-g++" CMAKE_PREFIX_PATH="$tools"
export CUDAHOSTCXX="$CXX"
# Systems with that glibc have no libstdc++ for C++20, and fmt's library would load theirs.
export LDFLAGS=-static-libstdc++ CXXFLAGS=-DFMT_HEADER_ONLY
# An MPI module works only with the MPI that it was built against.
export CMAKE_ARGS="-DSIEVEGRAD_MPI=OFF -DSIEVEGRAD_CARRY_LIBRARIES=OFF $*"

for version in ${PYTHONS:-3.11 3.12 3.13 3.14 3.15}; do
  python=$work/python$version/bin/python
  [ -x "$python" ] || "$conda" create --quiet --yes --prefix "$work/python$version" \
    --override-channels --channel conda-forge "python=$version" pip
  rm -rf "$work/built" "$work/repaired"
  # The Pythons share one build folder, so only the bindings are compiled again.
  "$python" -m pip wheel --quiet --no-deps --wheel-dir "$work/built" \
    --config-settings build-dir="$work/objects" .
  # NVIDIA's libraries are the `cuda` extra's to install.
  PATH=$tools/bin:$PATH LD_LIBRARY_PATH=$tools/lib auditwheel repair --only-plat \
    --plat manylinux_2_28_x86_64 --exclude 'libcublas*' --exclude 'libcusparse*' \
    --wheel-dir "$work/repaired" "$work"/built/*.whl
  wheel=$(echo "$work"/repaired/*.whl)
  test "$(stat -c %s "$wheel")" -lt 15000000 || { echo "$wheel is over 15 MB."; exit 1; }
  "$python" -m pip install --quiet --force-reinstall "$wheel"
  "$work/python$version/bin/sievegrad" gradcheck --op matmul >/dev/null
  mkdir -p dist
  cp "$wheel" dist
done
du -h dist/*.whl
