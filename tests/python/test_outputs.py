"""No output of the command replaces an input or another output, however it is spelled."""

import os
import subprocess
import sys

import pytest

import sievegrad as sg


def assert_refused(folder, *arguments, env=None):
    def contents():
        return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    before = contents()
    done = subprocess.run(
        [sys.executable, "-m", "sievegrad", *arguments],
        cwd=folder,
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2 and "would destroy" in done.stderr, done.stderr
    assert contents() == before


@pytest.mark.parametrize("output", ["a.mtx", "inner/../a.mtx", "soft.mtx", "hard.mtx", "up/a.mtx"])
def test_a_matrix_is_spared_by_any_name(tmp_path, output):
    sg.io.write_matrix(tmp_path / "a.mtx", sg.sparse.eye(3))
    (tmp_path / "inner").mkdir()
    (tmp_path / "up").symlink_to(".")
    (tmp_path / "soft.mtx").symlink_to("a.mtx")
    (tmp_path / "hard.mtx").hardlink_to(tmp_path / "a.mtx")
    assert_refused(tmp_path, "convert", "a.mtx", output, "--pattern")
    assert_refused(tmp_path, "info", output, "--spy", "a.mtx")


def test_an_input_named_as_the_outputs_draft_is_spared(tmp_path):
    (tmp_path / ".a.npz.part").write_text("0 1\n")
    assert_refused(tmp_path, "convert", ".a.npz.part", "a.npz", "--format", "edges")


@pytest.mark.parametrize("flag", ["--report", "--checkpoint"])
@pytest.mark.parametrize(
    ("model", "data", "read"),
    [
        ("gcn", ".", "labels.txt"),
        ("mlp", ".", "t10k-images-idx3-ubyte"),
        ("linear", "a.train", "a.test"),
    ],
)
def test_training_spares_the_files_that_it_finds_for_itself(tmp_path, flag, model, data, read):
    (tmp_path / read).write_text("1 1:1\n")
    assert_refused(tmp_path, "train", "--model", model, "--data", data, flag, read)


def test_a_report_is_not_written_through_a_link_to_the_coming_checkpoint(tmp_path):
    (tmp_path / "page.html").symlink_to("run")
    assert_refused(tmp_path, "train", "--data", ".", "--checkpoint", "run", "--report", "page.html")


def test_tuning_spares_its_checkpoint(tmp_path):
    sg.save({"weight": sg.ones(32, 32).to_sparse_bsr((16, 16))}, tmp_path / "tuning-v1.json")
    assert_refused(tmp_path, "tune", "tuning-v1.json", env={"SIEVEGRAD_CACHE_DIR": str(tmp_path)})
