"""Convolutions, the Transformer example and slices, against PyTorch; and the residual network.

The convolution is 3 x 3, of 256 channels on 14 x 14 at batch 32. Ours starts from contiguous
operands, and PyTorch gets them in its faster memory format. The Transformer is
examples/char_transformer.py, a whole step with AdamW, and its twin uses PyTorch's faster `linear`
and fused optimizer. The GPT under autocast is dense, with two blocks of width 384, on 8 sequences
of 256 tokens. The residual network's time includes reading and testing.
"""

import json
import math
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

import workers
from report import THREAD_COLUMNS, THREAD_COUNTS, Section, Target, figure, table, target_table

WORKER = (sys.executable, str(Path(__file__).with_name("models_worker.py")))
ROUNDS = 4
THEIR_CONVOLUTIONS = ["torch convolution contiguous_format", "torch convolution channels_last"]
THEIR_TRANSFORMERS = ["torch transformer plain", "torch transformer mkldnn"]
# The first entrants of each race compute the same numbers, which are compared.
RACES = [
    (
        [*THEIR_CONVOLUTIONS, "sievegrad convolution 0"],
        ["sievegrad convolution 0.7", "sievegrad convolution 0.9"],
    ),
    ([*THEIR_TRANSFORMERS, "sievegrad transformer 0.9"], []),
    (["torch slices unbind", "sievegrad slices unbind", "sievegrad slices index"], []),
]


def race(
    folder: Path, alike: Sequence[str], others: Sequence[str], threads: int
) -> dict[str, float]:
    times = dict.fromkeys([*alike, *others], math.inf)
    with ExitStack() as stack:
        entrants, results = [], []
        for method in times:
            worker = stack.enter_context(workers.start(WORKER, threads, workers.NO_BLAS_THREADS))
            entrants.append((method, worker))
            worker.time(method, folder, 0)
            if method in alike:
                results.append(np.fromfile(folder / "result", np.float32))
                np.testing.assert_allclose(results[-1], results[0], atol=1e-3, err_msg=method)
        for method, worker in entrants * ROUNDS:
            times[method] = min(times[method], worker.time(method, folder, 0.3))
    return times


def measure() -> Section:
    runs: list[dict[str, float]] = [{} for _ in THREAD_COUNTS]
    with tempfile.TemporaryDirectory() as scratch:
        for times, threads in zip(runs, THREAD_COUNTS, strict=True):
            for alike, others in RACES:
                times |= race(Path(scratch), alike, others, threads)

    def ratios(slower: Sequence[str], faster: Sequence[str]) -> list[float]:
        return [min(t[m] for m in slower) / min(t[m] for m in faster) for t in runs]

    def against(sparsity: str) -> list[float]:
        return ratios(THEIR_CONVOLUTIONS, [f"sievegrad convolution {sparsity}"])

    unbinds = ["torch slices unbind", "sievegrad slices unbind"]
    found = [
        Target("Convolution at 90 %, against PyTorch's dense", against("0.9"), 3, "x"),
        Target("Convolution at 70 %", against("0.7"), 1, "x"),
        Target("Dense convolution", against("0"), 0.7, "x"),
        Target(
            "Transformer step at 90 %, against its dense twin",
            ratios(THEIR_TRANSFORMERS, ["sievegrad transformer 0.9"]),
            2,
            "x",
        ),
        Target(
            "Time of 1,000 slices, against the faster `unbind`",
            ratios(["sievegrad slices index"], unbinds),
            3,
            "x",
            True,
        ),
    ]
    output = subprocess.check_output([*WORKER, "losses"], env=workers.environment(2))
    theirs, ours = np.array(json.loads(output)).T
    gap = Target(
        "Largest gap in 100 steps",
        [100 * abs(ours / theirs - 1).max()],
        1,
        " %",
        at_most=True,
        is_required=True,
    )
    milliseconds = table(
        ["ms", *THREAD_COLUMNS],
        ([method, *(figure(1e3 * t[method]) for t in runs)] for method in runs[0]),
    )
    losses = (
        f"The Transformer's loss falls from {ours[0]:.3f} to {ours[-1]:.3f}, and with masks in "
        f"PyTorch\nfrom {theirs[0]:.3f} to {theirs[-1]:.3f}."
    )
    parts = (
        target_table("Work", THREAD_COLUMNS, found),
        milliseconds,
        losses,
        target_table("Losses", ["2 threads"], [gap]),
    )
    return Section("\n\n".join(parts), [*found, gap])


def measure_autocast() -> Section:
    has_dots = "avx512_bf16" in Path("/proc/cpuinfo").read_text()
    methods = ["sievegrad gpt float32", "sievegrad gpt bfloat16", "torch gpt float32"]
    if has_dots:  # Without them, PyTorch's step takes ten seconds.
        methods.append("torch gpt bfloat16")
    with tempfile.TemporaryDirectory() as scratch:
        runs = [race(Path(scratch), methods, [], threads) for threads in THREAD_COUNTS]
    gains = [t["sievegrad gpt float32"] / t["sievegrad gpt bfloat16"] for t in runs]
    found = [Target("In bfloat16, against float32", gains, 1.3 if has_dots else 1, "x")]
    milliseconds = table(
        ["ms", *THREAD_COLUMNS],
        ([method, *(figure(1e3 * t[method]) for t in runs)] for method in methods),
    )
    return Section(
        f"{target_table('Speed of a step', THREAD_COLUMNS, found)}\n\n{milliseconds}", found
    )


def measure_cnn(programs: Path) -> Section:
    command = [
        str(programs / "sievegrad"),
        "train",
        "--model",
        "cnn",
        "--sparsity",
        "0.9",
        "--json",
    ]
    begun = time.perf_counter()
    result = json.loads(subprocess.check_output([*command, "--threads", "2"]))
    found = [
        Target("Test accuracy", [100 * result["test_accuracy"]], 90.5, " %", is_required=True),
        Target("Whole run", [time.perf_counter() - begun], 600, " s", True),
    ]
    return Section(target_table("`train --model cnn --sparsity 0.9`", ["2 threads"], found), found)
