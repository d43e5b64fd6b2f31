"""Exported programs, compiled by MLIR's own sparsifier and run."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import sievegrad as sg
from sievegrad.export import ExportError, export
from sievegrad.masked import as_masked_tensor
from sievegrad.nn import functional as F

LAYOUTS = ["coo", "csr", "csc", "bsr", "bsc", "semi_structured"]


def random(layout, shape=(6, 8)):
    blocksize = (2, 4) if layout in ("bsr", "bsc") else None
    return sg.sparse.random(shape, 0.5, layout=getattr(sg, f"sparse_{layout}"), blocksize=blocksize)


def as_arrays(tensors):
    """Strided, with a masked tensor's data before its mask."""
    parts = [[x.get_data(), x.get_mask()] if x.is_masked else [x] for x in tensors]
    return [x.to_dense().numpy(force=True) for pair in parts for x in pair]


def driver(module, inputs, outputs):
    """A `main` that calls `forward`, and prints each element of its results."""
    signature = re.search(r"@forward\((.*)\) -> \((.*)\)", module).groups()
    takes, gives = (re.findall(r"tensor<.*?>", part) for part in signature)
    lines = []
    for i, (kind, x) in enumerate(zip(takes, inputs, strict=True)):
        plain = re.sub(", #.*>", ">", kind)
        fixed = "tensor<" + "".join(f"{n}x" for n in x.shape) + re.search(r"[fi]\d+>", plain)[0]
        lines += [
            f"%a{i} = arith.constant dense<{str(x.tolist()).lower()}> : {fixed}",
            f"%b{i} = tensor.cast %a{i} : {fixed} to {plain}",
            f"%x{i} = sparse_tensor.convert %b{i} : {plain} to {kind}",
        ]
    lines.append(
        f"%y:{len(gives)} = call @forward({', '.join(f'%x{i}' for i in range(len(takes)))}) : "
        f"({', '.join(takes)}) -> ({', '.join(gives)})"
    )
    lines += [f"%c{n} = arith.constant {n} : index" for n in range(3)]
    for i, (kind, y) in enumerate(zip(gives, outputs, strict=True)):
        plain = re.sub(", #.*>", ">", kind)
        lines.append(f"%d{i} = sparse_tensor.convert %y#{i} : {kind} to {plain}")
        for d in range(y.ndim):
            lines.append(f"%n{i}_{d} = tensor.dim %d{i}, %c{d} : {plain}")
            lines.append(f"scf.for %i{d} = %c0 to %n{i}_{d} step %c1 {{")
        at = ", ".join(f"%i{d}" for d in range(y.ndim))
        lines.append(f"%e{i} = tensor.extract %d{i}[{at}] : {plain}")
        element = re.search(r"([fi]\d+)>", plain)[1]
        lines.append(f"vector.print %e{i} : {element}" + "}" * y.ndim)
    return "func.func @main() {\n" + "\n".join(lines) + "\nreturn\n}\n"


def run(command, text):
    done = subprocess.run(command, input=text, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr[:1500]
    return done.stdout


def assert_mlir_agrees(function, *args, dynamic_shapes=None, traced_on=None):
    if not (runner := shutil.which("mlir-runner-22")):
        pytest.skip("run `tools/install-packages.sh mlir`")
    library = next(Path(runner).resolve().parents[1].glob("lib/libmlir_c_runner_utils.so*"))
    program = export(function, traced_on or args, dynamic_shapes)
    results = function(*args)
    wanted = as_arrays(results if isinstance(results, list) else [results])
    module = program.to_mlir()
    source = module + driver(module, as_arrays([*args, *program.captured.values()]), wanted)
    lowered = run(["mlir-opt-22", "--sparsifier=enable-runtime-library=false"], source)
    printed = run(
        [runner, "-e=main", "-entry-point-result=void", f"-shared-libs={library}"], lowered
    )
    numbers = np.array(printed.split(), float)
    assert numbers.size == sum(want.size for want in wanted)
    pieces = np.split(numbers, np.cumsum([want.size for want in wanted])[:-1])
    for i, (got, want) in enumerate(zip(pieces, wanted, strict=True)):
        np.testing.assert_allclose(got, want.ravel(), rtol=1e-4, atol=1e-5, err_msg=f"result {i}")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_sums_and_products(layout):
    def function(a, x, y):
        sums = [a.sum(), a.sum(0), a.mean(1, keepdim=True), (-a.abs()).amax(0), a.amin(1)]
        sums += [a.amax(), a.prod(0), a.t().amin(1)]
        return [*sums, a @ x, y @ a, F.linear(x.t(), a), a.t() @ y.t(), a @ x.sum(1)]

    assert_mlir_agrees(function, random(layout), sg.randn(8, 3), sg.randn(2, 6))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_sparse_results(layout):
    def function(a, b, x):
        merged = [a - b.to_sparse_coo(), a * b, sg.maximum(a, b), a + x, a @ b.t()]
        scaled = [a.tanh() * 2, a / x.sum(0), a.to_sparse_csc(), (a > 0).to_dense()]
        sampled = sg.sparse.sampled_addmm(a, x @ x.t(), x, beta=0.5, alpha=2)
        return [*merged, *scaled, sampled.to_dense()]

    assert_mlir_agrees(function, random(layout), random(layout), sg.randn(6, 8))


def test_elementwise_functions():
    names = "neg abs sign floor ceil trunc round square relu exp expm1 log1p reciprocal sin cos tan"
    names += " asin atan sinh cosh asinh atanh tanh sigmoid erf exp2 acos"

    def function(x, y):
        positive = x.abs()
        return [
            *(getattr(sg, name)(x) for name in names.split()),
            *(positive.log(), positive.sqrt(), positive.rsqrt(), positive**y, 1 - x, x.double()),
            *(positive.log2(), positive.log10(), (positive + 1).acosh(), x.clamp(y, 0.5)),
            *(x.clamp(max=y), x.masked_fill((x > 0) ^ (y > 0), 2), (x > 0) & True),
            *(
                F.gelu(x),
                F.gelu(x, "tanh"),
                (x / 0 * 0).sign(),
                F.silu(x),
                F.leaky_relu(x, 0.1),
                x.clamp(min=0.2),
                sg.minimum(x, y),
            ),
            *(
                sg.where((x < y) & ~(x >= 0.5) | (x == y), x, 3),
                x.prod(),
                (x != y) * (x <= y).float(),
            ),
        ]

    assert_mlir_agrees(function, sg.tensor([-0.7, 0.1, 0.6]), sg.tensor([[0.6], [-0.2]]))


def test_conversions_from_strided():
    def function(x):
        kept = x.relu()
        return [kept.to_sparse(), kept.to_sparse_csr() @ x.t(), kept.to_sparse_bsr((2, 2))]

    assert_mlir_agrees(function, sg.randn(4, 6))


def test_a_gcn_layer_with_any_count_of_nodes():
    linear = sg.nn.Linear(5, 3)
    assert_mlir_agrees(
        lambda a, x: [sg.relu(a @ linear(x)), (a * 2).mean(0) + x.shape[0], a.t()],
        *(random("csr", (7, 7)), sg.randn(7, 5)),
        dynamic_shapes=[["n", "n"], ["n"]],
        traced_on=(random("csr", (4, 4)), sg.randn(4, 5)),
    )


@pytest.mark.parametrize("layout", [sg.sparse_bsr, sg.sparse_bsc])
@pytest.mark.parametrize("blocksize", [(1, 1), (1, 4), (2, 1), (2, 2)])
def test_thin_blocks(layout, blocksize):
    a = sg.sparse.random((8, 8), 0.5, layout=layout, blocksize=blocksize)
    function = lambda a, b, x: [a @ b, a @ x, x.t() @ a, a.sum(0), a * x.sum(1), a + a]  # noqa: E731
    assert_mlir_agrees(function, a, random("csr", (8, 8)), sg.randn(8, 3))


@pytest.mark.parametrize("layout", ["coo", "csr", "bsr"])
def test_formulas_of_sizes_and_stored_counts(layout):
    assert_mlir_agrees(
        lambda a, x: [a.sum() / a.nnz, x * (x.numel() % 7 - a.shape[0] // 4)],
        *(random(layout), sg.randn(6, 6)),
        dynamic_shapes=[{0: "n"}, ["n", "n"]],
    )


def test_a_sparse_mlp():
    first = sg.nn.SparseLinear(8, 12, sparsity=0.5, layout=sg.sparse_bsr, blocksize=(4, 4))
    model = sg.nn.Sequential(first, sg.nn.ReLU(), sg.nn.SparseLinear(12, 3, sparsity=0.5))
    assert_mlir_agrees(model, sg.randn(2, 5, 8))


@pytest.mark.parametrize("layout", ["strided", "coo", "csr", "bsc"])
def test_masked_forms(layout):
    def function(x, data, mask, w):
        made = as_masked_tensor(data, mask)
        reduced = [x.mean(1), made.mean(), x.exp().sum(0, keepdim=True), x.count(1)]
        filled = x.to_dense().to_tensor(7)
        return [*reduced, x + made, made.get_data(), filled, x.amax(1), x.prod(0), x.amin(), x @ w]

    def masks():
        flags = sg.rand(6, 8) < 0.6
        flags[2] = False
        stored = (random(layout) != 0) if layout != "strided" else flags
        return stored & flags

    data, mask = sg.randn(6, 8), masks()
    x = as_masked_tensor(sg.randn(6, 8).relu(), masks())
    data[~mask.to_dense()] = 1000
    assert_mlir_agrees(function, x, data, mask, sg.randn(8, 2))


@pytest.mark.parametrize(
    "function, message",
    [
        (lambda x: x.cumsum(0), r"cumsum\(x, dim=0\) at .*test_mlir.py:\d+ has no form"),
        (lambda x: x.add_(1), "add_"),
        (lambda x: x.half() * 2, "float16"),
        (lambda x: x.to_sparse(layout=sg.sparse_semi_structured), "2:4"),
        (lambda x: x.to_sparse(1), "must be matrices"),
    ],
)
def test_the_rest_is_refused_by_name(function, message):
    program = export(function, (sg.zeros(4, 8),))
    with pytest.raises(ExportError, match=message):
        program.to_mlir()


def test_a_name_stays_within_its_comment():
    module = export(lambda x: -x["a\rb\nc"], ({"a\rb\nc": sg.ones(2)},)).to_mlir()
    assert "// neg(x.a b c)" in module


def test_activations_in_place_are_lowered_unless_a_view_would_see_them():
    nn = sg.nn
    layers = nn.ReLU(True), nn.Linear(4, 4), nn.SiLU(True), nn.LeakyReLU(inplace=True)
    x = sg.randn(3, 4)

    def with_view(x):
        view = (y := x * 2).t()
        y.relu_()
        return view

    for function in with_view, lambda x: x.relu_():
        with pytest.raises(ExportError, match="copy_"):
            export(function, (x.clone(),)).to_mlir()
    assert_mlir_agrees(nn.Sequential(nn.Linear(4, 4), *layers), x)
