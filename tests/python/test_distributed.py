import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from idx_files import write_idx_part

import sievegrad as sg
from sievegrad.utils.data import DataLoader, Dataset

HERE = Path(__file__).parent
TRAIN = [sys.executable, "-m", "sievegrad", "train", "--json"]
has_module = any(Path(sg._core.__file__).parent.glob("libsievegrad_mpi*"))
needs_mpi = pytest.mark.skipif(
    not (has_module and shutil.which("mpirun")),
    reason="run `tools/install-packages.sh mpi`, and build again",
)


@pytest.fixture
def images(tmp_path):
    """Batches of 31 leave one example, for just one of the ranks."""
    pixels = np.random.default_rng(0).integers(256, size=(63, 16), dtype=np.uint8)
    for part in ("train", "t10k"):
        write_idx_part(tmp_path, part, pixels.reshape(63, 4, 4), pixels[:, 0] // 90)
    return tmp_path


def launched(ranks, command):
    return [HERE.parents[1] / "tools/local-mpirun.sh", "-n", str(ranks), *command]


def run(command, **options):
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)


def result_of(command):
    done = run(command)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@needs_mpi
@pytest.mark.parametrize("ranks", [2, 3, 4])
def test_the_rank_cases(ranks):
    done = run(launched(ranks, [sys.executable, HERE / "rank_cases.py"]))
    assert done.returncode == 0 and done.stdout.count("is done") == ranks, done.stderr


@needs_mpi
def test_the_example_of_the_manual_runs_on_two_ranks():
    page = (HERE.parents[1] / "docs/distributed.md").read_text()
    example = page.partition("```python")[2].partition("```")[0]
    done = run(launched(2, [sys.executable, "-c", f"{example}\nprint(len(inputs))"]))
    assert done.returncode == 0 and done.stdout.count("4096") == 2, done.stderr


@needs_mpi
@pytest.mark.parametrize(
    "ending, message", [("raise KeyError('luck')", "luck"), ("exit(0)", "rank 1 has ended")]
)
def test_a_rank_that_ends_early_ends_the_job_with_a_message(ending, message):
    code = f"""if True:
        import sievegrad as sg
        world = sg.distributed.mpi_world()
        sg.distributed.check_same(world, "nothing", 0)
        if world.rank == 1:
            {ending}
        sg.distributed.check_same(world, "nothing", 0)
    """
    done = run(launched(3, [sys.executable, "-c", code]))
    assert done.returncode != 0 and message in done.stderr


@needs_mpi
@pytest.mark.parametrize(
    "flags", [["--rewire=rigl"], ["--rewire=set", "--layout=bsr", "--blocksize=2x2"]]
)
def test_the_command_trains_as_one_process_does(images, flags):
    command = [*TRAIN, f"--data={images}", "--hidden=16", "--sparsity=0.5", "--batch=31", *flags]
    alone, together = result_of(command), result_of(launched(3, command))
    assert together["loss"] == pytest.approx(alone["loss"], rel=1e-4)
    assert together["threads"] == max(alone["threads"] // 3, 1) or "OMP_NUM_THREADS" in os.environ
    assert together["bytes_per_step"] == 4 * alone["stored_parameters"] + 80 + 40 * 4
    assert (together["ranks"], together["rewiring_bytes"] > 0) == (3, "rigl" in flags[0])


@needs_mpi
def test_the_command_names_a_flag_that_differs(images):
    command = [*TRAIN, f"--data={images}"]
    done = run(launched(1, [*command, ":", "-n", "1", *command, "--lr=0.5"]))
    assert done.returncode == 2 and "--lr is 0.002 on rank 0, but 0.5 on rank 1" in done.stderr


def children_of(process):
    lists = Path(f"/proc/{process.pid}/task").glob("*/children")
    return sorted(int(pid) for file in lists for pid in file.read_text().split())


@needs_mpi
@pytest.mark.parametrize(
    "rank, stop", [(0, signal.SIGKILL), (1, signal.SIGKILL), (1, signal.SIGTERM)]
)
def test_a_stopped_rank_ends_the_job_and_other_ranks_resume_it(images, tmp_path, rank, stop):
    file = tmp_path / "run.safetensors"
    command = [*TRAIN, f"--data={images}", "--hidden=16", "--sparsity=0.5", f"--checkpoint={file}"]
    with subprocess.Popen(
        launched(2, [*command, "--epochs=1000000"]), stderr=subprocess.PIPE, text=True
    ) as job:
        try:
            assert any(line.startswith("epoch") for line in job.stderr)
            os.kill(children_of(job)[rank], stop)
            errors = job.communicate(timeout=60)[1]
        finally:
            job.terminate()
    assert job.returncode == 128 + stop
    assert errors.count("Add --resume to go on") == (stop == signal.SIGTERM)
    saved = sg.load(file)["run"]["losses"]
    resumed = result_of(launched(3, [*command, "--resume", f"--epochs={len(saved) + 2}"]))
    assert saved and resumed["loss"][:-2] == saved


def test_without_the_module_only_mpi_is_missing(tmp_path, images):
    ignored = shutil.ignore_patterns("libsievegrad_mpi*", "libsievegrad_cuda*")
    shutil.copytree(Path(sg._core.__file__).parent, tmp_path / "sievegrad", ignore=ignored)
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    command = [*TRAIN, f"--data={images}", "--hidden=16", "--epochs=1"]
    assert run(command, env=environment).returncode == 0
    done = run(command, env=environment | {"OMPI_COMM_WORLD_SIZE": "2"})
    assert done.returncode == 2 and "Install MPI" in done.stderr


class LastOfThree(sg.distributed.Communicator):
    rank, size = 2, 3
    start_sum = broadcast = gather = lambda self, *_: lambda: sg.ones(1)


def test_a_communicators_wrong_result_is_refused():
    with pytest.raises(sg.distributed.DistributedError, match="must give a vector of 4 float64"):
        sg.distributed.DataParallel(sg.nn.Linear(2, 2), LastOfThree())


def test_any_dataset_is_shared_out():
    class Numbers(Dataset):
        def __len__(self):
            return 7

        def __getitem__(self, index):
            return {"x": [index, -index]}

    first, last = LastOfThree(), LastOfThree()
    first.rank = 0
    first.start_sum = last.start_sum = lambda own: lambda: own * 3
    shares = [
        [batch["x"][0].tolist() for batch in DataLoader(Numbers(), 6, communicator=ranks)]
        for ranks in (first, last)
    ]
    assert shares == [[[0, 1], [6]], [[4, 5], []]]
