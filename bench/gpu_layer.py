"""Compares a float32 layer step on a GPU with cuSPARSE, cuBLAS and PyTorch.

Exits with status 1 if a target is missed.
"""

import argparse
import itertools
import json
import statistics
import subprocess
import sys
import warnings
from collections.abc import Callable
from functools import partial

import torch

TARGET_SPARSITY = 0.9
TARGETS = {"cusparse": 1.5, "pytorch": 2.0}

Product = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


def milliseconds(step: Callable[[], object]) -> float:
    """The median of five samples of three steps, as in gpu_peers.cpp."""
    step()
    samples = []
    for _ in range(5):
        start = torch.Event("cuda", enable_timing=True)
        stop = torch.Event("cuda", enable_timing=True)
        start.record()
        for _ in range(3):
            step()
        stop.record()
        stop.synchronize()
        samples.append(start.elapsed_time(stop) / 3)
    return statistics.median(samples)


def layer_step(product: Product, weight: torch.Tensor, x: torch.Tensor, dy: torch.Tensor) -> None:
    torch.autograd.grad(product(weight, x), (x, weight), dy)


def time_pytorch(features: int, batch: int, sparsity: float) -> float:
    """CSR autograd at its best spelling, index width and layout of the activations."""
    dense = torch.randn(features, features, device="cuda")
    csr = (dense * (torch.rand_like(dense) >= sparsity)).to_sparse_csr()
    products: list[Product] = [torch.sparse.mm, torch.matmul]
    times = []
    for product, index_dtype, feature_major in itertools.product(
        products, [torch.int32, torch.int64], [True, False]
    ):
        offsets, columns = csr.crow_indices().to(index_dtype), csr.col_indices().to(index_dtype)
        weight = torch.sparse_csr_tensor(offsets, columns, csr.values(), csr.shape)
        x, dy = (torch.randn(batch, features, device="cuda").T for _ in range(2))
        if feature_major:
            x, dy = x.contiguous(), dy.contiguous()
        step = partial(layer_step, product, weight.requires_grad_(), x.requires_grad_(), dy)
        times.append(milliseconds(step))
    return min(times)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the built gpu_layer_bench")
    report = json.loads(subprocess.check_output([parser.parse_args().program]))
    warnings.filterwarnings("ignore", message="Sparse")
    features, batch = report["features"], report["batch"]

    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    print(f"Layer step, {features} x {features} at batch {batch}, in ms")
    print("sparsity  sievegrad        cuSPARSE         PyTorch")
    missed = []
    for row in report["sparse"]:
        row["pytorch"] = time_pytorch(features, batch, row["sparsity"])
        ratios = {peer: row[peer] / row["sievegrad"] for peer in TARGETS}
        peers = "".join(f"{row[peer]:9.3f} ({ratios[peer]:.1f}x)" for peer in TARGETS)
        print(f"{row['sparsity']:8.0%}  {row['sievegrad']:9.3f}{peers}  {row['cusparse_choices']}")
        if row["sparsity"] == TARGET_SPARSITY:
            missed = [peer for peer, target in TARGETS.items() if ratios[peer] < target]
    for row in report["dense"]:
        print(f"cuBLAS, {row['math']}: {row['cublas']:.3f}; break-even at {row['break_even']:.0%}")
    graph = report["graph"]
    print(f"Power-law graph: {graph['sievegrad']:.3f}; cuSPARSE {graph['cusparse']:.3f}", end="  ")
    print(graph["cusparse_choices"])
    print("In float16, beside the dense step")
    for row in report["structured"]:
        gain = row["dense"] / row["sievegrad"]
        print(f"{row['layout']:8}{row['sparsity']:4.0%}  {row['sievegrad']:9.3f} ({gain:.1f}x)")
    for peer in missed:
        print(f"Missed: {TARGETS[peer]}x {peer} at {TARGET_SPARSITY:.0%} sparsity.")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
