"""What the tuner gains over the defaults, and where it gets to from bad parameters.

Each row is two runs of `sievegrad tune` on two threads. Times are those of the three kernels added
up, from the race that follows the search.
"""

import json
import subprocess
from pathlib import Path

from report import Section, Target, figure, table, target_table

CASES = {
    "3072 x 768, 16 x 16, 90 %": "--shape 3072x768",
    "The same in bfloat16": "--shape 3072x768 --dtype bfloat16",
    "3072 x 768, 128 x 128, 75 %": "--shape 3072x768 --blocksize 128x128 --sparsity 0.75",
    "3072 x 768, 8 x 8, 90 %": "--shape 3072x768 --blocksize 8x8",
    "1024 x 16384, 16 x 16, 95 %": "--shape 1024x16384 --sparsity 0.95",
    "4096 x 4096, 32 x 32, 95 %, batch 64": (
        "--shape 4096x4096 --blocksize 32x32 --sparsity 0.95 --batch 64"
    ),
    "256 x 256, 16 x 16, 50 %, by 16,384 columns": (
        "--shape 256x256 --sparsity 0.5 --batch 16384 --product matmul"
    ),
}
BAD_START = "tile_rows=2,tile_vectors=1,depth=16,panel=16,strip=16,splits=64"


def tuned(programs: Path, flags: str) -> dict[str, float]:
    """The times of a step's three kernels, added up."""
    command = [str(programs / "sievegrad"), "tune", "--dry-run", "--json", "--threads", "2"]
    done = subprocess.run([*command, *flags.split()], capture_output=True, check=True)
    entries = json.loads(done.stdout)["entries"]
    return {
        name: sum(entry[f"{name}_seconds"] for entry in entries)
        for name in ("default", "start", "search")
    }


def measure(programs: Path) -> Section:
    rows, recoveries = [], []
    for name, flags in CASES.items():
        usual, bad = tuned(programs, flags), tuned(programs, f"{flags} --start {BAD_START}")
        recoveries.append(100 * bad["default"] / bad["search"])
        speeds = (
            usual["default"] / usual["search"],
            bad["default"] / bad["start"],
            bad["default"] / bad["search"],
        )
        rows.append([name, figure(1e3 * usual["default"]), *(f"{figure(x)}x" for x in speeds)])
    found = [Target("Tuned from the bad start, in the worst case", [min(recoveries)], 90, " %")]
    header = ["Speed against the defaults", "Defaults, ms", "Tuned", "Bad start", "Tuned from it"]
    title = "Share of the defaults' speed"
    return Section(f"{target_table(title, ['Measured'], found)}\n\n{table(header, rows)}", found)
