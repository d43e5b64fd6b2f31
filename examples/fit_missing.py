"""Fits a low-rank model to a table with missing cells, and tests it on cells that it never saw."""

import argparse
import csv
import math
import sys

import numpy as np

import sievegrad as sg

MISSING = {"", "?", "na", "n/a", "nan", "null"}


def number(cell: str) -> float | None:
    """NaN for a missing cell, and None for text or infinity."""
    try:
        value = math.nan if cell.strip().lower() in MISSING else float(cell)
    except ValueError:
        return None
    return None if math.isinf(value) else value


def read_table(path: str, skip: int, delimiter: str) -> sg.Tensor:
    with open(path, encoding="utf-8-sig", newline="") as file:
        lines = enumerate(csv.reader(file, delimiter=delimiter), 1)
        rows = [(line, cells[skip:]) for line, cells in lines if "".join(cells[skip:]).strip()]
    if rows and all(number(cell) is None for cell in rows[0][1] if cell.strip()):  # A header.
        del rows[0]
    if len(rows) < 2 or len(rows[0][1]) < 2:
        raise ValueError("it needs two rows and two columns of numbers. Check --delimiter")
    for line, cells in rows:
        if len(cells) != len(rows[0][1]):
            raise ValueError(f"line {line} has {len(cells)} cells, not {len(rows[0][1])}")
        if text := [cell for cell in cells if number(cell) is None]:
            raise ValueError(f"line {line} has {text[0]!r}, which is not a number")
    table = np.array([[number(cell) for cell in cells] for _, cells in rows], float)
    return sg.from_numpy(np.ma.masked_invalid(table[:, ~np.isnan(table).all(0)]))


def fit(table: sg.Tensor, rank: int) -> sg.Tensor:
    """u @ v, where the factors' penalty keeps rows with few cells near the column means."""
    u, v = (
        (0.1 * sg.randn(shape, dtype=table.dtype)).requires_grad_()
        for shape in ((table.size(0), rank), (rank, table.size(1)))
    )
    optimizer = sg.optim.Adam([u, v], lr=0.05)
    penalty = 0.25 * math.sqrt(max(table.shape))
    for _ in range(500):
        optimizer.zero_grad()
        error = sg.nn.functional.mse_loss(u @ v, table, reduction="sum")
        (error + penalty * (u.square().sum() + v.square().sum())).backward()
        optimizer.step()
    return (u @ v).detach()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", help="a UTF-8 CSV file; a missing cell is empty, ? or NA")
    parser.add_argument("--skip", type=int, default=0, help="leading columns to leave out")
    parser.add_argument("--delimiter", default=",", help="one character, or \\t for a tab")
    parser.add_argument("--rank", type=int, default=3)
    arguments = parser.parse_args()
    delimiter = arguments.delimiter.replace("\\t", "\t")
    if len(delimiter) != 1 or arguments.rank < 1 or arguments.skip < 0:
        parser.error("--delimiter takes one character, --rank at least 1 and --skip at least 0")
    try:
        table = read_table(arguments.table, arguments.skip, delimiter)
    except (OSError, ValueError, csv.Error) as error:
        parser.error(f"{arguments.table}: {error}")

    sg.manual_seed(0)
    held_out = sg.rand(table.shape) < 0.1
    seen = sg.masked.as_masked_tensor(table, ~held_out)
    # A column that is constant, or has under two cells, has no scale, and so drops out as absent.
    deviation = seen.std(0)
    scaled = (table - seen.mean(0)) / sg.masked.as_masked_tensor(deviation, deviation > 0)
    train, test = (sg.masked.as_masked_tensor(scaled, part) for part in (~held_out, held_out))
    if not test.count():
        sys.exit("The table has too few cells to hold any out.")

    print(f"{table.count()} of {table.numel()} cells are present; {test.count()} are held out.")
    print("Root mean square error on those, in standard deviations of each column:")
    for name, guess in ("column means", 0), (f"rank {arguments.rank}", fit(train, arguments.rank)):
        print(f"  {name:14}{(test - guess).square().mean().sqrt():.3f}")


if __name__ == "__main__":
    main()
