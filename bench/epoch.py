"""An epoch of the demo against the same model in PyTorch, with dense weights and masks.

PyTorch runs in eager mode, with denormals flushed and its data standardised beforehand. Short
trials pick its fastest `linear` and Adam. A rewiring rule's share is what ten epochs save without
it, so noise can make it negative. Two threads gain most on cores that share a last-level cache.
"""

import json
import subprocess
from pathlib import Path

import workers
from report import THREAD_COLUMNS, THREAD_COUNTS, Section, Target, figure, table, target_table

DATA = Path("/usr/share/datasets/fashion-mnist")
TORCH_OPTIONS = [
    f"{linear} {adam}" for linear in ("default", "mkldnn") for adam in ("plain", "foreach", "fused")
]
ROUNDS = 3
RULES = "SET", "RigL"


def our_epoch(programs: Path, threads: int, *flags: str, epochs: int = 1) -> float:
    command = [str(programs / "sievegrad"), "train", "--json", f"--data={DATA}"]
    command += [f"--epochs={epochs}", *flags]
    run = subprocess.run(command, env=workers.environment(threads), capture_output=True, text=True)
    if run.returncode != 0:
        raise SystemExit(run.stderr)
    return float(json.loads(run.stdout)["train_seconds"])


def race(programs: Path, threads: int) -> tuple[float, float, str]:
    """Our seconds, PyTorch's, and the options under which it was fastest in short trials."""
    with workers.start(workers.TORCH_WORKER, threads, {}) as torch:
        trials = [(torch.time(f"trial {o}", DATA, 0.1), o) for o in TORCH_OPTIONS * ROUNDS]
        options = min(trials)[1]
        rounds = [
            (our_epoch(programs, threads), torch.time(f"epoch {options}", DATA, 0))
            for _ in range(ROUNDS)
        ]
    return min(ours for ours, _ in rounds), min(theirs for _, theirs in rounds), options


def rewiring_shares(programs: Path, threads: int) -> list[float]:
    """For each rule, the percentage of a run's time that a run with fixed patterns does without."""
    rounds = [
        [our_epoch(programs, threads, f"--rewire={r.lower()}", epochs=10) for r in ("none", *RULES)]
        for _ in range(ROUNDS)
    ]
    fixed, *rewired = map(min, zip(*rounds, strict=True))
    return [100 * (1 - fixed / seconds) for seconds in rewired]


def measure(programs: Path) -> Section:
    races = [race(programs, threads) for threads in THREAD_COUNTS]
    speedups = [theirs / ours for ours, theirs, _ in races]
    found = [Target("Against PyTorch with masks", speedups, 6, "x")]
    by_threads = [rewiring_shares(programs, threads) for threads in THREAD_COUNTS]
    for rule, *shares in zip(RULES, *by_threads, strict=True):
        found.append(Target(f"Share of the time that {rule} takes", shares, 15, " %", at_most=True))
    times = table(
        ["Epoch", *THREAD_COLUMNS],
        [
            ["sievegrad, s", *(figure(ours) for ours, _, _ in races)],
            ["PyTorch, s", *(figure(theirs) for _, theirs, _ in races)],
            ["PyTorch's best linear and Adam", *(", ".join(o.split()) for _, _, o in races)],
        ],
    )
    return Section(f"{target_table('Speed of an epoch', THREAD_COLUMNS, found)}\n\n{times}", found)
