#!/bin/sh
# Builds for the GPU in this machine, then tests, sanitizes and times on it. Arguments go to CMake.
# Once built, every stage runs even if an earlier one fails.
set -eu
cd "$(dirname "$0")/.."
build=build/gpu

for tool in nvcc nvidia-smi compute-sanitizer; do
  command -v $tool >/dev/null ||
    { echo "$tool is not on the PATH. Without a GPU, use make test-emulated." >&2; exit 1; }
done
nvidia-smi --query-gpu=name,driver_version --format=csv,noheader
if [ -d deps ]; then
  set -- "-DCMAKE_PREFIX_PATH=$PWD/deps/usr" "$@"
else
  tools/install-packages.sh build test
fi
cmake --preset release -B $build -DSIEVEGRAD_TESTS=ON -DSIEVEGRAD_CUDA_ARCHITECTURES=native \
  -DSIEVEGRAD_PYTHON=ON -DPython_EXECUTABLE="$(command -v "$PYTHON")" "$@"
cmake --build $build -j "$JOBS" --target all gpu_tests gpu_layer_bench -- --quiet

failed=
stage() {
  name=$1
  shift
  echo "== $name"
  started=$(date +%s)
  "$@" || failed="$failed $name"
  echo "== $name took $(($(date +%s) - started)) s"
}

# sanitize <tool> <program> <tests>
sanitize() {
  compute-sanitizer --tool "$1" --error-exitcode 1 "$build/bin/$2" --gtest_brief=1 --gtest_filter="$3"
}

export SIEVEGRAD_TEST_DEVICE=cuda
stage tests ctest --test-dir $build -j "$JOBS" -C gpu -L 'device|gpu' --output-on-failure
stage python env PYTHONPATH=$build/python "$PYTHON" -m pytest -q -m device tests/python
stage training "$PYTHON" tests/cuda/check_training.py $build/bin/sievegrad
for tool in memcheck racecheck; do
  stage $tool-kernels sanitize $tool kernels_test '*'
  stage $tool-sizes sanitize $tool cuda_test 'Sizes.*:TensorCores.*:FullGpu.Repeats*'
done
stage benchmark "$PYTHON" bench/gpu_layer.py $build/bin/gpu_layer_bench

[ -z "$failed" ] || { echo "gpu-check failed:$failed" >&2; exit 1; }
echo "gpu-check passed"
