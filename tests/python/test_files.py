import json
import random
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import scipy.io
import scipy.sparse
from idx_files import write_idx_part

import sievegrad as sg


def dense(x):
    return x.detach().to_dense().numpy()


@pytest.mark.parametrize("kind", ["csr", "csc", "coo", "bsr", "dia"])
@pytest.mark.parametrize("dtype", ["f4", "i2", "?"])
def test_npz_agrees_with_scipy(kind, dtype, tmp_path):
    theirs = scipy.sparse.random_array((6, 8), density=0.3, rng=0) * 9
    theirs = theirs.asformat(kind).astype(dtype)
    scipy.sparse.save_npz(tmp_path / "a.npz", theirs)
    x = sg.io.read_matrix(tmp_path / "a.npz")
    np.testing.assert_array_equal(dense(x), theirs.toarray())
    sg.io.write_matrix(tmp_path / "b.npz", x)
    np.testing.assert_array_equal(scipy.sparse.load_npz(tmp_path / "b.npz").toarray(), dense(x))


@pytest.mark.parametrize("shape, kind", [((7,), "coo"), ((7,), "csr"), ((2, 3, 4), "coo")])
def test_npz_of_other_ranks(shape, kind, tmp_path):
    theirs = scipy.sparse.random_array(shape, density=0.5, rng=0, format=kind)
    scipy.sparse.save_npz(tmp_path / "a.npz", theirs)
    sg.io.write_matrix(tmp_path / "b.npz", sg.io.read_matrix(tmp_path / "a.npz"))
    back = scipy.sparse.load_npz(tmp_path / "b.npz")
    np.testing.assert_array_equal(back.toarray(), theirs.toarray())


def test_npz_indices_are_checked_whatever_the_setting(tmp_path):
    parts = {"format": "csr", "shape": [1, 2], "data": [1.0], "indices": [2], "indptr": [0, 1]}
    np.savez(tmp_path / "a.npz", **parts)
    with (
        sg.sparse.check_sparse_tensor_invariants(False),
        pytest.raises(OSError, match=r"a.npz is not valid: col_indices\[0\] is 2"),
    ):
        sg.io.read_matrix(tmp_path / "a.npz")


@pytest.mark.parametrize("compressed", [False, True])
def test_npz_with_zip64_sizes_and_offsets(compressed, tmp_path, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)  # Python then writes as it does past 2 GiB.
    theirs = scipy.sparse.random_array((6, 8), density=0.3, rng=0, format="csr")
    scipy.sparse.save_npz(tmp_path / "a.npz", theirs, compressed=compressed)
    np.testing.assert_array_equal(dense(sg.io.read_matrix(tmp_path / "a.npz")), theirs.toarray())


def test_a_flipped_bit_in_an_npz_is_found(tmp_path):
    np.savez(path := tmp_path / "a.npz", np.full((4, 4), 7, np.uint8))
    path.write_bytes(path.read_bytes().replace(bytes([7] * 16), bytes([6] + [7] * 15)))
    with pytest.raises(OSError, match="it is damaged"):
        sg.io.read_matrix(path)


def test_an_archive_that_expands_without_bound_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("arr_0.npy", bytes(2_000_000))
        archive.filelist[0].file_size = 2_000_000_000  # What the directory declares.
    with pytest.raises(OSError, match="max_expansion"):
        sg.io.read_matrix(tmp_path / "a.npz")
    usual = sg.io.get_limits()
    sg.io.set_limits(max_expansion=2000)
    try:
        with pytest.raises(OSError, match="is not a whole"):
            sg.io.read_matrix(tmp_path / "a.npz")
    finally:
        sg.io.set_limits(**vars(usual))


@pytest.mark.parametrize(
    "dtype", ["?", "i1", "u1", ">i2", "<u2", ">u4", "<u8", ">f2", ">f4", ">f8"]
)
@pytest.mark.parametrize("order", "CF")
def test_npy_agrees_with_numpy(dtype, order, tmp_path):
    theirs = np.arange(24).reshape(2, 3, 4).astype(dtype, order=order)
    np.save(tmp_path / "a.npy", theirs)
    sg.io.write_matrix(tmp_path / "b.npy", sg.io.read_matrix(tmp_path / "a.npy"))
    np.testing.assert_array_equal(np.load(tmp_path / "b.npy"), theirs)


@pytest.mark.parametrize("layout", [sg.sparse_coo, sg.sparse_csr, sg.sparse_csc])
@pytest.mark.parametrize("symmetry", ["general", "skew-symmetric"])
def test_a_long_matrix_market_file_agrees_with_scipy(layout, symmetry, tmp_path):
    """Shuffled, with duplicates, and over many blocks of text."""
    rng = np.random.default_rng(0)
    rows = rng.integers(2, 500, 70_000)
    lines = [f"{i} {rng.integers(1, i)} {rng.integers(-9, 9) / 4}\r\n" for i in rows]
    head = f"%%MatrixMarket matrix coordinate real {symmetry}\n500 500 {len(lines)}\n"
    path = tmp_path / "a.mtx"
    path.write_text(head + "".join(lines))
    theirs = scipy.io.mmread(path, spmatrix=False).tocsr()
    x = sg.io.read_matrix(path, layout=layout)
    assert (x.layout, x.nnz) == (layout, theirs.nnz)
    np.testing.assert_array_equal(dense(x), theirs.toarray())
    lines[31_000] = lines[39_000] = "1 x 1\n"
    path.write_text(head + "".join(lines))
    with pytest.raises(OSError, match=r"read_matrix: .*a.mtx, line 31003: 'x'"):
        sg.io.read_matrix(path)


def test_libsvm_and_edges(tmp_path):
    (tmp_path / "a.svm").write_text("1 2:0.5\n0 1:2\n")
    features, labels, queries = sg.io.read_libsvm(tmp_path / "a.svm", dtype=sg.float32)
    assert (dense(features).tolist(), labels.tolist(), queries) == (
        [[0, 0.5], [2, 0]],
        [1, 0],
        None,
    )
    (tmp_path / "a.csv").write_text("source,target\n0,1\n")
    assert dense(sg.io.read_edges(tmp_path / "a.csv", nodes=3)).sum(0).tolist() == [0, 1, 0]
    assert sg.io.read_matrix(tmp_path / "a.csv", format="edges").shape == (2, 2)


def test_plain_values_come_back(tmp_path):
    plain = {
        "b": [None, True, 1, -(2**127), 0.1, float("inf"), "é\0"],
        3: ((), {}),
        "numpy": np.random.default_rng(0).bit_generator.state,
        "python": random.Random(0).getstate(),
    }
    sg.save(plain | {"scalar": np.float32(0.5)}, tmp_path / "a")
    assert repr(sg.load(tmp_path / "a")) == repr(plain | {"scalar": 0.5})


def test_save_names_what_it_cannot_hold(tmp_path):
    looped = []
    looped.append(looped)
    for value, cause in [
        ({"a": [sg.nn.ReLU()]}, r"obj\['a'\]\[0\] is a ReLU. Save its state_dict"),
        ({"a": np.ones(2)}, "from_numpy"),
        ({0.5: 1}, "the key 0.5"),
        ("\udc80", "not UTF-8"),
        (looped, "holds itself"),
    ]:
        with pytest.raises(sg.Error, match=cause):
            sg.save(value, tmp_path / "a")
    assert list(tmp_path.iterdir()) == []
    with pytest.raises(FileNotFoundError):
        sg.load(tmp_path / "a", map_location=None, weights_only=True)


def test_safetensors_agrees_with_its_library(matrix, tmp_path):
    arrays = {code: np.arange(6).reshape(2, 3).astype(code) for code in ("?", "u2", "f2", "i8")}
    arrays |= {"scalar": np.array(2.5), "empty": np.ones((0, 3))}
    safetensors.numpy.save_file(arrays, tmp_path / "a", {"format": "np"})
    sg.save(sg.load(tmp_path / "a") | {"w": matrix}, tmp_path / "b")
    back = safetensors.numpy.load_file(tmp_path / "b")
    for name, array in (arrays | {"w.col_indices": [0, 2, 1]}).items():
        np.testing.assert_array_equal(back[name], array)
    # The checksums do not depend on where the library puts each array.
    metadata = safetensors.safe_open(tmp_path / "b", "np").metadata()
    safetensors.numpy.save_file(back, tmp_path / "c", metadata)
    assert sg.equal(sg.load(tmp_path / "c")["w"], matrix)


def test_loaded_indices_are_checked_whatever_the_setting(tmp_path):
    with sg.sparse.check_sparse_tensor_invariants(False):
        sg.save(sg.sparse_csr_tensor([0, 1], [5], [1.0], (1, 2)), tmp_path / "a")
        with pytest.raises(OSError, match=r"col_indices\[0\] is 5"):
            sg.load(tmp_path / "a")


def test_format_1_opens():
    saved = sg.load(Path(__file__).with_name("format_1.safetensors"))
    expected = np.array([[1.5, 0, 0, 2], [0, 0, -3, 4]])
    assert list(saved["layouts"]) == [
        *("strided", "sparse_csr", "sparse_csc", "sparse_coo", "sparse_bsr", "sparse_bsc"),
        "sparse_semi_structured",
    ]
    for name, (x, transposed, masked) in saved["layouts"].items():
        assert (x.layout.name, masked.layout.name) == (name, name)
        np.testing.assert_array_equal(dense(x), expected)
        np.testing.assert_array_equal(dense(transposed), expected.T)
        assert masked.sum().item() == 6
    assert saved["plain"] == [None, True, 2**64, 0.1, float("-inf"), "é", (1,), {2: "two"}]
    layer = sg.nn.SparseLinear(4, 2, sparsity=0.5)
    optimizer = sg.optim.Adam(layer.parameters())
    layer.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    np.testing.assert_allclose(dense(layer.weight), expected - 0.5 * (expected != 0), atol=1e-6)
    assert optimizer.state[layer.weight]["step"] == 1


@pytest.mark.parametrize("name", ["a.safetensors", "a.mtx", "a.mtx.gz", "a.npz", "a.npy"])
def test_a_full_disk_leaves_the_previous_file(name, run_python, tmp_path):
    (tmp_path / name).write_text("previous")
    output = run_python(f"""
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))
        path = {str(tmp_path / name)!r}
        for x in sg.randn(30, 30), sg.randn(300, 300):
            try:
                sg.save(x, path) if path.endswith("tensors") else sg.io.write_matrix(path, x)
            except OSError as error:
                print(error)
    """)
    assert output.count("File too large") == 2
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [(name, "previous")]


def test_state_dicts_resume_to_the_same_bits(device, tmp_path):
    def build():
        model = sg.nn.SparseLinear(8, 8, sparsity=0.5).to(device)
        optimizer = sg.optim.AdamW(model.parameters(), lr=0.1)
        rates = sg.optim.lr_scheduler.StepLR(optimizer, 2)
        return model, optimizer, rates, sg.sparsity.SET(model, optimizer, interval=2)

    def train(model, optimizer, *schedules):
        for _ in range(3):
            optimizer.zero_grad()
            model(sg.randn(4, 8, device=device)).square().sum().backward()
            for part in optimizer, *schedules:
                part.step()
        return dense(model.weight.cpu())

    first, second = build(), build()
    train(*first)
    sg.save(([part.state_dict() for part in first], sg.get_rng_state()), tmp_path / "a")
    expected = train(*first)
    states, rng = sg.load(tmp_path / "a", device)
    for part, state in zip(second, states, strict=True):
        part.load_state_dict(state)
    sg.set_rng_state(rng)
    np.testing.assert_array_equal(train(*second), expected)


def test_notebooks_show_the_pattern(matrix):
    assert matrix._repr_html_().startswith("<div><svg") and "sparse_csr" in matrix._repr_html_()
    assert matrix.to_dense()._repr_html_() is None


@pytest.fixture
def train_command(tmp_path):
    rng = np.random.default_rng(0)
    for part, count in ("train", 600), ("t10k", 50):
        labels = rng.integers(0, 3, count, np.uint8)
        images = rng.integers(0, 99, (count, 4, 4), np.uint8) + 50 * labels[:, None, None]
        write_idx_part(tmp_path, part, images, labels)
    flags = "--hidden 32,32 --sparsity 0.7 --rewire rigl --batch 8 --epochs 40 --json --resume"
    return [sys.executable, "-m", "sievegrad", "train", "--data", tmp_path, *flags.split()]


def test_a_run_that_is_killed_again_and_again_ends_with_the_same_bits(train_command, tmp_path):
    def finish(name):
        command = [*train_command, "--checkpoint", tmp_path / name]
        report = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
        arrays = safetensors.numpy.load_file(tmp_path / name)
        return report["loss"], {name: array.tobytes() for name, array in arrays.items()}

    moments = random.Random(0)
    places = set()
    path = tmp_path / "killed"
    for number in [signal.SIGKILL] * 10 + [signal.SIGINT, signal.SIGTERM]:
        command = [*train_command, "--checkpoint", path, "--checkpoint-seconds", "0"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            process.stderr.readline()  # It has read its data, and resumed.
            time.sleep(moments.uniform(0, 0.01))
            process.send_signal(number)
            said = process.stderr.read()
        if number != signal.SIGKILL:
            assert process.returncode == 128 + number and "Add --resume" in said
        places.add(sg.load(path)["rewiring"]["steps"])
    assert len(places) > 2
    assert finish("killed") == finish("alone")
    assert not list(tmp_path.glob(".*"))
