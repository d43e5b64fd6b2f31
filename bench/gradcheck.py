"""The checker's time for one wrong entry among a million, and for every built-in operation.

The function is `tanh(a @ x)`, or the mean of its squares, and its backward is 1 % off at one random
entry. Each time is the longest of three such entries, and counts only if just that entry is
reported.
"""

import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import workers
from report import THREAD_COLUMNS, THREAD_COUNTS, Section, Target, target_table

SIDE, ENTRIES, WIDTH = 100_000, 1_000_000, 4


def seconds_to_locate(reduces: bool, seed: int) -> float:
    import sievegrad as sg

    sg.manual_seed(seed)
    a = sg.sparse.random((SIDE, SIDE), ENTRIES / SIDE**2, dtype=sg.float64, requires_grad=True)
    x = 0.3 * sg.randn(SIDE, WIDTH, dtype=sg.float64)
    wrong = int(sg.randint(ENTRIES, ()))
    factors = sg.ones(ENTRIES, dtype=sg.float64)
    factors[wrong] = 1.01

    class SlightlyOff(sg.autograd.Function):
        @staticmethod
        def forward(ctx: Any, *inputs: Any) -> Any:
            return inputs[0].clone()

        @staticmethod
        def backward(ctx: Any, *grads: Any) -> Any:
            return grads[0].with_values(grads[0].values() * factors)

    def function(a: Any) -> Any:
        y = (SlightlyOff.apply(a) @ x).tanh()
        return y.square().mean() if reduces else y

    begun = time.perf_counter()
    report = sg.autograd.gradcheck(function, a, raise_exception=False)
    seconds = time.perf_counter() - begun
    expected = tuple(a.to_sparse_coo().indices()[:, wrong].tolist())
    if [failure.index for failure in report.failures] != [expected]:
        raise SystemExit(f"Entry {expected} is wrong, but the report is: {report}")
    return seconds


def measure(programs: Path) -> Section:
    def located(kind: str, threads: int) -> float:
        command = [sys.executable, __file__, kind]
        return float(subprocess.check_output(command, env=workers.environment(threads)))

    def everything(threads: int) -> float:
        begun = time.perf_counter()
        command = [str(programs / "sievegrad"), "gradcheck", "--all", "--order=2"]
        subprocess.check_output(command, env=workers.environment(threads))
        return time.perf_counter() - begun

    found = [
        Target(
            f"One wrong entry, with a {kind} result",
            [located(kind, t) for t in THREAD_COUNTS],
            10,
            " s",
            True,
        )
        for kind in ("matrix", "scalar")
    ]
    times = [everything(threads) for threads in THREAD_COUNTS]
    found.append(Target("`sievegrad gradcheck --all --order 2`", times, 60, " s", at_most=True))
    return Section(target_table("Time", THREAD_COLUMNS, found), found)


if __name__ == "__main__":
    print(max(seconds_to_locate(sys.argv[1] == "scalar", seed) for seed in range(3)))
