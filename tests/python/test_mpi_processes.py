"""mpi_world() under a foreign launcher and after a fork, and the random numbers of real ranks."""

import os
import sys

import numpy as np
import pytest
from test_distributed import TRAIN, launched, needs_mpi, result_of, run

import sievegrad as sg

pytestmark = needs_mpi


def test_the_launcher_of_another_mpi_is_refused():
    code = "import sievegrad as sg; sg.distributed.mpi_world()"
    done = run([sys.executable, "-c", code], env=os.environ | {"PMI_SIZE": "4"})
    assert done.returncode == 1 and "4 processes were started, but MPI sees 1" in done.stderr


def test_ranks_differ_in_dropout_catch_up_after_an_empty_batch_and_refuse_a_forked_child():
    code = """if True:
        import os, pytest, sievegrad as sg
        from sievegrad.distributed import DataParallel, DistributedError, check_same, mpi_world
        world = mpi_world()
        model = sg.nn.Sequential(sg.nn.Linear(4, 64), sg.nn.Dropout())
        parallel = DataParallel(model, world)
        with pytest.raises(DistributedError):
            check_same(world, "the mask", (model(sg.ones(4)) == 0).tolist())
        parallel.backward(None if world.rank else model(sg.ones(4)).sum(), 1 - world.rank)
        check_same(world, "the random state", sg.get_rng_state())
        if not (child := os.fork()):
            with pytest.raises(DistributedError, match="forked child"):
                check_same(world, "nothing", 0)
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
    """
    done = run(launched(2, [sys.executable, "-c", code]))
    assert done.returncode == 0, done.stderr


def test_the_commands_ranks_draw_their_own_masks_and_resume_them(tmp_path):
    sg.io.write_matrix(tmp_path / "adjacency.mtx", sg.sparse.eye(12))
    sg.io.write_matrix(tmp_path / "features.mtx", sg.rand(12, 9).to_sparse_csr())
    for name, numbers in {"labels": np.arange(12) % 2, "train": range(8), "test": [8, 9]}.items():
        np.savetxt(tmp_path / f"{name}.txt", numbers, "%d")
    command = [*TRAIN, "--model=gcn", f"--data={tmp_path}"]
    whole = result_of(launched(2, [*command, "--epochs=4"]))["loss"]
    assert whole[0] != pytest.approx(result_of([*command, "--epochs=4"])["loss"][0], rel=1e-5)
    command += [f"--checkpoint={tmp_path / 'run'}", "--resume"]
    result_of(launched(2, [*command, "--epochs=2"]))
    assert result_of(launched(2, [*command, "--epochs=4"]))["loss"] == whole
