"""Runs a short `sievegrad train --device cuda` on made-up images, and holds it against the CPU."""

import argparse
import json
import math
import random
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

SIDE = 12
CLASSES = 10


def write_idx(path: Path, shape: list[int], items: bytes) -> None:
    path.write_bytes(struct.pack(f">HBB{len(shape)}I", 0, 8, len(shape), *shape) + items)


def write_images(folder: Path) -> None:
    """Noisy copies of one random picture for each class."""
    draw = random.Random(1)
    pictures = [[draw.randrange(128) for _ in range(SIDE * SIDE)] for _ in range(CLASSES)]
    for part, count in [("train", 2048), ("t10k", 512)]:
        labels = bytes(draw.randrange(CLASSES) for _ in range(count))
        pixels = bytes(pixel + draw.randrange(128) for label in labels for pixel in pictures[label])
        write_idx(folder / f"{part}-labels-idx1-ubyte", [count], labels)
        write_idx(folder / f"{part}-images-idx3-ubyte", [count, SIDE, SIDE], pixels)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the built sievegrad command")
    program = parser.parse_args().program
    with tempfile.TemporaryDirectory() as folder:
        write_images(Path(folder))
        command = [program, "train", "--data", folder, "--json", "--rewire", "rigl"]
        command += ["--hidden", "64,32", "--epochs", "3", "--batch", "64", "--lr", "0.01"]
        gpu, again, cpu = (
            json.loads(subprocess.check_output([*command, "--device", device]))
            for device in ["cuda", "cuda", "cpu"]
        )
    print(f"accuracy {gpu['test_accuracy']}; losses {gpu['loss']}; on the CPU {cpu['loss']}")
    checks = {
        "runs on the GPU": gpu["device"] == "cuda:0",
        "learns": gpu["test_accuracy"] > 0.95,
        "repeats exactly": gpu["loss"] == again["loss"],
        "follows the CPU": math.isclose(gpu["loss"][0], cpu["loss"][0], rel_tol=0.01),
    }
    for name, holds in checks.items():
        print(f"{name}: {'yes' if holds else 'NO'}")
    return 0 if all(checks.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
