"""Checks that each contiguous elementwise kernel moves 16 bytes at a time, and has no switch."""

import argparse
import os
import re
import subprocess
import sys
from importlib.metadata import files
from pathlib import Path

WIDE_ACCESS = re.compile(r"\b(LDG|STG)\.E[.A-Z]*\.128\b")
INDIRECT_BRANCH = re.compile(r"\b(BRX|JMX)\b")


def program(name: str) -> Path:
    listed = files(f"nvidia-cuda-{name}") or []
    return next(Path(str(file.locate())) for file in listed if file.name == name)


def map_kernels(module: Path) -> list[tuple[str, str]]:
    """The name and the instructions of each, once for every architecture."""
    listing = subprocess.check_output(
        [program("cuobjdump"), "-sass", module],
        env=os.environ | {"NVDISASM_PATH": str(program("nvdisasm").parent)},
        text=True,
    )
    parts = (part.partition("\n") for part in listing.split("Function : ")[1:])
    return [(name, code) for name, _, code in parts if "contiguous_map_kernel" in name]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("module", type=Path, help="the CUDA module that nvcc built")
    kernels = map_kernels(parser.parse_args().module)
    faults = [
        f"{name} has no 16-byte access" for name, code in kernels if not WIDE_ACCESS.search(code)
    ]
    faults += [f"{name} has a switch" for name, code in kernels if INDIRECT_BRANCH.search(code)]
    print("\n".join([*faults, f"{len(kernels)} kernels, {len(faults)} faults"]))
    return 1 if faults or not kernels else 0


if __name__ == "__main__":
    sys.exit(main())
