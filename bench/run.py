"""Runs the CPU benchmarks, and prints their figures beside their targets.

The status is 1 if a result is wrong, or if a figure falls twice below what records.json shows the
product to reach. A target is an aim, so missing one does not fail the run.
"""

import argparse
import json
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

import activations
import alternating
import blocks
import bridge
import derivatives
import encoder
import epoch
import factorisations
import files
import gcn
import gradcheck
import graph
import iterations
import layer
import masked
import memory
import meta
import models
import mutations
import narrow
import padding
import page
import python_api
import ranks
import records
import rivals
import scale
import shapes
import tuner
import vectors
from report import THREAD_COUNTS, Section, figure

ROOT = Path(__file__).resolve().parent.parent
PLOTS = ROOT / "build/plots"


def processor() -> str:
    listing = subprocess.check_output(["lscpu", "--json"], env=os.environ | {"LC_ALL": "C"})
    fields = {entry["field"]: entry["data"] for entry in json.loads(listing)["lscpu"]}
    model = ", ".join(
        f"{name.lower()} {fields[f'{name}:']}"
        for name in ("CPU family", "Model")
        if f"{name}:" in fields
    )
    return f"{fields['Model name:']} ({model})"


def command_line() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=Path, default=ROOT / "build/release/bin")
    parser.add_argument(
        "--record",
        metavar="NAME",
        help="keep this run as the record of this processor, under a name such as 'AMD Zen 5', "
        "and rewrite docs/performance.md from it",
    )
    parser.add_argument("--only", nargs="*", metavar="SECTION", help="run just these")
    parser.add_argument("--cora", type=Path, help="the Cora folder, for the sections gcn and gat")
    parser.add_argument("--pubmed", type=Path, help="the PubMed folder, for the section bridge")
    parser.add_argument("--dlmc", type=Path, help="a folder of .smtx files, for patterns")
    parser.add_argument(
        "--matrices", type=Path, help="a folder of .mtx files, for vectors and mutations"
    )
    parser.add_argument(
        "--rivals", type=Path, nargs="+", metavar="PROGRAM", help="other builds of layer_worker"
    )
    return parser


def sections_for(arguments: argparse.Namespace) -> dict[str, Callable[[], Section]]:
    sections = {
        "layer": lambda: layer.measure(arguments.programs, PLOTS),
        "shapes": lambda: shapes.measure(arguments.programs),
        "alternating": alternating.measure,
        "blocks": lambda: blocks.measure(arguments.programs, PLOTS),
        "block-dtypes": blocks.measure_dtypes,
        "tuner": lambda: tuner.measure(arguments.programs),
        "epoch": lambda: epoch.measure(arguments.programs),
        "memory": lambda: memory.measure(arguments.programs),
        "python": lambda: python_api.measure(arguments.programs),
        "graph": lambda: graph.measure(arguments.programs),
        "masked": masked.measure,
        "padding": padding.measure,
        "activations": activations.measure,
        "models": models.measure,
        "autocast": models.measure_autocast,
        "encoder": encoder.measure,
        "cnn": lambda: models.measure_cnn(arguments.programs),
        "gradcheck": lambda: gradcheck.measure(arguments.programs),
        "factorisations": lambda: factorisations.measure(arguments.programs),
        "files": files.measure,
        "scale": scale.measure,
        "ranks": lambda: ranks.measure(arguments.programs),
        "meta": meta.measure,
        "iterations": iterations.measure,
        "derivatives": derivatives.measure,
    }
    if platform.machine() == "x86_64":  # The peer is MKL.
        sections["narrow"] = lambda: narrow.measure(arguments.programs)
    if arguments.cora:
        sections["gcn"] = lambda: gcn.measure(arguments.programs, arguments.cora)
        sections["gat"] = lambda: gcn.measure_attention(arguments.programs, arguments.cora)
    if arguments.pubmed:
        sections["bridge"] = lambda: bridge.measure(arguments.pubmed)
    if arguments.dlmc:
        sections["patterns"] = lambda: shapes.measure_patterns(arguments.programs, arguments.dlmc)
    if arguments.matrices:
        sections["mutations"] = lambda: mutations.measure(arguments.matrices)
        sections["vectors"] = lambda: vectors.measure(arguments.programs, arguments.matrices)
    return sections


def falls(name: str, section: Section) -> dict[str, str]:
    """By title, a line for each figure that is worse than the records allow."""
    here, known = processor(), records.load()
    floors = [records.floor(target, name, here, known) for target in section.targets]
    return {
        x.name: f"{name}: {x.name}: {' and '.join(figure(y) + x.unit for y in x.measured)}, "
        f"where the limit is {figure(x.goal)}{x.unit}"
        for x in floors
        if not x.met
    }


def run(name: str, measure: Callable[[], Section]) -> tuple[Section, list[str]]:
    """A section and its failures. Other work can slow one run, so a fall must repeat."""
    print(f"Measuring: {name}", flush=True)
    section = measure()
    print(f"\n{section.text}\n", flush=True)
    fallen = falls(name, section)
    if fallen and all(target.met for target in section.targets if target.is_required):
        print(*fallen.values(), f"Measuring again: {name}", sep="\n", flush=True)
        section = measure()
        print(f"\n{section.text}\n", flush=True)
        required = {target.name for target in section.targets if target.is_required}
        again = falls(name, section)
        fallen = {title: again[title] for title in again if title in fallen or title in required}
    return section, list(fallen.values())


def main() -> int:
    parser = command_line()
    arguments = parser.parse_args()
    if len(os.sched_getaffinity(0)) < max(THREAD_COUNTS):
        parser.error(f"the benchmarks need {max(THREAD_COUNTS)} cores")
    sections = sections_for(arguments)
    chosen = list(sections) if arguments.only is None else arguments.only
    if unknown := set(chosen) - set(sections):
        parser.error(f"{unknown.pop()} is not one of {', '.join(sections)}; others need a folder")
    if arguments.record and (lacking := page.SECTIONS - set(chosen)):
        parser.error(f"--record also needs the sections {', '.join(sorted(lacking))}; see --help")
    os.environ["SIEVEGRAD_CACHE_DIR"] = os.devnull  # Nothing is measured with a tuning table.
    PLOTS.mkdir(parents=True, exist_ok=True)
    print(f"On {processor()}, with PyTorch {version('torch')}. Plots go to {PLOTS}.\n")
    results = {name: run(name, sections[name]) for name in chosen}
    if arguments.rivals:
        print(rivals.compare(arguments.programs, arguments.rivals, arguments.dlmc), end="\n\n")
    targets = [target for section, _ in results.values() for target in section.targets]
    print(f"Targets met: {sum(target.met for target in targets)} of {len(targets)}.")
    failures = [line for _, lines in results.values() for line in lines]
    print("\n  ".join(["Failed:", *failures]) if failures else "Nothing is wrong or has fallen.")
    if arguments.record and all(target.met for target in targets if target.is_required):
        figures = {name: records.figures_of(section) for name, (section, _) in results.items()}
        records.save(records.Record(arguments.record, processor(), version("torch"), figures))
        page.write()
        shutil.copy(PLOTS / "speedup.svg", page.PAGE.parent)
        print(f"Recorded in {records.FILE}.")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
