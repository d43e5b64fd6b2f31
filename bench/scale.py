"""Time and memory of each operation on a million-square matrix, as its entries grow tenfold.

Each runs forward and backward with no cached plans. The smaller operands fit the last-level cache
and the larger do not, which is why linear work can grow more than tenfold.
"""

import json
import re
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import workers
from report import Section, Target, table, target_table

SIDE = 1_000_000
# The first run also waits for fresh pages, whose cost in a virtual machine varies severalfold.
REPEATS = 3
LAYOUTS = ("coo", "csr", "csc", "bsr", "bsc")

# `a` and `b` are sparse, `x` is thin, `v` a vector, and `rows` lists a tenth of the rows.
OPERATIONS: dict[str, Callable[[Any], Any]] = {
    "tanh": lambda s: s.a.tanh(),
    "dropout": lambda s: s.sg.nn.functional.dropout(s.a),
    "a + b": lambda s: s.a + s.b,
    "a * b": lambda s: s.a * s.b,
    "a * v": lambda s: s.a * s.v,
    "a + a.t()": lambda s: s.a + s.a.t(),
    "sum": lambda s: s.a.sum(0),
    "mean": lambda s: s.a.mean(1),
    "amax": lambda s: s.a.amax(0),
    "prod": lambda s: s.a.prod(1),
    "norm": lambda s: s.a.norm(dim=1),
    "var": lambda s: s.a.var(1),
    "sparse.softmax, rows": lambda s: s.sg.sparse.softmax(s.a, 1),
    "sparse.log_softmax, columns": lambda s: s.sg.sparse.log_softmax(s.a, 0),
    "reshape": lambda s: s.a.reshape(1000, -1, SIDE),
    "slice": lambda s: s.a[1:, ::2],
    "index_select, rows": lambda s: s.a[s.rows],
    "index_select, columns": lambda s: s.a[:, s.rows],
    "cat": lambda s: s.sg.cat([s.a, s.b], 1),
    "stack": lambda s: s.sg.stack([s.a, s.b]),
    "block_diag": lambda s: s.sg.block_diag(s.a, s.b),
    "tril": lambda s: s.a.tril(),
    "diagonal": lambda s: s.a.diagonal(),
    "sparse_mask": lambda s: s.a.sparse_mask(s.b),
    "to COO": lambda s: s.a.to_sparse_coo(),
    "to CSC": lambda s: s.a.to_sparse_csc(),
    "to BSR": lambda s: s.a.to_sparse_bsr((2, 2)),
    "a @ x": lambda s: s.a @ s.x,
    "x.t() @ a": lambda s: s.x.t() @ s.a,
    "a @ v": lambda s: s.a @ s.v,
    "a @ diagonal": lambda s: s.a @ s.sg.sparse.diags(s.v),
    "sampled_addmm": lambda s: s.sg.sparse.sampled_addmm(s.a, s.x, s.x.t()),
    "sparse.mm, amax": lambda s: s.sg.sparse.mm(s.a, s.x, "amax"),
    "masked mean": lambda s: s.masked().mean(0),
    "masked softmax": lambda s: s.masked().softmax(1),
    "masked median": lambda s: s.masked().median(),
    "masked @ x": lambda s: s.masked() @ s.x,
    "solve_triangular": lambda s: s.sg.linalg.solve_triangular(
        s.a * 0.01, s.v, upper=False, unitriangular=True
    ),
    "solve, bicgstab": lambda s: s.sg.linalg.solve(
        s.a * 0.001 + s.sg.sparse.eye(SIDE), s.v, method="bicgstab", tolerance=1e-6
    ),
}


class Operands:
    """Fresh for each operation, so that its plans are counted."""

    def __init__(self, sg: Any, layout: str, entries: int) -> None:
        kind = {
            "layout": getattr(sg, f"sparse_{layout}"),
            "blocksize": (2, 2) if layout[0] == "b" else None,
        }
        self.sg = sg
        self.a, self.b = (
            sg.sparse.random((SIDE, SIDE), entries / SIDE**2, requires_grad=True, **kind)
            for _ in range(2)
        )
        self.x, self.v = sg.randn(SIDE, 4, requires_grad=True), sg.randn(SIDE, requires_grad=True)
        self.rows = sg.randint(SIDE, (SIDE // 10,))

    def masked(self) -> Any:
        return self.sg.masked.as_masked_tensor(self.a, self.a > 0)

    def renew(self) -> None:
        self.a, self.b = (
            self.sg.from_parts(*self.sg.to_parts(m.detach())) for m in (self.a, self.b)
        )
        for leaf in self.a, self.b, self.x, self.v:
            leaf.requires_grad_().grad = None


def peak_resident_bytes() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def probe(layout: str, entries: int) -> dict[str, tuple[float, int]]:
    """Seconds, and the whole process's peak memory."""
    import sievegrad as sg

    operands, costs = Operands(sg, layout, entries), {}
    for name, operation in OPERATIONS.items():
        operands.renew()
        sg.empty_cache()
        Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
        runs = []
        for _ in range(REPEATS):
            begun = time.perf_counter()
            operation(operands).sum().backward()
            runs.append((time.perf_counter() - begun, peak_resident_bytes()))
            operands.renew()
        costs[name] = min(runs)[0], runs[0][1]
    return costs


def costs_of(layout: str, entries: int) -> dict[str, list[float]]:
    command = [sys.executable, __file__, layout, str(entries)]
    costs: dict[str, list[float]] = json.loads(
        subprocess.check_output(command, env=workers.environment(2))
    )
    return costs


def measure() -> Section:
    titles = "Memory at a million entries", "Growth of time", "Growth of memory"
    worst = []
    for layout in LAYOUTS:
        small, large = costs_of(layout, 10**6), costs_of(layout, 10**7)
        worst.append(
            [
                max((small[name][1] / 1e6, name) for name in OPERATIONS),
                *(
                    max((large[name][i] / small[name][i], name) for name in OPERATIONS)
                    for i in (0, 1)
                ),
            ]
        )
    found = [
        Target(title, [figures[i][0] for figures in worst], goal, unit, at_most=True)
        for i, (title, goal, unit) in enumerate(
            zip(titles, (500, 15, 15), (" MB", "x", "x"), strict=True)
        )
    ]
    columns = [layout.upper() for layout in LAYOUTS]
    names = table(
        ["Which that is", *columns],
        ([t, *(f"`{w[i][1]}`" for w in worst)] for i, t in enumerate(titles)),
    )
    return Section(f"{target_table('The worst operation', columns, found)}\n\n{names}", found)


if __name__ == "__main__":
    print(json.dumps(probe(sys.argv[1], int(sys.argv[2]))))
