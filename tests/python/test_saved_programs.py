import contextlib
import copy
import json
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import sievegrad as sg
from sievegrad.export import Dim, ExportError, export
from sievegrad.masked import as_masked_tensor
from sievegrad.nn import functional as F


@pytest.fixture
def path(tmp_path):
    return tmp_path / "program"


def reloaded(program, path, **options):
    sg.export.save(program, path)
    return sg.export.load(path, **options)


def assert_same(got, want):
    assert (got.layout, got.dtype, got.is_masked) == (want.layout, want.dtype, want.is_masked)
    np.testing.assert_array_equal(*(x.to_dense().numpy(force=True) for x in (got, want)))


class Scores(NamedTuple):
    values: sg.Tensor
    label: str


class Sample(sg.nn.Module):
    """The model of format_1.program."""

    def __init__(self):
        super().__init__()
        weight = sg.tensor([[1.0, 0.0], [2.0, -1.0]]).to_sparse_csr()
        self.mix = sg.nn.SparseLinear.from_weight(weight, sg.tensor([0.5, 0.0]))
        table = sg.tensor([[1.0, 2.0], [3.0, 4.0]])
        self.register_buffer("table", table)
        self.register_buffer("gain", table[:, 1])

    def forward(self, graph, power):
        y = (graph["a"] @ self.mix(graph["x"])).clamp(max=math.inf) * self.gain
        total = (y[1:] ** power).sum(0, keepdim=True) / (graph["x"].shape[0] + 1)
        return Scores(total.to(sg.float64), "total")


def sample_program():
    n = Dim("n", min=2)
    graph = {"a": sg.eye(2).to_sparse_csr(), "x": sg.ones(2, 2)}
    return export(Sample(), (graph, 2), {"graph": {"a": [n, n], "x": {0: n}}})


def sample_graph():
    a = sg.tensor([[0.0, 1.0, 0.0], [2.0, 0.0, 1.0], [0.0, 0.0, 1.0]]).to_sparse_csr()
    return {"a": a, "x": sg.tensor([[1.0, 0.0], [0.0, 1.0], [1.0, 1.0]])}


def test_format_1_opens():
    program = sg.export.load(Path(__file__).with_name("format_1.program"))
    result = program.module()(sample_graph(), power=2)
    assert (result.values.tolist(), result.label) == ([[22.5, 104.0]], "total")
    result.values.sum().backward()
    assert program.captured["mix.bias"].grad.tolist() == [30.0, 128.0]
    program.captured["table"].fill_(0)
    assert program.module()(sample_graph(), 2).values.tolist() == [[0, 0]]
    with pytest.raises(ExportError, match="requires n >= 2"):
        program.module()({"a": sg.eye(1).to_sparse_csr(), "x": sg.ones(1, 2)}, 2)


@pytest.mark.parametrize("layout", ["coo", "csr", "csc", "bsr", "bsc", "semi_structured"])
def test_every_layout_is_kept_with_and_without_a_mask(layout, path):
    def random():
        blocksize = (2, 4) if layout in ("bsr", "bsc") else None
        kind = getattr(sg, f"sparse_{layout}")
        return sg.sparse.random((8, 8), 0.5, layout=kind, blocksize=blocksize)

    def function(a, x):
        return a.t() @ x, weight @ x, holed * 2

    weight, data = random().t().requires_grad_(), random()
    holed = as_masked_tensor(data, data.with_values(sg.rand(data.nnz) < 0.5))
    program = export(function, (random(), sg.ones(8, 2)), {"x": {1: "n"}})
    loaded = reloaded(program, path)
    assert (str(loaded), loaded.to_dot()) == (str(program), program.to_dot())
    assert loaded.graph_signature == program.graph_signature
    assert [x.requires_grad for x in loaded.captured.values()] == [True, False]
    arguments = random(), sg.randn(8, 5)
    for got, want in zip(loaded.module()(*arguments), function(*arguments), strict=True):
        assert_same(got, want)


def test_nesting_keywords_and_constants_are_kept(path):
    def function(pair, options):
        return {"y": [pair.values * 2], (1, None): (options, ())}

    options = [math.nan, -math.inf, -0.0, 2**70, True, "é", sg.int8, sg.strided, sg.device("cpu")]
    program = export(function, (Scores(sg.ones(2), "a"), options))
    run = reloaded(reloaded(program, path), path).module()
    pair = Scores(sg.tensor([1.0, 2.0]), "a")
    assert repr(run(options=options, pair=pair)) == repr(function(pair, options))
    with pytest.raises(ExportError, match="was exported as"):
        run(pair._replace(label="b"), options)


def test_numbers_keep_their_kinds_and_values(path):
    def function(x, i):
        special = sg.where(x > 0, math.nan, -math.inf), x * -0.0, x * 0.1, x + sg.tensor(math.inf)
        return *special, i + 2**62, i + 1.0, sg.full((1,), True), F.gelu(x, approximate="tanh")

    arguments = sg.tensor([1.0, -1.0], dtype=sg.float64), sg.arange(2)
    program = export(function, arguments)
    loaded = reloaded(program, path)
    assert str(loaded) == str(program)
    for got, want in zip(loaded.module()(*arguments), function(*arguments), strict=True):
        assert_same(got, want)


@pytest.mark.parametrize("layout", [sg.strided, sg.sparse_csr])
def test_a_tied_transpose_trains_with_its_weight(layout, path):
    weight = sg.tensor([[1.0, 0.0, 2.0], [0.0, 3.0, 4.0]])
    weight = (weight if layout == sg.strided else weight.to_sparse_csr()).requires_grad_()
    tied, frozen = weight.t(), weight.detach()

    def function(x):
        return (tied @ (weight @ x)).sum() + frozen.sum()

    x = sg.tensor([1.0, 2.0, 3.0])
    with sg.no_grad():
        loaded = reloaded(export(function, (x,)), path)
    own = next(w for w in loaded.captured.values() if w.is_leaf and w.requires_grad)
    for run, w in (function, weight), (loaded.module(), own):
        optimizer = sg.optim.SGD([w], lr=0.125)
        for _ in range(2):
            optimizer.zero_grad()
            run(x).backward()
            optimizer.step()
    assert_same(own, weight)
    assert_same(loaded.module()(x), function(x))


def test_overlapping_slices_still_see_each_others_writes(path):
    memory = np.arange(10.0)
    left, right = sg.from_numpy(memory[2:6]), sg.from_numpy(memory[4:10:2])
    run = reloaded(export(lambda x: (left.add_(x), right * 1)[1], (sg.zeros(1),)), path).module()
    assert run(sg.ones(1)).tolist() == [5, 6, 8]
    assert memory[4] == 4


def test_a_long_formula_is_saved_up_to_a_limit(path):
    def repeated(count):
        return export(lambda x: sg.cat([x] * count), (sg.ones(2),), [["n"]])

    assert reloaded(repeated(200), path).module()(sg.ones(3)).shape == (600,)
    with pytest.raises(sg.Error, match="over 4000 characters"):
        sg.export.save(repeated(1000), path)
    assert sg.export.load(path).module()(sg.ones(1)).shape == (200,)


def test_what_cannot_be_saved_is_named(path):
    layer = sg.nn.Linear(2, 2)
    with pytest.raises(sg.Error, match="not a Linear"):
        sg.export.save(layer, path)
    with pytest.raises(sg.Error, match="has the key b'k'"):
        sg.export.save(export(lambda x: {b"k": x}, (sg.ones(1),)), path)
    memory = np.zeros(4, np.float32)
    real, bits = sg.from_numpy(memory), sg.from_numpy(memory.view(np.int32))
    with pytest.raises(sg.Error, match="share memory as different dtypes"):
        sg.export.save(export(lambda: real + bits, ()), path)
    assert not path.exists()


def test_places_lose_their_folders(path):
    program = export(lambda a: a * 2 if a.nnz > 1 else a, (sg.eye(2).to_sparse_csr(),))
    with pytest.raises(ExportError, match=r"s0 > 1 at test_saved_programs.py:\d+"):
        reloaded(program, path).module()(sg.zeros(2, 2).to_sparse_csr())
    assert str(Path(__file__).parent).encode() not in path.read_bytes()


def test_memory_that_a_program_leaves_unset_is_zero(path):
    run = reloaded(export(lambda x: [sg.empty(64), sg.empty_like(x)], (sg.ones(64),)), path)
    sg.full((64,), 7.0)
    assert [x.tolist() for x in run.module()(sg.ones(64))] == [[0] * 64] * 2


def changed(saved, where, value):
    """A copy of what a program's file holds, with `value` at the keys `where`."""
    if not where:
        return value
    result = copy.copy(saved)
    result[where[0]] = changed(saved[where[0]] if where[1:] else None, where[1:], value)
    return result


@pytest.fixture
def saved(path):
    sg.export.save(sample_program(), path)
    return sg.load(path)


def step_of(saved, operation):
    return next(i for i, step in enumerate(saved["steps"]) if step["operation"] == operation)


def test_a_missing_argument_takes_its_default(saved, path):
    step = saved["steps"][step_of(saved, "clamp")]
    del step["arguments"]["min"]
    sg.save(saved, path)
    assert str(sg.export.load(path)) == str(sample_program())
    sg.export.save(export(lambda x: F.normalize(x.tril().sum(0, True)), (sg.ones(2, 2),)), path)
    listing, saved = str(sg.export.load(path)), sg.load(path)
    for step in saved["steps"][::2]:
        step["arguments"] = {"input": step["arguments"]["input"]}
    sg.save(saved, path)
    assert str(sg.export.load(path)) == listing


def test_squeeze_still_reads_the_single_dimension_of_older_files(path):
    x = sg.ones(1, 2, 1)
    sg.export.save(export(lambda x: x.squeeze(-1), (x,)), path)
    sg.save(changed(sg.load(path), ("steps", 0, "arguments", "dim"), -1), path)
    assert sg.export.load(path).module()(x).shape == (1, 2)


def test_a_program_of_another_device_loads_where_it_is_asked_to(saved, path):
    for value in saved["values"]:
        value["device"] = "cuda:99"
    sg.save(saved, path)
    with pytest.raises(sg.Error, match="map_location"):
        sg.export.load(path)
    assert str(sg.export.load(path, map_location="cpu")) == str(sample_program())


def test_a_program_without_a_call_structure_takes_flat_tensors(saved, path):
    sg.save(saved | {"call_structure": ""}, path)
    assert sg.export.load(path).module()(*sample_graph().values()).tolist() == [[22.5, 104.0]]


@pytest.mark.parametrize(
    "where, value, message",
    [
        (["sievegrad.program"], 2, "format 2.*Upgrade"),
        (["steps", 0, "operation"], "system", "step 0 .* no operation 'system'"),
        (["steps", 0, "arguments", "colour"], 1, "no argument 'colour'"),
        (["steps", 0, "arguments"], {}, "linear's input .* missing"),
        (["steps", 0, "arguments", "input"], None, "linear's input .* found None"),
        (["steps", 0, "arguments", "input"], {"value": 99}, "no value 99"),
        (["steps", 0, "arguments", "input"], {"value": 8}, "value 8 before"),
        (["steps", 0, "results"], [], "0 results, but linear has 1"),
        (["steps", 0, "results"], [0], "exists already"),
        (["steps", "sum", "arguments", "keepdim"], "yes", "expected a bool"),
        (["steps", "sum", "arguments", "dim"], [0.5], "expected an integer"),
        (["steps", "index", "arguments", "indices"], [0, 1, 2], "four numbers"),
        (["steps"], [], "before a step makes it"),
        (["outputs"], [-1], "no value -1"),
        (["conditions", 0, "relation"], "=>", "the relation is '=>'"),
        (["conditions", 0, "next_step"], 99, "beyond the end"),
        (["conditions", 0, "left"], "m", "no symbol 'm'"),
        (["conditions", 0, "left"], ["n", "+"], "lacks an operand"),
        (["conditions", 0, "left"], ["n", 1], "2 sizes"),
        (["conditions", 0, "left"], ["n", 0, "/"], "no 64-bit integer"),
        (["conditions", 0, "left"], ["n"] + ["n", "+"] * 10**4, "over 4000 characters"),
        (["values", 0, "dtype"], "float8", "no dtype 'float8'"),
        (["values", 0, "layout"], "sparse_bsr", "blocksize"),
        (["values", 0, "dense_dim"], 5, "5 dense dimensions"),
        (["values", 0, "index_dtype"], "int8", "int32 or int64"),
        (["values", 0, "role"], "result", "arguments must come before"),
        (["values", 1, "name"], "graph.a", "is taken"),
        (["values", 1, "shape"], [1] * 13, "12 dimensions"),
        (["values", 1, "shape"], [-2], "negative"),
        (["captured", "mix.bias"], sg.ones(3), r"is f32\[3\], but was exported as f32\[2\]"),
        (["captured", "mix.bias"], "nothing", "no tensor 'nothing'"),
        (["captured", "gain", "offset"], 2, "within its memory"),
        (["captured", "gain", "strides"], [2**62], "within its memory"),
        (["captured", "gain", "view_of"], "mix.bias", "cannot hold this view"),
        (["call_structure"], "[" * 10**5, "call structure"),
        (["call_structure"], json.dumps({"arguments": {}, "result": 1}), "count of tensors"),
    ],
    ids=lambda x: str(x)[:30],
)
def test_a_wrong_program_is_refused(where, value, message, saved, path):
    if where[0] == "steps" and where[1:] and isinstance(where[1], str):
        where = ["steps", step_of(saved, where[1]), *where[2:]]
    sg.save(changed(saved, where, value), path)
    with pytest.raises(OSError, match=message):
        sg.export.load(path)


def places_in(node, where=()):
    yield where
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield from places_in(node[key], (*where, key))


def test_no_change_to_a_program_does_worse_than_raise(path):
    def function(a, x):
        y = (a @ x * weight).permute(1, 0)
        return y.amax(0, keepdim=True), a.t()

    weight, arguments = sg.ones(2), (sg.eye(2).to_sparse_csr(), sg.ones(2, 2))
    sg.export.save(export(function, arguments, {"a": {0: Dim("n", max=5)}}), path)
    saved, loads = sg.load(path), 0
    for where in places_in(saved):
        for value in None, -1, 0, 2**63 - 1, "n", [], [None], [0] * 13:
            sg.save(changed(saved, where, value), path)
            try:
                program = sg.export.load(path)
            except sg.Error:
                continue
            loads += 1
            assert str(program) and program.to_dot() and program.graph_signature
            with contextlib.suppress(sg.Error):
                program.to_mlir()
            with contextlib.suppress(sg.Error):
                program.module()(*arguments)
    assert loads > 50


def test_a_tie_that_a_file_cannot_hold_is_refused(path):
    weight = sg.eye(2).to_sparse().requires_grad_()
    tied = weight.t()
    with pytest.raises(sg.Error, match="Compute it inside"):
        sg.export.save(export(lambda x: weight @ x + tied @ x, (sg.ones(2, 1),)), path)


def test_loaded_parameters_can_join_a_module_and_be_rewired(path):
    sg.manual_seed(0)
    x = sg.randn(4, 8)
    loaded = reloaded(export(sg.nn.SparseLinear(8, 8, sparsity=0.5), (x,)), path)
    holder = sg.nn.ParameterList(loaded.captured.values())
    optimizer = sg.optim.SGD(holder.parameters(), lr=0.1)
    rigl = sg.sparsity.RigL(holder, optimizer, interval=1)
    loaded.module()(x).square().sum().backward()
    assert all(p.grad is not None for p in holder.parameters())
    optimizer.step()
    assert rigl.step()
    assert sg.equal(loaded.module()(x), sg.nn.functional.linear(x, *holder.parameters()))
