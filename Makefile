# Short cuts. Each installs the packages that it needs, saying so first, and then calls CMake.

JOBS ?= $(shell nproc)
PREFIX ?= /usr/local
# More options for CMake, such as -DSIEVEGRAD_WERROR=ON.
CMAKE_FLAGS ?=
# More arguments for `sievegrad train`, such as --rewire rigl, or for bench/run.py.
ARGS ?=
# For each reader, in `make fuzz`.
FUZZ_SECONDS ?= 600
# Where `make demo` finds its data on a system without Debian's package of it.
FASHION_MNIST_URL ?= https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion

.PHONY: build demo run-demo install test test-asan test-tsan test-arm test-subproject test-full fuzz
.PHONY: support-table bench lint format clean

build:
	@tools/install-packages.sh build
	cmake --preset release $(CMAKE_FLAGS)
	cmake --build --preset release -j $(JOBS) --target sievegrad_product

demo:
	@tools/install-packages.sh build demo
	@$(MAKE) --no-print-directory build
	@$(MAKE) --no-print-directory run-demo

# Without Debian's package of the data, and without a folder from the user, the data is downloaded.
has_data = $(wildcard /usr/share/datasets/fashion-mnist/*.gz)$(findstring --data,$(ARGS))
download = $(if $(has_data),,build/fashion-mnist)

run-demo: $(download)
	build/release/bin/sievegrad train $(addprefix --data ,$(download)) $(ARGS)

build/fashion-mnist:
	cmake -DURL=$(FASHION_MNIST_URL) -DFOLDER=$(CURDIR)/$@ -P tools/download-demo-data.cmake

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

# These checks of gradients are too small to start a second thread, and would take most of the time.
test-tsan: export GTEST_FILTER = -Table/*Gradcheck*:*.PassesEveryBuiltInOperation
test-tsan:
	$(call run_tests,tsan)

test-arm:
	JOBS=$(JOBS) tools/check-arm.sh $(CMAKE_FLAGS)

test-subproject:
	@tools/install-packages.sh build
	cmake -S tests/subproject -B build/subproject -G Ninja
	cmake --build build/subproject -j $(JOBS) --target tour
	build/subproject/tour | grep 'all 4 derivatives agree'

test-full: test test-arm test-asan test-tsan test-lane-orders test-subproject

fuzz:
	@tools/install-packages.sh build test fuzz
	cmake --preset fuzz
	cmake --build build/fuzz -j $(JOBS) --target fuzzers
	cd build/fuzz && ls bin | grep ^fuzz_ | xargs -P $(JOBS) -I {} sh -c 'mkdir -p corpus/{} && \
	  bin/{} -max_total_time=$(FUZZ_SECONDS) -timeout=10 corpus/{} 2>{}.log && \
	  echo "{}: $$(tail -n 1 {}.log)" || { tail -n 60 {}.log; exit 1; }'

bench: python
	@tools/install-packages.sh demo bench mpi
	@tools/python-env.sh torch bench
	cmake --preset release -DSIEVEGRAD_BENCH=ON $(CMAKE_FLAGS)
	cmake --build --preset release -j $(JOBS) --target sievegrad_bench
	$(IN_TREE) bench/run.py $(ARGS)

support-table:
	cmake --preset release -DSIEVEGRAD_TESTS=ON $(CMAKE_FLAGS)
	cmake --build --preset release -j $(JOBS) --target op_table_test
	SIEVEGRAD_WRITE_DOCS=1 build/release/bin/op_table_test --gtest_filter='SupportTable.*'

lint:
	tools/lint.sh

format:
	tools/lint.sh --fix

clean:
	rm -rf build

include tools/gpu.mk
include tools/python.mk
