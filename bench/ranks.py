"""An epoch of the demo on two ranks against one, and how soon a killed rank ends the job.

The ranks run under Open MPI through shared memory, each with one thread and 256 examples a step.
The times are those of the steps alone.
"""

import json
import os
import signal
import subprocess
import time
from pathlib import Path
from typing import Any

import workers
from epoch import DATA
from report import Section, Target, table, target_table

MPIRUN = str(Path(__file__).resolve().parent.parent / "tools/local-mpirun.sh")
BATCH = 256
ROUNDS = 5


def command(programs: Path, ranks: int, *flags: str) -> list[str]:
    train = [str(programs / "sievegrad"), "train", f"--data={DATA}", f"--batch={ranks * BATCH}"]
    return [*([MPIRUN, "-n", str(ranks)] if ranks > 1 else []), *train, "--json", *flags]


def run(programs: Path, ranks: int, *flags: str) -> Any:
    done = subprocess.run(
        command(programs, ranks, *flags), env=workers.environment(1), capture_output=True, text=True
    )
    if done.returncode != 0:
        raise SystemExit(done.stderr)
    return json.loads(done.stdout)


def seconds_to_end(programs: Path) -> float:
    endless = command(programs, 2, "--epochs=1000")
    with subprocess.Popen(
        endless, env=workers.environment(1), stderr=subprocess.PIPE, text=True
    ) as job:
        assert job.stderr and any(line.startswith("epoch") for line in job.stderr)
        ranks = Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split()
        begun = time.perf_counter()
        os.kill(int(ranks[-1]), signal.SIGKILL)
        job.communicate()
        return time.perf_counter() - begun


def measure(programs: Path) -> Section:
    rounds = [[run(programs, ranks, "--epochs=2") for ranks in (1, 2)] for _ in range(ROUNDS)]
    one, two = (
        min(result["train_seconds"] for result in runs) for runs in zip(*rounds, strict=True)
    )
    rewired = run(programs, 2, "--epochs=2", "--rewire=rigl")
    stored = 4 * rewired["stored_parameters"]
    excess = 100 * (rewired["bytes_per_step"] / stored - 1)
    found = [
        Target("Speed against one rank", [one / two], 1.6, "x"),
        Target("A step's bytes beyond the stored values", [excess], 5, " %", at_most=True),
        Target("From killing a rank to the job's end", [seconds_to_end(programs)], 10, " s", True),
    ]
    sizes = table(
        ["Bytes from one rank", "Measured"],
        [
            ["Stored values", f"{stored:,}"],
            ["A step", f"{rewired['bytes_per_step']:,}"],
            ["RigL's four updates", f"{rewired['rewiring_bytes']:,}"],
        ],
    )
    return Section(f"{target_table('Two ranks', ['Measured'], found)}\n\n{sizes}", found)
