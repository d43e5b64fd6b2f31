import os
import subprocess
import sys
import textwrap

import pytest

import sievegrad as sg


def pytest_itemcollected(item):
    if "device" in item.fixturenames:
        item.add_marker("device")


@pytest.fixture(autouse=True)
def seeded():
    sg.manual_seed(0)


@pytest.fixture
def device():
    return os.environ.get("SIEVEGRAD_TEST_DEVICE", "cpu")


@pytest.fixture
def matrix():
    """[[1, _, 2], [_, 0, _]], with a stored zero."""
    return sg.sparse_csr_tensor([0, 2, 3], [0, 2, 1], [1.0, 2.0, 0.0], (2, 3), dtype=sg.float64)


@pytest.fixture
def run_python():
    """Runs code in a process of its own, which must end well, and returns its output."""

    def run(code):
        command = [sys.executable, "-c", "import sievegrad as sg\n" + textwrap.dedent(code)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stdout[-300:] + done.stderr
        return done.stdout

    return run
