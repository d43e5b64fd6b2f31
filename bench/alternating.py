"""The layer step from Python, with other work between the steps, as in a real training loop.

Threads sleep after 100 µs without work, and must then be woken. The figures are medians, since a
shortest time would hide that.
"""

import json
import statistics
import time
from collections.abc import Callable

import numpy as np

import sievegrad as sg
import workers
from operands import BATCH, INPUTS, OUTPUTS
from report import THREAD_COLUMNS, THREAD_COUNTS, Section, Target, target_table

ROUNDS, STEPS = 30, 15
BACK_TO_BACK = "nothing"


def time_steps() -> dict[str, float]:
    """Slowdowns by the work between steps. Shortest times would hide a thread that wakes late."""
    random = np.random.default_rng(0)
    w, x, dy = (
        random.standard_normal(shape, np.float32)
        for shape in ((OUTPUTS, INPUTS), (BATCH, INPUTS), (BATCH, OUTPUTS))
    )
    weight = sg.tensor(w * (random.random(w.shape) < 0.1)).to_sparse_csr().requires_grad_()
    batch, seed = sg.tensor(x, requires_grad=True), sg.tensor(dy)

    def step_after(work: Callable[[], object]) -> float:
        work()
        begun = time.perf_counter()
        batch.grad = weight.grad = None
        sg.nn.functional.linear(batch, weight).backward(seed)
        return time.perf_counter() - begun

    between: dict[str, Callable[[], object]] = {
        BACK_TO_BACK: lambda: None,
        "a Python loop": lambda: sum(i * i for i in range(50_000)),
        "NumPy preparing a batch": lambda: (w[random.permutation(OUTPUTS)[:BATCH]] - x) / x.std(),
        "a wait of 5 ms": lambda: time.sleep(0.005),
    }
    rounds = [
        [statistics.median(step_after(work) for _ in range(STEPS)) for work in between.values()]
        for _ in range(ROUNDS)
    ]
    # The host's speed drifts, so each round is set against its own back-to-back steps.
    return {
        name: statistics.median(times[i] / times[0] for times in rounds)
        for i, name in enumerate(between)
    }


def measure() -> Section:
    runs = [workers.run_script(__file__, threads) for threads in THREAD_COUNTS]
    found = [
        Target(f"After {name}", [run[name] for run in runs], 1.1, "x", at_most=True)
        for name in runs[0]
        if name != BACK_TO_BACK
    ]
    return Section(target_table("Time over that back to back", THREAD_COLUMNS, found), found)


if __name__ == "__main__":
    print(json.dumps(time_steps()))
