"""The graph networks of `sievegrad train`, and the convolutional one against PyTorch's.

Both train on Cora in the standard split (Yang, Cohen and Salakhutdinov, 2016). Short trials pick
PyTorch's fastest Adam and product. The attention network is that of Veličković et al. (2018).
"""

import json
import statistics
import subprocess
from pathlib import Path

import workers
from report import THREAD_COLUMNS, THREAD_COUNTS, Section, Target, figure, table, target_table

SEEDS = range(10)
TORCH_SPELLINGS = [
    f"{form} {adam}" for form in ("mm", "reduce", "dense") for adam in ("plain", "fused")
]


def our_run(
    programs: Path, data: Path, threads: int, seed: int, model: str = "gcn"
) -> dict[str, float]:
    flags = [f"--model={model}", f"--data={data}", f"--seed={seed}", "--json"]
    command = [str(programs / "sievegrad"), "train", *flags]
    run = subprocess.run(command, env=workers.environment(threads), capture_output=True, text=True)
    if run.returncode != 0:
        raise SystemExit(run.stderr)
    result: dict[str, float] = json.loads(run.stdout)
    return result


def measure(programs: Path, data: Path) -> Section:
    accuracies, ours, theirs, spellings = [], [], [], []
    for threads in THREAD_COUNTS:
        with workers.start(workers.TORCH_WORKER, threads, {}) as torch:
            best = min((torch.time(f"gcn 10 {s}", data, 0.1), s) for s in TORCH_SPELLINGS)[1]
            runs, times = [], []
            for seed in SEEDS:
                runs.append(our_run(programs, data, threads, seed))
                times.append(torch.time(f"gcn 200 {best}", data, 0))
        accuracies.append(100 * statistics.mean(run["test_accuracy"] for run in runs))
        ours.append(min(run["train_seconds"] for run in runs))
        theirs.append(min(times))
        spellings.append(", ".join(best.split()))
    found = [
        Target("Test accuracy, mean of ten seeds", accuracies, 81, " %", is_required=True),
        Target("Speed against PyTorch", [t / o for o, t in zip(ours, theirs, strict=True)], 5, "x"),
    ]
    seconds = table(
        ["200 epochs", *THREAD_COLUMNS],
        [
            ["sievegrad, ms", *(figure(1e3 * t) for t in ours)],
            ["PyTorch, ms", *(figure(1e3 * t) for t in theirs)],
            ["PyTorch's best product and Adam", *spellings],
        ],
    )
    return Section(f"{target_table('GCN on Cora', THREAD_COLUMNS, found)}\n\n{seconds}", found)


def measure_attention(programs: Path, data: Path) -> Section:
    runs = [our_run(programs, data, max(THREAD_COUNTS), seed, "gat") for seed in SEEDS]
    accuracy = 100 * statistics.mean(run["test_accuracy"] for run in runs)
    found = [Target("Test accuracy, mean of ten seeds", [accuracy], 81.5, " %", is_required=True)]
    return Section(target_table("GAT on Cora", ["Measured"], found), found)
