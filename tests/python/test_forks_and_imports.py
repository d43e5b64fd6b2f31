"""The library beside other code: in a child of a busy process, and in another's interpreter."""

import re
import subprocess
from pathlib import Path

import sievegrad as sg

ROOT = Path(__file__).parents[2]


def test_a_child_can_use_what_other_threads_were_using(run_python):
    run_python("""
        import os, signal, threading, time
        def make():
            a = sg.sparse.random((1000, 1000), 0.05, requires_grad=True)
            return a, sg.masked.as_masked_tensor(a, sg.rand(1000, 1000) < 0.5)
        def use(operands):
            for a in operands:
                (a @ sg.ones(1000, 32)).sum().backward(retain_graph=True)
        def work():
            while not done:
                held[0] = make()
                use(held[0])
        held, done = [make()], []
        threading.Thread(target=work, daemon=True).start()
        for _ in range(60):
            time.sleep(0.003)
            if not (child := os.fork()):
                signal.alarm(60)
                use(held[0])
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0
        done.append(True)
    """)


def test_every_lock_of_the_library_is_made_for_forks():
    """A fork seldom lands inside a short lock, so running the code would not show a plain one."""
    # A fork waits for the first three, and a forked child is refused the last.
    plain = {
        "autograd/src/outside_writes.cpp",
        "core/src/allocator.cpp",
        "core/src/tracing.cpp",
        "distributed/src/mpi_module.cpp",
    }
    folders = [path.parent for path in ROOT.glob("*/CMakeLists.txt") if path.parent.name != "tests"]
    found = {
        str(path.relative_to(ROOT))
        for folder in folders
        for path in folder.rglob("*")
        if path.suffix in (".h", ".cpp", ".cu", ".cuh")
        and re.search(r"std::\w*mutex \w", path.read_text())
    }
    assert found == plain


def test_no_module_hides_the_interpreters_own_libraries():
    """A RUNPATH switches off the RPATH by which conda's Python finds its newer libstdc++."""
    package = Path(sg._core.__file__).parent
    for module in sg._core.__file__, *package.glob("libsievegrad*.so"):
        tags = subprocess.check_output(["readelf", "--dynamic", module], text=True)
        assert "(NEEDED)" in tags and "(RUNPATH)" not in tags, module
