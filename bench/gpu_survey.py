"""Times about 100 workloads on a GPU beside PyTorch, through both public Python APIs.

Times are in milliseconds. It exits with status 1 if one of our steps fails or misses its goal.
"""

import argparse
import sys
import warnings
from collections.abc import Callable
from functools import partial
from itertools import pairwise, product
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from numpy.typing import NDArray

import sievegrad as sg
from gpu_race import Race, Step

RACE = Race()
RNG = np.random.default_rng(0)
row, size = RACE.row, RACE.size


def randn(lib: Any, *shape: int, dtype: str = "float32", grad: bool = False) -> Any:
    return lib.randn(*shape, device=RACE.device, dtype=getattr(lib, dtype)).requires_grad_(grad)


def host(lib: Any, array: NDArray[Any]) -> Any:
    return lib.from_numpy(array).to(RACE.device)


def backward(lib: Any, function: Callable[..., Any], *leaves: Any) -> Step:
    y = function(*leaves)
    seed = y.detach() if y.is_sparse else lib.randn_like(y.detach())
    return lambda: lib.autograd.grad(function(*leaves), leaves, seed)


def with_tf32(build: Callable[[], Step]) -> Step:
    step = build()

    def run() -> None:
        torch.backends.cuda.matmul.allow_tf32 = True
        step()
        torch.backends.cuda.matmul.allow_tf32 = False

    return run


def layer(lib: Any, weight: Any, batch: int, dtype: str) -> Step:
    x = randn(lib, batch, weight.shape[1], dtype=dtype, grad=True)
    return backward(lib, lib.nn.functional.linear, x, weight.requires_grad_())


def our_layer(
    shape: tuple[int, int], batch: int, dtype: str, sparsity: float, **layout: Any
) -> Step:
    weight = randn(sg, *shape, dtype=dtype)
    return layer(
        sg, sg.sparsity.prune(weight, sparsity, **layout) if sparsity else weight, batch, dtype
    )


def dense_layer(shape: tuple[int, int], batch: int, dtype: str) -> Step:
    return layer(torch, randn(torch, *shape, dtype=dtype), batch, dtype)


def unstructured() -> None:
    """y, dx and dW of one linear layer."""
    side = size(4096, 128)
    for shape, batch in [
        ((side, side), size(1024, 16)),
        ((size(3072, 64), size(768, 64)), size(8192, 16)),
        ((side, side), 32),
    ]:
        for dtype in ("float32", "bfloat16"):
            dense = partial(dense_layer, shape, batch, dtype)
            peers = {"dense": dense}
            if dtype == "float32":
                peers["tf32"] = partial(with_tf32, dense)
            for sparsity in (0, 0.5, 0.8, 0.9, 0.95, 0.99):
                case = shape, batch, dtype, sparsity
                row(
                    f"{shape} batch {batch} {dtype} {sparsity:.0%}",
                    partial(our_layer, *case),
                    sparsity == 0.9 and batch != 8192,
                    2 if (batch, dtype, sparsity) == (1024, "float32", 0.9) else 0,
                    **peers,
                )


def routes() -> None:
    """What the tuner finds against the rule that picks the route. Above 1x, the rule is wrong."""
    if not RACE.on_gpu:
        return
    for dtype, batch in product((sg.float32, sg.bfloat16), (32, 1024)):
        for sparsity in (0.5, 0.7, 0.8, 0.9, 0.95, 0.97, 0.99):
            weight = sg.sparse.random((4096, 4096), 1 - sparsity, dtype=dtype, device=RACE.device)
            found = [
                f"{k.kernel} expand={k.parameters['expand']} {1e3 * k.seconds:.3f} "
                f"({k.default_seconds / k.seconds:.2f}x)"
                for k in sg.tune(weight, batch=batch, seconds=0.1, store=False)
            ]
            print(f"{dtype} batch {batch} {sparsity:.0%}:", ", ".join(found), flush=True)


def structured() -> None:
    shape, batch = (size(4096, 256),) * 2, size(4096, 16)
    dense = partial(dense_layer, shape, batch, "bfloat16")

    def forward(lib: Any, weight: Any) -> Step:
        return partial(
            lib.nn.functional.linear, randn(lib, batch, shape[1], dtype="bfloat16"), weight
        )

    def pruned(sparsity: float, **layout: Any) -> Any:
        return sg.sparsity.prune(randn(sg, *shape, dtype="bfloat16"), sparsity, **layout)

    def torch_blocks(weight: Any) -> Step:
        return forward(torch, weight.to_dense().to_torch().to_sparse_bsr(tuple(weight.blocksize)))

    dense_forward = partial(forward, torch, randn(torch, *shape, dtype="bfloat16"))
    for side in (16, 32, 64, 128):
        blocks = {"layout": sg.sparse_bsr, "blocksize": (side, side)}
        for sparsity in (0.5, 0.9):
            row(
                f"BSR {side} {sparsity:.0%} step",
                partial(our_layer, shape, batch, "bfloat16", sparsity, **blocks),
                sparsity == 0.9 and side in (16, 64),
                2.5 if (side, sparsity) == (64, 0.9) else 0,
                dense=dense,
            )
        weight = pruned(0.9, **blocks)
        row(
            f"BSR {side} 90% forward",
            partial(forward, sg, weight),
            dense=dense_forward,
            triton=partial(torch_blocks, weight),
        )
    row(
        "2:4 step",
        partial(our_layer, shape, batch, "bfloat16", 0.5, layout=sg.sparse_semi_structured),
        True,
        dense=dense,
    )
    weight = pruned(0.5, layout=sg.sparse_semi_structured)
    row(
        "2:4 forward",
        partial(forward, sg, weight),
        dense=dense_forward,
        cusparselt=lambda: forward(
            torch, torch.sparse.to_sparse_semi_structured(weight.to_dense().to_torch())
        ),
    )


def plain() -> None:
    """The dense operations that surround sparse ones in any model, forward and backward."""
    n, d = size(16384, 32), size(2048, 32)
    labels, rows = RNG.integers(0, d, n), RNG.integers(0, n, n)
    cases: dict[str, Callable[[Any, Any], Callable[[Any], Any]]] = {
        "relu": lambda lib, f: f.relu,
        "gelu": lambda lib, f: f.gelu,
        "x * x": lambda lib, f: lambda x: x * x,
        "x + row": lambda lib, f: lambda x: x + x[0].detach(),
        "sum(0)": lambda lib, f: lambda x: x.sum(0),
        "sum(1)": lambda lib, f: lambda x: x.sum(1),
        "t().contiguous()": lambda lib, f: lambda x: x.t().contiguous(),
        "softmax": lambda lib, f: lambda x: x.softmax(1),
        "layer_norm": lambda lib, f: lambda x: f.layer_norm(x, (d,)),
        "dropout": lambda lib, f: lambda x: f.dropout(x, 0.1),
        "cross_entropy": lambda lib, f: partial(f.cross_entropy, target=host(lib, labels)),
        "embedding": lambda lib, f: partial(f.embedding, host(lib, rows)),
        "topk 32": lambda lib, f: lambda x: x.topk(32)[0],
    }

    def build(lib: Any, name: str, dtype: str) -> Step:
        x = randn(lib, n, d, dtype=dtype, grad=True)
        return backward(lib, cases[name](lib, lib.nn.functional), x)

    for dtype, name in product(("float32", "bfloat16"), cases):
        row(
            f"{name} {dtype}",
            partial(build, sg, name, dtype),
            torch=partial(build, torch, name, dtype),
        )

    def chain(lib: Any) -> Step:
        def hundred(y: Any, b: Any) -> Any:
            for _ in range(100):
                y = y * b
            return y

        return backward(lib, hundred, randn(lib, 8, grad=True), randn(lib, 8, grad=True))

    row("100 small products", partial(chain, sg), torch=partial(chain, torch))


def training_step(
    lib: Any, model: Any, x: Any, loss: Callable[[Any], Any], sparsity: float, graph: bool = False
) -> Step:
    """PyTorch trains dense weights under masks, with its fused Adam."""
    masks = []
    optimizer: Any
    if lib is sg:
        optimizer = sg.optim.Adam(model.parameters())
    else:
        optimizer = torch.optim.Adam(model.parameters(), fused=True, capturable=graph)
        masks = [
            (p, (torch.rand_like(p) > sparsity).to(p.dtype))
            for p in model.parameters()
            if p.dim() > 1 and sparsity
        ]

    def step() -> None:
        optimizer.zero_grad()
        loss(model(x)).backward()
        if masks:
            torch._foreach_mul_([p.grad for p, _ in masks], [mask for _, mask in masks])
        optimizer.step()

    if not graph:
        return step
    cuda: Any = torch.cuda
    stream = cuda.Stream()
    stream.wait_stream(cuda.current_stream())
    with cuda.stream(stream):
        RACE.seconds(step, 2)
    captured = cuda.CUDAGraph()
    with cuda.graph(captured):
        step()
    # The step holds the memory that the graph uses.
    return lambda: (captured.replay(), step)


def models() -> None:
    """Whole steps with Adam."""

    def mlp(
        lib: Any, widths: list[int], batch: int, dtype: str, sparsity: float, graph: bool = False
    ) -> Step:
        linear = partial(sg.nn.SparseLinear, sparsity=sparsity) if lib is sg else torch.nn.Linear
        hidden = [part for pair in pairwise(widths) for part in (linear(*pair), lib.nn.ReLU())]
        model = (
            lib.nn.Sequential(*hidden, lib.nn.Linear(widths[-1], 10))
            .to(RACE.device)
            .to(getattr(lib, dtype))
        )
        loss = partial(
            lib.nn.functional.cross_entropy, target=host(lib, RNG.integers(0, 10, batch))
        )
        return training_step(
            lib, model, randn(lib, batch, widths[0], dtype=dtype), loss, sparsity, graph
        )

    wide = [size(8192, 64)] * 4
    for case in [
        ([784, 1024, 1024], 256, "float32", 0.9),
        *(
            (wide, size(1024, 8), dtype, sparsity)
            for dtype in ("float32", "bfloat16")
            for sparsity in (0.1, 0.5, 0.9, 0.99)
        ),
    ]:
        row(
            f"MLP {case}",
            partial(mlp, sg, *case),
            case[3] == 0.9,
            0.9,
            torch=partial(mlp, torch, *case),
            graphed=partial(mlp, torch, *case, True),
        )

    def transformer(lib: Any, dtype: str, sparsity: float) -> Step:
        width = size(768, 48)
        model = lib.nn.Sequential(
            *(
                lib.nn.TransformerEncoderLayer(width, 12, 4 * width, 0.0, batch_first=True)
                for _ in range(2)
            )
        )
        model = model.to(RACE.device).to(getattr(lib, dtype))
        if lib is sg and sparsity:
            sg.sparsity.sparsify(model, sparsity)
        return training_step(
            lib,
            model,
            randn(lib, size(16, 2), size(512, 8), width, dtype=dtype),
            lambda y: y.square().mean(),
            sparsity,
        )

    for setting in [("float32", 0.9), ("bfloat16", 0.9), ("bfloat16", 0.0)]:
        row(
            f"2 Transformer layers {setting}",
            partial(transformer, sg, *setting),
            True,
            0.9,
            torch=partial(transformer, torch, *setting),
        )

    def convolution(lib: Any, dtype: str, sparsity: float) -> Step:
        c = size(256, 8)
        weight = randn(lib, c, c, 3, 3, dtype=dtype)
        if lib is sg and sparsity:
            weight = sg.sparsity.prune(weight, sparsity, layout=sg.sparse_coo)
        x = randn(lib, size(128, 2), c, 14, 14, dtype=dtype, grad=True)
        return backward(
            lib, partial(lib.nn.functional.conv2d, padding=1), x, weight.requires_grad_()
        )

    for setting in [("float32", 0.9), ("bfloat16", 0.9), ("bfloat16", 0.0)]:
        row(
            f"conv2d {setting}",
            partial(convolution, sg, *setting),
            setting[1] > 0,
            cudnn=partial(convolution, torch, *setting),
        )


def graphs() -> None:
    """A power-law graph the size of ogbn-products' tenth."""
    n, entries = size(250_000, 500), size(12_000_000, 5000)
    weights = RNG.permutation(np.arange(1, n + 1) ** (-2 / 3))
    rows, columns = RNG.choice(n, (2, entries), p=weights / weights.sum())
    a = sp.csr_array(
        (RNG.standard_normal(entries, dtype=np.float32), (rows, columns)), shape=(n, n)
    )

    def matrix(lib: Any) -> Any:
        return lib.sparse_csr_tensor(
            *(host(lib, part) for part in (a.indptr, a.indices, a.data)), (n, n)
        )

    def fixed(lib: Any, width: int) -> Step:
        return backward(lib, partial(lib.sparse.mm, matrix(lib)), randn(lib, n, width, grad=True))

    def learned(width: int) -> Step:
        x = randn(sg, n, width, grad=True)
        return backward(sg, sg.sparse.mm, matrix(sg).requires_grad_(), x)

    def by_hand(width: int) -> Step:
        """cuSPARSE's three products, with the transpose built beforehand."""
        m, x, dy = matrix(torch), randn(torch, n, width), randn(torch, n, width)
        back = m.t().to_sparse_csr()
        return lambda: (m @ x, back @ dy, torch.sparse.sampled_addmm(m, dy, x.t(), beta=0))

    for width in (16, 128):
        row(
            f"SpMM and dx, width {width}",
            partial(fixed, sg, width),
            torch=partial(fixed, torch, width),
        )
        row(
            f"SpMM and both gradients, width {width}",
            partial(learned, width),
            True,
            cusparse=partial(by_hand, width),
        )

    def times_vector(lib: Any) -> Step:
        return partial(lib.matmul, matrix(lib), randn(lib, n))

    def assemble(lib: Any) -> Step:
        indices, values = host(lib, np.stack([rows, columns])), randn(lib, entries)
        return lambda: lib.sparse_coo_tensor(indices, values, (n, n)).coalesce().to_sparse_csr()

    def softmax(lib: Any) -> Step:
        m = matrix(sg) if lib is sg else matrix(torch).to_sparse_coo()
        return backward(lib, partial(lib.sparse.softmax, dim=1), m.requires_grad_())

    def scatter(lib: Any) -> Step:
        source, target = (host(lib, part[: entries // 6]) for part in (columns, rows))
        return backward(
            lib,
            lambda x: lib.zeros_like(x).index_add(0, target, x.index_select(0, source)),
            randn(lib, n, 64, grad=True),
        )

    for name, build in [
        ("SpMV", times_vector),
        ("COO to CSR", assemble),
        ("row softmax", softmax),
        ("gather and index_add", scatter),
    ]:
        row(name, partial(build, sg), torch=partial(build, torch))


def masks() -> None:
    n, d = size(16384, 32), size(2048, 32)
    present = RNG.random((n, d)) < 0.5

    def softmax(lib: Any) -> Step:
        mask = host(lib, present if lib is sg else ~present)
        if lib is sg:
            return backward(
                sg,
                lambda x: sg.masked.as_masked_tensor(x, mask).softmax(1).get_data(),
                randn(sg, n, d, grad=True),
            )
        return backward(
            torch, lambda x: x.masked_fill(mask, -np.inf).softmax(1), randn(torch, n, d, grad=True)
        )

    row("masked softmax", partial(softmax, sg), True, masked_fill=partial(softmax, torch))
    length, window = size(8192, 128), size(256, 8)

    def attention(lib: Any, dtype: str, function: Callable[..., Any], tokens: int = length) -> Step:
        return backward(
            lib,
            function,
            *(randn(lib, 1, 16, tokens, 64, dtype=dtype, grad=True) for _ in range(3)),
        )

    def flex(dtype: str) -> Step:
        from torch.nn.attention.flex_attention import create_block_mask, flex_attention

        mask = create_block_mask(
            lambda b, h, i, j: (i - j).abs() <= window, None, None, length, length, RACE.device
        )
        return attention(torch, dtype, partial(torch.compile(flex_attention), block_mask=mask))

    ours, theirs = (lib.nn.functional.scaled_dot_product_attention for lib in (sg, torch))
    band = sg.nn.attention.sliding_window_mask(length, window).to(RACE.device)
    for dtype in ("float32", "bfloat16"):
        peers = {"flex": partial(flex, dtype)} if RACE.on_gpu and dtype == "bfloat16" else {}
        row(
            f"attention, {length} tokens, window {window}, {dtype}",
            partial(attention, sg, dtype, partial(ours, attn_mask=band)),
            True,
            0,
            full=partial(attention, torch, dtype, theirs),
            **peers,
        )
    for causal in (True, False):
        row(
            f"attention, 2048 tokens, causal {causal}, bfloat16",
            partial(attention, sg, "bfloat16", partial(ours, is_causal=causal), length // 4),
            torch=partial(
                attention, torch, "bfloat16", partial(theirs, is_causal=causal), length // 4
            ),
        )


def main() -> int:
    sections = {
        f.__name__: f for f in (models, unstructured, routes, structured, plain, masks, graphs)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(sections)}; by default all")
    parser.add_argument("--device", default="cuda", help="cpu tries the script at small sizes")
    parser.add_argument("--profile", action="store_true", help="list our costliest kernels")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(sections):
        parser.error(f"{unknown.pop()} is not one of {', '.join(sections)}")
    RACE.device, RACE.profiles = arguments.device, arguments.profile
    warnings.simplefilter("ignore")
    print(torch.cuda.get_device_name() if RACE.on_gpu else "CPU", "with PyTorch", torch.__version__)
    for name in arguments.sections or sections:
        sections[name]()
    print("\n".join(RACE.faults))
    return 1 if RACE.faults else 0


if __name__ == "__main__":
    sys.exit(main())
