# Short cuts. Each installs the packages that it needs, saying so first, and then calls CMake.

JOBS ?= $(shell nproc)
PREFIX ?= /usr/local
# More options for CMake, such as -DSIEVEGRAD_WERROR=ON.
CMAKE_FLAGS ?=
# More arguments for `sievegrad train`, such as --rewire rigl, or for bench/run.py.
ARGS ?=
# The Python environment that holds the benchmark's peers.
BENCH_ENV ?= .venv

.PHONY: build demo install test test-asan test-tsan test-full bench lint format clean

build:
	@tools/install-packages.sh build
	cmake --preset release $(CMAKE_FLAGS)
	cmake --build --preset release -j $(JOBS) --target sievegrad_product

demo:
	@tools/install-packages.sh build demo
	@$(MAKE) --no-print-directory build
	build/release/bin/sievegrad train $(ARGS)

install: build
	cmake --install build/release --prefix $(PREFIX)

define run_tests
	@tools/install-packages.sh build test
	cmake --preset $(1) -DSIEVEGRAD_TESTS=ON $(CMAKE_FLAGS)
	cmake --build --preset $(1) -j $(JOBS)
	ctest --preset $(1) -j $(JOBS)
endef

test:
	$(call run_tests,release)

test-asan:
	$(call run_tests,debug)

test-tsan:
	$(call run_tests,tsan)

test-full: test test-asan test-tsan test-emulated

bench: $(BENCH_ENV)/bin/python
	@tools/install-packages.sh build demo bench
	@echo "PyTorch, NumPy and Matplotlib will be installed in $(BENCH_ENV) if they are missing."
	$(BENCH_ENV)/bin/python -m pip install --quiet -r bench/requirements.txt
	cmake --preset release -DSIEVEGRAD_BENCH=ON $(CMAKE_FLAGS)
	cmake --build --preset release -j $(JOBS) --target sievegrad_bench
	$(BENCH_ENV)/bin/python bench/run.py $(ARGS)

$(BENCH_ENV)/bin/python:
	@tools/install-packages.sh bench
	python3 -m venv $(BENCH_ENV)

lint:
	tools/lint.sh

format:
	tools/lint.sh --fix

clean:
	rm -rf build

include tools/gpu.mk
include tools/python.mk
