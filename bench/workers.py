"""Contenders, each in a process of its own.

A worker reads one JSON request a line, {"method", "folder", "budget"}, repeats that work for about
`budget` seconds and prints its shortest time in seconds. On its first request for a layer it also
writes its results into the layer's folder. Between requests it is stopped, so that its spinning
threads cannot slow another contender.
"""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

TORCH_WORKER = (sys.executable, str(Path(__file__).with_name("torch_worker.py")))
GRAPH_WORKER = (sys.executable, str(Path(__file__).with_name("graph_worker.py")))
# NumPy and the C++ worker load OpenBLAS, whose threads would spin beside the contender's.
NO_BLAS_THREADS = {"OPENBLAS_NUM_THREADS": "1"}


def environment(threads: int) -> dict[str, str]:
    """Ours, without settings that would hold a library to some kernels or thread count."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("OPENBLAS_", "MKL_", "OMP_"))}
    return kept | {"OMP_NUM_THREADS": str(threads)}


def run_script(script: str, threads: int) -> Any:
    """What a script prints as JSON, in a process of its own."""
    env = environment(threads) | NO_BLAS_THREADS
    return json.loads(subprocess.check_output([sys.executable, script], env=env))


# Freed memory stays mapped, and large tensors get huge pages: what sievegrad's allocator does.
FAST_MALLOC = {
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 30),
    "THP_MEM_ALLOC_ENABLE": "1",
}


class Worker:
    def __init__(self, process: "subprocess.Popen[str]") -> None:
        self._process = process

    def time(self, method: str, folder: Path, budget: float) -> float:
        process = self._process
        assert process.stdin and process.stdout
        process.send_signal(signal.SIGCONT)
        request = {"method": method, "folder": str(folder), "budget": budget}
        print(json.dumps(request), file=process.stdin, flush=True)
        reply = process.stdout.readline()
        if not reply:
            raise SystemExit(f"The worker for '{method}' ended with status {process.wait()}.")
        process.send_signal(signal.SIGSTOP)
        return float(reply)


@contextmanager
def start(command: Sequence[str], threads: int, settings: Mapping[str, str]) -> Iterator[Worker]:
    env = environment(threads) | FAST_MALLOC | dict(settings)
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=env) as process:
        try:
            yield Worker(process)
        finally:
            process.kill()
