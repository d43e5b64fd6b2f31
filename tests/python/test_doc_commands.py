"""The manual's shell commands, run as written in a folder of small files with the names it uses."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest
from idx_files import write_idx_part
from test_distributed import needs_mpi
from test_docs import PAGES, ROOT, blocks
from test_mlir import driver

import sievegrad as sg

# `make test-wheel` covers installing, and one machine cannot stand in for a cluster.
NOT_RUN = ("tools/install-packages.sh", "python3 -m venv", "pip install", "mpirun --hostfile")

# This gives the slow commands a small data set and a short search.
SIEVEGRAD = """#!/bin/sh
case "$*" in
  *--data*) ;;
  train*) set -- "$@" --data my-idx-folder ;;
  tune*) set -- "$@" --seconds 0.01 ;;
esac
exec "$PYTHON" -m sievegrad "$@"
"""


def commands(*programs):
    text = "".join(block for page in PAGES for block in blocks(page, "sh"))
    lines = [line.split(" #")[0].strip() for line in re.split(r"(?<![\\|])\n", text)]
    return [line for line in lines if line.startswith(programs) and not line.startswith(NOT_RUN)]


def write_training_data(folder):
    rng = np.random.default_rng(0)
    (folder / "my-idx-folder").mkdir()
    for part in ("train", "t10k"):
        images, labels = (rng.integers(0, 3, shape, np.uint8) for shape in ((8, 8, 8), 8))
        write_idx_part(folder / "my-idx-folder", part, images, labels)
    (folder / "agaricus.txt.train").write_text("0 1:1\n1 2:1\n" * 5)
    (folder / "cora").mkdir()
    for name in ("adjacency", "features"):
        sg.io.write_matrix(folder / f"cora/{name}.mtx", sg.sparse.eye(4))
    for name, lines in ("labels", "0\n1\n0\n1\n"), ("train", "0\n1\n"), ("test", "2\n3\n"):
        (folder / f"cora/{name}.txt").write_text(lines)


def write_cases(folder):
    """The page's own class, with the mistake that it shows mended."""
    shown = blocks(ROOT / "docs/gradcheck.md", "python")[0].split("report =")[0]
    source = shown.replace("return grad *", "return 3 * grad *")
    for name in ("cube.py", "my_op.py"):
        (folder / name).write_text(source + "def case():\n    return Cube.apply, a\n")


@pytest.fixture
def shell(tmp_path):
    write_training_data(tmp_path)
    write_cases(tmp_path)
    matrix = sg.sparse.random((32, 32), 0.1)
    for name in ("bcsstk33.mtx", "graph.mtx", "my_matrix.mtx", "weights.npz"):
        sg.io.write_matrix(tmp_path / name, matrix)
    sg.save({"weight": matrix.to_sparse_bsr((16, 16))}, tmp_path / "model.safetensors")
    (tmp_path / "sievegrad").write_text(SIEVEGRAD)
    (tmp_path / "sievegrad").chmod(0o755)
    variables = {
        "PATH": f"{tmp_path}:{os.environ['PATH']}",
        "PYTHON": sys.executable,
        "SIEVEGRAD_CACHE_DIR": str(tmp_path),
    }

    def run(command):
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", command],
            cwd=tmp_path,
            env=os.environ | variables,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


def test_every_command_is_of_a_kind_that_is_tested():
    assert set(commands("")) == {"", *commands("sievegrad", "mpirun", "mlir-opt", "make")}


@pytest.mark.parametrize("command", commands("sievegrad"))
def test_the_commands_succeed_and_write_the_files_that_they_name(command, shell, tmp_path):
    if "convert run.safetensors" in command:
        shell("sievegrad train --epochs 1 --checkpoint run.safetensors")
    shell(command)
    named = re.findall(r"\S+\.(?:html|svg|safetensors|gz)\b", command)
    assert [name for name in named if not (tmp_path / name).exists()] == []


@needs_mpi
@pytest.mark.parametrize("command", commands("mpirun"))
def test_the_commands_for_several_ranks_train(command, shell):
    launcher = shlex.quote(str(ROOT / "tools/local-mpirun.sh"))
    assert "accuracy" in shell(command.replace("mpirun", launcher))


@pytest.mark.skipif(not shutil.which("mlir-opt-22"), reason="run `tools/install-packages.sh mlir`")
@pytest.mark.parametrize("command", commands("mlir-opt"))
def test_the_mlir_commands_run_an_exported_program(command, shell, tmp_path):
    module = sg.export.export(lambda a: a.sum(0), (sg.sparse.eye(2),)).to_mlir()
    main = driver(module, [np.diag([3.0, 4.0])], [np.zeros(2)])
    (tmp_path / "model.mlir").write_text(module + main)
    assert shell(command).split() == ["3", "4"]


@pytest.mark.parametrize("command", commands("make"))
def test_make_knows_the_targets(command):
    done = subprocess.run([*shlex.split(command), "-n"], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
