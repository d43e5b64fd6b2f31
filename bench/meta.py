"""Building and summarising a trillion-parameter Transformer on the meta device."""

import json
import subprocess
import sys
import time

import workers
from report import Section, Target, target_table
from scale import peak_resident_bytes

LAYERS, WIDTH, HEADS, BATCH, LENGTH = 128, 25_600, 200, 8, 2048


def probe() -> tuple[float, int, int]:
    """Seconds, the whole process's peak memory, and the dense count of parameters."""
    import sievegrad as sg

    begun = time.perf_counter()
    model = sg.nn.Sequential(
        *(
            sg.nn.TransformerEncoderLayer(
                WIDTH, HEADS, 4 * WIDTH, batch_first=True, sparsity=0.9, device="meta"
            )
            for _ in range(LAYERS)
        )
    )
    total = sg.summary(model, sg.empty(BATCH, LENGTH, WIDTH, device="meta")).total
    return time.perf_counter() - begun, peak_resident_bytes(), total.dense_parameters


def measure() -> Section:
    output = subprocess.check_output([sys.executable, __file__], env=workers.environment(1))
    seconds, peak, parameters = json.loads(output)
    found = [
        Target("Time", [seconds], 1, " s", at_most=True),
        Target("The process's peak memory", [peak / 1e6], 100, " MB", at_most=True),
    ]
    title = f"{parameters / 1e12:.2f} trillion dense parameters"
    return Section(target_table(title, ["Measured"], found), found)


if __name__ == "__main__":
    print(json.dumps(probe()))
