"""Threads, signals, forks and misuse: what could hang or end the interpreter."""

import signal
import subprocess
import sys
import threading

import pytest
from idx_files import write_idx_part

import sievegrad as sg


def test_long_calls_release_the_gil():
    x, started, ran = sg.randn(500, 500), threading.Event(), []
    other = threading.Thread(target=lambda: started.wait() and ran.append(True))
    other.start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # Now only a call that releases the GIL lets the other thread run.
    try:
        started.set()
        assert any(x @ x is not None and ran for _ in range(2000))
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_replacing_data_while_other_threads_compute(run_python):
    run_python("""
        import gc, threading
        w = sg.sparse.random((300, 300), 0.2, requires_grad=True)
        w.register_hook(lambda grad: (gc.collect(0), grad)[1])
        def compute():
            for _ in range(200):
                try:
                    (w @ sg.ones(300, 32)).sum().backward()
                except sg.AutogradError:
                    pass
        threads = [threading.Thread(target=compute) for _ in range(3)]
        for thread in threads:
            thread.start()
        while any(thread.is_alive() for thread in threads):
            w.data = sg.sparse.random((300, 300), float(sg.rand(())))
    """)


def test_exit_with_busy_daemon_threads_and_live_graphs(run_python):
    run_python("""
        import threading, time, numpy
        x = sg.from_numpy(numpy.ones((200, 200))).requires_grad_()
        x.register_hook(lambda grad: grad)
        def compute():
            while True:
                (x @ x).sum().backward()
        for _ in range(2):
            threading.Thread(target=compute, daemon=True).start()
        time.sleep(0.1)
    """)


def test_a_forked_child_computes_the_same(run_python):
    run_python("""
        import os
        sg.set_num_threads(2)
        x = sg.randn(400, 400)
        product = x @ x
        if (child := os.fork()) == 0:
            os._exit(0 if (x @ x).equal(product) else 1)
        assert os.waitpid(child, 0)[1] == 0
    """)


def test_no_arguments_crash_the_interpreter(run_python, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # Some calls take a word for a file name.
    calls = run_python("""
        import random, numpy
        def tensors():
            sparse = sg.eye(3).to_sparse_csr()
            return [
                sg.Tensor.__new__(sg.Tensor), sg.ones(()), sg.ones(3), sg.ones(3, 3), sg.ones(0, 3),
                sg.ones(3, 3, requires_grad=True), sg.ones(1).expand(3, 3), sg.tensor([0, 5, -7]),
                sg.tensor([[0], [1]]), sg.ones(3).bool(), sg.ones(3, 3).half(), sparse, sparse.t(),
                sparse.clone().requires_grad_(), sg.eye(3).long().to_sparse_csr(),
            ]
        others = [
            None, 0, 1, -1, 3, 2**62, -(2**63), 2**70, 0.5, float("nan"), True, "cpu", "", (),
            (3, 3), (2**40, 2**40), [0] * 20, slice(None), sg.int64, sg.sparse_csc, numpy.ones(3),
            print,
        ]
        spaces = [sg, sg.Tensor, sg.sparse, sg.sparsity, sg.autograd, sg.nn.functional, sg.nn.init]
        unsafe = {"set_num_threads", "set_grad_enabled", "__class__", "__new__", "__setattr__"}
        functions = [
            (name, getattr(space, name))
            for space in spaces
            for name in getattr(space, "__all__", vars(space))
            if name not in unsafe and callable(getattr(space, name))
        ]
        random.seed(0)
        succeeded = 0
        for name, function in functions:
            print(name, flush=True)
            for _ in range(150):
                pool = tensors()
                kinds = [pool, others, [pool[:3], pool[2:4]]]
                picks = [random.choice(random.choice(kinds)) for _ in range(4)]
                arguments = [random.choice(pool), *picks][random.random() < 0.3 :]
                try:
                    result = function(*arguments[: random.randint(1, 4)])
                    succeeded += 1
                    if result.numel() < 100:
                        result.sum().backward()
                except Exception:
                    pass
        print(succeeded)
    """)
    assert int(calls.split()[-1]) > 2000


@pytest.fixture
def images(tmp_path):
    for part in ("train", "t10k"):
        write_idx_part(tmp_path, part, [[[0, 1], [2, 3]], [[4, 5], [6, 7]]], [0, 1])
    return [sys.executable, "-m", "sievegrad", "train", "--hidden", "40", "--data", tmp_path]


def test_the_command_runs_as_a_module(images):
    assert '"test_accuracy"' in subprocess.check_output([*images, "--json"], text=True)
    refused = subprocess.run([*images, "--epochs", "0"], capture_output=True, text=True)
    assert refused.returncode == 2 and "--epochs" in refused.stderr


LOOP = """
import sys, sievegrad as sg
layer = sg.nn.SparseLinear(500, 500, sparsity=0.9)
print(file=sys.stderr, flush=True)
while True:
    layer(sg.randn(64, 500)).sum().backward()
"""


@pytest.mark.parametrize("own_loop", [False, True])
def test_ctrl_c_stops_training(own_loop, images):
    command = [sys.executable, "-c", LOOP] if own_loop else [*images, "--epochs", "2000000000"]
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            process.stderr.readline()
            process.send_signal(signal.SIGINT)
            process.communicate(timeout=60)
        finally:
            process.kill()
    assert process.returncode == -signal.SIGINT
