# The Python package, built in place under build/release/python and tested from .venv.

PYTHON_FLAGS = -DSIEVEGRAD_PYTHON=ON -DPython_EXECUTABLE=$(CURDIR)/.venv/bin/python
IN_TREE = PYTHONPATH=$(CURDIR)/build/release/python $(CURDIR)/.venv/bin/python

.PHONY: python python-reference cpp-reference test-python test-torch wheel test-wheel

python:
	@tools/install-packages.sh build python
	@tools/python-env.sh test
	cmake --preset release $(PYTHON_FLAGS) $(CMAKE_FLAGS)
	cmake --build --preset release -j $(JOBS) --target sievegrad_python

python-reference: python
	$(IN_TREE) tools/write_stubs.py python/sievegrad/_core
	$(IN_TREE) tools/write_python_reference.py docs

cpp-reference:
	@tools/install-packages.sh python
	@tools/python-env.sh test
	.venv/bin/python tools/write_cpp_reference.py docs

test: test-python
test-full: test-torch test-wheel

test-python: python
	cmake --build --preset release -j $(JOBS) --target cpp_training run_program
	$(IN_TREE) -m pytest -q --ignore-glob '*/test_torch*'

test-torch: python
	@tools/python-env.sh torch
	$(IN_TREE) -m pytest -q tests/python/test_torch*.py tests/python/test_doc*.py

wheel:
	@tools/install-packages.sh build
	CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) tools/build-wheels.sh $(CMAKE_FLAGS)

test-wheel:
	@tools/install-packages.sh build python demo
	tools/check-wheel.sh
