"""Graph layers and a small GPT inside PyTorch, with `sievegrad.torch` against without.

Graph layers run forward and backward on PubMed with 64 random features, against the faster of
`index_add` and `scatter_add`. The GAT's time includes its dense projection. GraphSAGE takes
minibatches of 1,024 seeds with fan-outs of 25 and 10, and our time includes building each pattern.
The GPT has six blocks of width 384, and runs in inference mode.
"""

import math
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

import workers
from report import THREAD_COLUMNS, THREAD_COUNTS, Section, Target, figure, table, target_table

WORKER = (sys.executable, str(Path(__file__).with_name("bridge_worker.py")))
ROUNDS = 5


class Race(NamedTuple):
    title: str
    peers: tuple[str, ...]
    goal: float | None


GATHERING = "index_add", "scatter_add"
RACES = {
    "gcn": Race("A GCN's aggregation, against gather and add", GATHERING, 3),
    "gat": Race("A GAT layer of 8 heads, against gather and add", GATHERING, 2),
    # PyTorch's dense projection alone takes over a third of the peer's time.
    "wide": Race("The same on 500 inputs in place of 64", GATHERING, None),
    "sage": Race("GraphSAGE with amax on 4 minibatches, against PyTorch Geometric", ("pyg",), 1.5),
    "token": Race("One token of a GPT at 90 %, against dense", ("dense",), 1),
}


def race(graph: Path, threads: int) -> dict[tuple[str, bool], float]:
    """Seconds by task, and by whether they are ours."""
    times = {(task, is_ours): math.inf for task in RACES for is_ours in (True, False)}
    with tempfile.TemporaryDirectory() as scratch:
        settings = workers.NO_BLAS_THREADS | {"RESULTS": scratch}
        with (
            workers.start(WORKER, threads, settings) as ours,
            workers.start(WORKER, threads, settings) as theirs,
        ):
            for task, entry in RACES.items():
                for spelling in ("ours", *entry.peers) * ROUNDS:
                    key = task, spelling == "ours"
                    seconds = (ours if key[1] else theirs).time(f"{task} {spelling}", graph, 0.1)
                    times[key] = min(times[key], seconds)
                for peer in entry.peers:
                    got, wanted = (np.load(f"{scratch}/{task} {s}.npz") for s in ("ours", peer))
                    for name in wanted:
                        np.testing.assert_allclose(
                            got[name], wanted[name], 1e-3, 1e-4, err_msg=task
                        )
    return times


def measure(graph: Path) -> Section:
    races = [race(graph, threads) for threads in THREAD_COUNTS]
    found = [
        Target(entry.title, [t[task, False] / t[task, True] for t in races], entry.goal, "x")
        for task, entry in RACES.items()
        if entry.goal is not None
    ]
    milliseconds = table(
        ["ms", *(f"{who}, {label}" for label in THREAD_COLUMNS for who in ("sievegrad", "peer"))],
        (
            [
                entry.title.partition(",")[0],
                *(figure(1e3 * t[task, is_ours]) for t in races for is_ours in (True, False)),
            ]
            for task, entry in RACES.items()
        ),
    )
    return Section(f"{target_table('Speed', THREAD_COLUMNS, found)}\n\n{milliseconds}", found)
