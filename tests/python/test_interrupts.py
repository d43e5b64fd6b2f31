"""Ctrl-C ends the long loops that run in C++."""

import subprocess
import sys

import pytest

SOLVE = """
n = 500_000  # It takes as many iterations.
a, b = sg.sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], (n, n)).double(), sg.randn(n).double()
def work(): sg.linalg.solve(a, b, method="{}")
"""
LOOPS = {
    "cg": SOLVE.format("cg"),
    "bicgstab": SOLVE.format("bicgstab"),
    "det": "sg.set_num_threads(1)\na = sg.rand(6000, 6000)\ndef work(): sg.linalg.det(a)",
}


@pytest.mark.parametrize("loop", LOOPS)
def test_ctrl_c_ends_a_loop_and_leaves_the_library_usable(loop):
    code = f"""
import signal, sievegrad as sg
{LOOPS[loop]}
signal.signal(signal.SIGALRM, signal.default_int_handler)
try:
    signal.setitimer(signal.ITIMER_REAL, 0.3)
    work()
except KeyboardInterrupt:
    print(sg.is_grad_enabled(), sg.linalg.solve(2 * sg.eye(1), sg.ones(1), method="cg").item())
"""
    printed = subprocess.check_output([sys.executable, "-c", code], text=True, timeout=60)
    assert printed == "True 0.5\n"
