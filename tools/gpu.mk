# Checks of the CUDA module; docs/cuda.md describes them.

# For `make gpu-check`: a Python that has pybind11, pytest, SciPy, and PyTorch built for CUDA.
PYTHON ?= python3

.PHONY: test-emulated test-lane-orders gpu-check gpu-bundle

emulator = $(CURDIR)/build/$(1)/tests/cuda/emulator/libemulated_cuda.so

# $(call run_emulated,<preset>,<lane order>,<tests to leave out>)
define run_emulated
	cmake --preset $(1) -DSIEVEGRAD_TESTS=ON $(CMAKE_FLAGS)
	cmake --build --preset $(1) -j $(JOBS) --target emulator
	cmake --build --preset $(1) -j $(JOBS) --target all gpu_tests
	SIEVEGRAD_LANE_ORDER=$(2) SIEVEGRAD_TEST_DEVICE=cuda SIEVEGRAD_CUDA_MODULE=$(call emulator,$(1)) \
	  ASAN_OPTIONS=detect_stack_use_after_return=0:$$ASAN_OPTIONS GTEST_FILTER='-$(3)' \
	  ctest --preset $(1) -j $(JOBS) -C emulated -L 'device|gpu|emulator'
endef

# Runs the device tests with lanes in shuffled order, without the operation table's gradchecks, and
# reads nvcc's code for the contiguous elementwise kernels. The debug preset then repeats the tests,
# without that table, under AddressSanitizer and UndefinedBehaviorSanitizer.
test-emulated: python
	@tools/install-packages.sh build test emulator
	@tools/python-env.sh emulator
	$(call run_emulated,release,shuffled,Table/*Gradcheck*)
	$(IN_TREE) tools/check_disassembly.py build/release/lib/libsievegrad_cuda-*.so
	SIEVEGRAD_TEST_DEVICE=cuda SIEVEGRAD_CUDA_MODULE=$(call emulator,release) \
	  $(IN_TREE) -m pytest -q -m device --ignore-glob '*/test_torch*'
	$(call run_emulated,debug,shuffled,Table/*)

# This adds what is too slow for every run. The slowest tests launch no kernel that the others do
# not, so the other orders leave them out. `make test-full` includes it.
test-lane-orders: test-emulated
	$(call run_emulated,release,shuffled,)
	$(call run_emulated,debug,shuffled,Table/Masked.*:Table/*Gradcheck*)
	$(call run_emulated,release,reversed,Table/Masked.*)
	$(call run_emulated,release,forward,Table/Masked.*)

gpu-check:
	JOBS=$(JOBS) PYTHON=$(PYTHON) STAGES="$(STAGES)" STAGE_SECONDS=$(STAGE_SECONDS) \
	  tools/gpu-check.sh $(CMAKE_FLAGS)

gpu-bundle:
	@tools/install-packages.sh build test
	tools/gpu-bundle.sh build/sievegrad-gpu.tar.gz
