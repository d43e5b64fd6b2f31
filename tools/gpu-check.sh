#!/bin/sh
# Builds for the GPU in this machine, then tests, sanitizes and times on it. Arguments go to CMake.
# STAGES names the stages to run, and each is stopped after STAGE_SECONDS. Once built, every stage
# runs even if an earlier one fails.
#
#   kernels     Kernel conformance, and late errors.
#   training    A short `sievegrad train --device cuda`, which must learn, repeat exactly and follow
#               the CPU.
#   survey-*    The parts of bench/gpu_survey.py, which times about 100 workloads beside PyTorch and
#               lists our costliest kernels. It fails if a whole step is below 0.9x of PyTorch's
#               masked dense one. At 90 % sparsity it also wants the float32 layer step at 2x
#               cuBLAS, and blocks of 64 in bfloat16 at 2.5x. survey-routes compares the tuner's
#               route with the rule's, over sparsities, dtypes and batches.
#   benchmark   bench/gpu_layer.py; see below.
#   tests       The operation table, gradcheck, and all other tests labelled `device` or `gpu`.
#   python      The Python tests that take a device, those of the PyTorch bridge included.
#   memcheck, racecheck
#               compute-sanitizer on the kernel tests.
#
# The benchmark times a float32 layer step, y = x W^T and the gradients of x and W, through the
# public API, for W of 4096 x 4096 and a batch of 1,024. Our time includes every allocation and
# change of layout. cuSPARSE's is the sum of its three products, each at its best algorithm and
# layout, without preprocessing and transposition. PyTorch's is its CSR autograd at its best
# spelling. The stage fails below 1.5x cuSPARSE or 2x PyTorch at 90 % sparsity, and reports the
# sparsity at which the step overtakes dense cuBLAS. It also times the float16 step with blocks of
# 16 to 128 and with 2:4 beside the dense one, with no target.
set -eu
cd "$(dirname "$0")/.."
build=build/gpu
all_stages="kernels training survey-models survey-unstructured survey-routes survey-structured
  survey-plain survey-masks survey-graphs benchmark tests python memcheck racecheck"
stages=${STAGES:-$all_stages}
seconds=${STAGE_SECONDS:-600}

# A short loan of a GPU should not be spent on building what its stages do not run.
targets=sievegrad_cuda
for name in $stages; do
  case " $(echo $all_stages) " in
    *" $name "*) ;;
    *) echo "$name is not a stage. They are:" $all_stages >&2; exit 2 ;;
  esac
  case $name in
    kernels | memcheck | racecheck) targets="$targets kernels_test gpu_tests" ;;
    tests) targets="$targets all gpu_tests" ;;
    benchmark) targets="$targets gpu_layer_bench" ;;
    training) targets="$targets sievegrad_product" ;;
    *) targets="$targets sievegrad_python" ;;
  esac
done

for tool in nvcc nvidia-smi; do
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
# shellcheck disable=SC2086
cmake --build $build -j "$JOBS" --target $targets -- --quiet

# Runs one command of the present stage, in the time that the stage has left.
limited() {
  left=$((started + seconds - $(date +%s)))
  [ "$left" -gt 0 ] || return 124
  timeout --kill-after=10 "$left" "$@"
}

# sanitize <tool> <program> <tests>
sanitize() {
  limited compute-sanitizer --tool "$1" --error-exitcode 1 "$build/bin/$2" --gtest_brief=1 \
    --gtest_filter="$3"
}

run_stage() {
  case $1 in
    kernels) limited ctest --test-dir $build -j "$JOBS" -C gpu --output-on-failure \
               -R '^(kernels|cuda|cuda_transfers)$' ;;
    tests) limited ctest --test-dir $build -j "$JOBS" -C gpu -L 'device|gpu' --output-on-failure ;;
    python) limited "$PYTHON" -m pytest -q -m device tests/python ;;
    training) limited "$PYTHON" tests/cuda/check_training.py $build/bin/sievegrad ;;
    memcheck | racecheck)
      sanitize "$1" kernels_test '*' && sanitize "$1" cuda_test \
        'FusedKernels.*:Routes.*:Sizes.*:TensorCores.*:FullGpu.Repeats*' ;;
    benchmark) limited "$PYTHON" bench/gpu_layer.py $build/bin/gpu_layer_bench ;;
    survey-*) limited "$PYTHON" bench/gpu_survey.py --profile "${1#survey-}" ;;
  esac
}

export SIEVEGRAD_TEST_DEVICE=cuda PYTHONPATH=$build/python
failed=
for name in $stages; do
  echo "== $name"
  started=$(date +%s)
  status=0
  run_stage "$name" || status=$?
  [ $status -ne 124 ] || echo "== $name was stopped after $seconds s"
  [ $status -eq 0 ] || failed="$failed $name"
  echo "== $name took $(($(date +%s) - started)) s"
done

[ -z "$failed" ] || { echo "gpu-check failed:$failed" >&2; exit 1; }
echo "gpu-check passed"
