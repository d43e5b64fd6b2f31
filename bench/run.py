"""Runs the CPU benchmarks, prints them, and writes them into docs/performance.md."""

import argparse
import json
import os
import platform
import subprocess
import sys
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
import python_api
import ranks
import rivals
import scale
import shapes
import tuner
import vectors
from report import THREAD_COUNTS, replace_section

ROOT = Path(__file__).resolve().parent.parent
WITHOUT_PYTORCH = {
    "memory",
    "files",
    "factorisations",
    "scale",
    "gat",
    "gradcheck",
    "cnn",
    "block-dtypes",
    "tuner",
    "meta",
    "ranks",
    "shapes",
    "patterns",
    "alternating",
    "narrow",
    "iterations",
    "derivatives",
}


def machine() -> str:
    listing = subprocess.check_output(["lscpu", "--json"], env=os.environ | {"LC_ALL": "C"})
    fields = {entry["field"]: entry["data"] for entry in json.loads(listing)["lscpu"]}
    model = ", ".join(
        f"{name.lower()} {fields[f'{name}:']}"
        for name in ("CPU family", "Model")
        if f"{name}:" in fields
    )
    cores = len(os.sched_getaffinity(0))
    return f"{fields['Model name:']} ({model}), {cores} cores"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=Path, default=ROOT / "build/release/bin")
    parser.add_argument("--docs", type=Path, default=ROOT / "docs", help="holds performance.md")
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
    arguments = parser.parse_args()
    if len(os.sched_getaffinity(0)) < max(THREAD_COUNTS):
        parser.error(f"the benchmarks need {max(THREAD_COUNTS)} cores")
    os.environ["SIEVEGRAD_CACHE_DIR"] = os.devnull  # Nothing is measured with a tuning table.
    sections = {
        "layer": lambda: layer.measure(arguments.programs, arguments.docs),
        "shapes": lambda: shapes.measure(arguments.programs),
        "alternating": alternating.measure,
        "blocks": lambda: blocks.measure(arguments.programs, arguments.docs),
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
    if unknown := set(arguments.only or ()) - set(sections):
        parser.error(f"{unknown.pop()} is not one of {', '.join(sections)}; others need a folder")
    missed = []
    for name in sections if arguments.only is None else arguments.only:
        print(f"Measuring: {name}", flush=True)
        section = sections[name]()
        peers = "" if name in WITHOUT_PYTORCH else f", with PyTorch {version('torch')}"
        text = f"{section.text}\n\nMeasured on {machine()}{peers}."
        print(f"\n{text}\n", flush=True)
        replace_section(arguments.docs / "performance.md", name, text)
        missed += [target.name for target in section.targets if not target.met]
    if arguments.rivals:
        print(rivals.compare(arguments.programs, arguments.rivals, arguments.dlmc), end="\n\n")
    print("Missed: " + "; ".join(missed) if missed else "Every target is met.")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
