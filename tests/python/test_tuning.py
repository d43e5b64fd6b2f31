import json
import subprocess
import sys

import pytest

import sievegrad as sg

QUICK = {"batch": 32, "seconds": 0.001}
# Prints bits that depend on how the forward kernel groups its terms.
PRODUCT = """
import sievegrad as sg
w = sg.sparse.random((32, 256), 1.0, layout=sg.sparse_bsr, blocksize=(16, 16))
print(sg.nn.functional.linear(sg.randn(30, 256), w).tolist())
"""


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.setenv("SIEVEGRAD_CACHE_DIR", str(tmp_path / "cache"))
    return sg.tuning_table_path()


def start(*arguments):
    pipe = subprocess.PIPE
    return subprocess.Popen([sys.executable, *arguments], stdout=pipe, stderr=pipe, text=True)


def finish(process, status=0):
    out, err = process.communicate(timeout=300)
    assert process.returncode == status, err
    return out, err


def command(*flags):
    return start("-m", "sievegrad", "tune", "--batch", "32", "--seconds", "0.001", *flags)


def entries_of(table):
    (entries,) = json.loads(table.read_text())["hardware"].values()
    return entries


def test_a_model_is_tuned_once_for_each_kind_of_weight(table):
    blocks = {"sparsity": 0.5, "layout": sg.sparse_bsc, "blocksize": (16, 16)}
    layers = [sg.nn.SparseLinear(32, 32, **blocks) for _ in range(2)]
    found = sg.tune(sg.nn.Sequential(*layers, sg.nn.Linear(32, 2)), **QUICK, store=False)
    assert [entry.kernel for entry in found] == ["forward", "input_gradient", "weight_gradient"]
    assert all(e.checked > 1 and e.rejected == 0 and e.seconds <= e.default_seconds for e in found)
    assert not table.exists()


def test_tuning_draws_no_random_numbers():
    before = sg.get_rng_state()
    sg.tune((64, 64), dtype=sg.bfloat16, product="matmul", **QUICK, store=False)
    assert sg.get_rng_state() == before


def test_products_follow_the_table_and_ignore_a_bad_one(table):
    usual, _ = finish(start("-c", PRODUCT))
    out, _ = finish(command("--shape", "32x256", "--sparsity", "0", "--json"))
    stored = json.loads(out)
    assert stored["table"] == str(table)
    assert all(e["parameters"] in entries_of(table).values() for e in stored["entries"])

    def edited(depth, version=1, hardware=stored["entries"][0]["hardware"]):
        entries = {key: entry | {"depth": depth} for key, entry in good.items()}
        return json.dumps(header | {"version": version, "hardware": {hardware: entries}})

    header, good = json.loads(table.read_text()), entries_of(table)
    table.write_text(edited(16))
    out, err = finish(start("-c", PRODUCT))
    assert out != usual and err == ""
    for text, warning in [
        (edited(16, hardware="another processor"), ""),
        (edited(17), "no valid depth"),
        (edited(16, version=2), "version"),
        ("[1, 2]", "other kind of file"),
        (edited(16)[:-9], "damaged"),
        ('{"format":' + "[" * 400_000 + "]" * 400_000 + "}", "damaged"),
    ]:
        table.write_text(text)
        out, err = finish(start("-c", PRODUCT))
        assert out == usual and warning in err and err.count("warning") == bool(warning)
    finish(command("--shape", "32x256", "--sparsity", "0"))
    assert len(entries_of(table)) == 3


def test_the_command_tunes_the_block_weights_of_a_checkpoint(table, tmp_path):
    w = sg.sparse.random((64, 32), 0.5, layout=sg.sparse_bsc, blocksize=(16, 8), dtype=sg.float16)
    file = tmp_path / "model.safetensors"
    sg.save({"layers": [{"weight": w, "bias": sg.ones(64)}, {"weight": w * 2}]}, file)
    entries = json.loads(finish(command(str(file), "--json"))[0])["entries"]
    kinds = [(e["shape"], e["blocksize"], e["dtype"], e["layout"]) for e in entries]
    assert kinds == [([64, 32], [16, 8], "float16", "sparse_bsc")] * 3
    assert len(entries_of(table)) == 3
    sg.save({"weight": w.to_sparse_csr()}, file)
    assert "no weight" in finish(command(str(file)), status=2)[1]


def test_concurrent_writers_lose_nothing(table):
    shapes = [f"{16 * i}x96,{16 * i}x112" for i in range(1, 5)]
    for process in [command("--shape", shape, "--sparsity", "0.5") for shape in shapes]:
        finish(process)
    assert len(entries_of(table)) == 4 * 2 * 3


@pytest.mark.parametrize(
    "what, options, cause",
    [
        (sg.ones(16, 16), {}, "BSR or BSC"),
        (sg.ones(16, 16), {"sparsity": 0.5}, "Leave them out"),
        (sg.nn.Linear(2, 2), {}, "no weight"),
        ((60, 64), {}, "multiple"),
        ((64, 64), {"sparsity": 1}, "sparsity"),
        ((64, 64), {"blocksize": (1, 1)}, "nothing to tune"),
        ((64, 64), {"batch": 0}, "batch"),
        ((64, 64), {"product": "conv"}, "'linear' or 'matmul'"),
        ((64, 64), {"start": {"warps": 4}}, "no parameter 'warps'"),
        ((64, 64), {"start": {"depth": 3}}, "choices are 16, 32"),
    ],
)
def test_bad_requests_are_named(what, options, cause):
    with pytest.raises(sg.Error, match=cause):
        sg.tune(what, **options)


def test_a_cache_that_cannot_be_written_is_named(table):
    table.parent.write_text("A file, where a folder is needed.")
    with pytest.raises(OSError, match="SIEVEGRAD_CACHE_DIR"):
        sg.tune((64, 64), **QUICK)


@pytest.mark.parametrize(
    "flags, cause",
    [([], "--shape"), (["--shape", "64"], "ROWSxCOLUMNS"), (["--start", "depth"], "NAME=NUMBER")],
)
def test_the_command_names_bad_flags(flags, cause):
    out, err = finish(command(*flags), status=2)
    assert out == "" and cause in err
