"""What the Python workers share. workers.py describes the protocol."""

import json
import sys
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Work = Callable[[], object]
CHAIN_LENGTH = 1000


def read(folder: Path, name: str, dtype: str = "float32") -> NDArray[Any]:
    return np.fromfile(folder / name, dtype)


def chain(library: Any) -> Work:
    """Small operations, one after another, forward and backward."""
    start = library.ones(8, requires_grad=True)

    def run() -> None:
        x = start
        for _ in range(CHAIN_LENGTH // 4):
            x = (x * start + start).tanh() * 0.5
        x.sum().backward()

    return run


def serve(prepare: Callable[[str, Path], Work]) -> None:
    prepared = cache(prepare)
    for line in sys.stdin:
        request = json.loads(line)
        work = prepared(request["method"], Path(request["folder"]))
        times: list[float] = []
        while len(times) < (2 if request["budget"] > 0 else 1) or sum(times) < request["budget"]:
            begun = time.perf_counter()
            work()
            times.append(time.perf_counter() - begun)
        print(min(times), flush=True)
