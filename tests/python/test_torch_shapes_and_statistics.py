"""Shapes, products, scans and statistics agree with PyTorch's in values, dtypes and gradients."""

import math

import numpy as np
import pytest
import torch

import sievegrad as sg

NAN, INF = math.nan, math.inf

# `k` is the library, and `t` its `tensor`. `x`, `y` and `z` are leaves of [3, 5], [3, 5] and
# [2, 3, 4]. `odd` has NaN and infinities, `n` integers with ties, and `e` is empty.
SHAPES = """
k.meshgrid(x[0], y[:, 0], x[0, 0], indexing="ij"), k.meshgrid([n[0], n[1, :2]], indexing="xy")
k.meshgrid(x[0], indexing="xy"), k.meshgrid(e[:, 0], x[0], indexing="ij")
z.unflatten(-1, (2, -1)), k.unflatten(z, 0, [1, 2, 1]), e.unflatten(0, (0, 2))
z[None, :, :1].squeeze((0, -2, 1)), z[None].squeeze(())
k.squeeze(z[:1], [0]), x[0, 0].squeeze((0,))
z.movedim((0, 1), (-1, 0)), k.moveaxis(z, 2, 0)
x[0, 0].movedim(0, -1), k.swapaxes(z, axis0=0, axis1=2)
z.tile(2), z.tile(2, 1), k.tile(x, (2, 1, 0)), x[0, 0].tile(()), x.tile((1, 2))
k.hstack([x[0], y[0, 0]]), k.hstack((z, z)), k.vstack([x[0], y, n]), k.concat([x, y], dim=1)
k.cat([t([]), x, t([])], 1), k.cat([t([]), n]), k.cat([t([]), t([])])
k.atleast_1d(x[0, 0], y), k.atleast_2d([x[0, 0], x[0]]), k.atleast_3d(x[0, 0], x[0], x, z)
k.tensor_split(x, 7, 1), x.tensor_split([4, 1, -1, 9], -1)
x.tensor_split(t([1, 2])), e.tensor_split(t(2))
k.broadcast_tensors(x[:, :1], n, y[0, 0]), x[0].broadcast_to((2, -1)), k.broadcast_tensors()
k.tensor_split(x, sections=2), x.tensor_split(indices=[1]), x[0].index_copy(0, t(1), y[0, 0])
k.broadcast_shapes((), 3, (0, 1), [1, 1, 1]), k.broadcast_shapes()
x[0].expand_as(y), z.reshape_as(z.mT), x.view_as(y.t()), x.split_with_sizes([0, 5], 1)
[z.unfold(d, size, step) for d in (1, -1) for size in (0, 1, 2, 3) for step in (1, 2, 9)]
z.flatten().unfold(0, 20, 3), z.flatten().unfold(0, 7, 3)
x[0, 0].unfold(0, 1, 1), n.unfold(1, 2, 1)
z.mT.unfold(1, 2, 1).unfold(2, 2, 1).square(), x.half().unfold(1, 3, 1)
k.take_along_dim(z, n[None, :, :2], 2), k.take_along_dim(x[:1], n, 1), x.take_along_dim(n)
k.take_along_dim(z, n[None, :2, :1] % 3, 1), k.take_along_dim(z[:, :1], n[:, :4][None] % 2, 0)
x.t().take(n - 3), x.take(t(4)), x.take(n[:0]), x[0, 0].take(t([0, 0]))
x.masked_select(n[0] > 1), k.masked_select(x[0], n > 1), x[0, 0].masked_select(t(True))
x.masked_scatter(n[0] > 1, z.mT), x[0].masked_scatter(n > 2, y), x.masked_scatter(n > 9, e)
(x * 1).masked_scatter_(n > 1, y), n.masked_scatter(n > 1, n.flip(0))
x.index_fill(1, t([-1, 0, 0]), 2), x.index_fill(0, t(1), y[0, 0]), n.index_fill(0, n[0, :0], 1)
(x * 1).index_fill_(1, t([1, 3]), -INF), (n > 1).index_fill_(0, t([1]), True)
x.index_copy(1, t([4, 0]), y[:, :2]), (z * 1).index_copy_(-2, t([2]), z[:, :1] * 3)
[k.diag(v, d) for v in (x, x[0], n[0], e[:, 0], n[0] > 1) for d in (-2, 0, 1)], x.diag(9)
k.diag_embed(z, 1, 0, 2), k.diag_embed(x, -1, 2, 0), odd.diag_embed(), x.trace(), n.int().trace()
[k.tril_indices(r, c, d) for r in (0, 2, 5) for c in (0, 3) for d in (-9, -2, 0, 1, 9)]
[k.triu_indices(r, c, d) for r in (0, 2, 5) for c in (0, 3) for d in (-9, -2, 0, 1, 9)]
k.triu_indices(3, 3, dtype=k.int32)
[F.pad(z, p, m) for m in ("reflect", "replicate", "circular") for p in ((2, -1), (1, 0, -1, 1))]
"""

PRODUCTS = """
x[0].dot(y[1]), n[0].dot(n[1]), k.dot(e[:, 0], e[:, 1]), x.mv(y[0]), k.mv(n, n[0])
k.kron(x, z), k.kron(z, x[0]), k.kron(x[0, 0], y), k.kron(n, x[:2, :2].float()), k.kron(e, x)
k.linalg.cross(x, y, dim=0), k.linalg.cross(z, z[:1].flip(2), dim=1)
k.linalg.cross(n, n * n, dim=0)
k.cross(x, y, dim=0), x[:, :3].cross(y[:, :3], 1), k.linalg.cross(x.half(), y.half(), dim=0)
k.tensordot(x, y), k.tensordot(x, z, 0), k.tensordot(z.mT, x, 1), k.tensordot(z, x, ([-2], [0]))
k.tensordot(x, y[:1], ([0], [0])), k.tensordot(n, n, t([[1], [1]])), k.tensordot(e, e, ([0], [0]))
k.baddbmm(x[0, :3], z, z.mT, beta=-2, alpha=0.5)
(z[:, :, :3] * NAN).detach().baddbmm(z, z.mT, beta=0)
k.baddbmm(n[:, :3], n[None], n.t()[None], beta=2, alpha=3)
[k.cdist(x, y, p) for p in (0, 0.5, 1, 1.5, 2, 3, INF)]
k.cdist(z, x[:, :4]), k.cdist(z[:, None], z, 1)
[k.cdist(x, x, p) for p in (0.5, 1, 2, 3, INF)]
k.cdist(e, x[:, :2]), k.cdist(x[:, :0], y[:, :0], 1)
k.cdist(x, y, compute_mode="use_mm_for_euclid_dist"), k.cdist(x.tile(9, 1), y)
[k.cdist(odd, y.detach(), p) for p in (0, 1, 2, 3)], k.linalg.norm(x * (n > 0), -1, 1)
[k.linalg.norm(x, o) for o in (None, "fro", 1, -1, INF, -INF)]
k.linalg.norm(z), k.linalg.norm(x * 0)
[k.linalg.norm(z, o, 1, True) for o in (0, 1, 2, 2.5, -1, -2, INF, -INF)], k.linalg.norm(x[0], 3)
[k.linalg.norm(z, o, (2, 0), keep) for o in ("fro", 1, -INF) for keep in (False, True)]
k.linalg.norm(x.float(), dtype=k.float64)
k.linalg.norm(x.half(), 1), k.linalg.norm(e), x.norm("fro")
F.cosine_similarity(x[:, None], y, -1)
F.cosine_similarity(x, y[0]), k.cosine_similarity(x, y[:, :1])
F.cosine_similarity(x * 0, y), F.cosine_similarity(x[0], y[0].float(), 0), F.cosine_similarity(x, n)
[F.pairwise_distance(x, y, p, 0.1, True) for p in (1, 2, 3, INF, -1)], F.pairwise_distance(x[0], y)
F.pairwise_distance(x, x), k.pairwise_distance(x, x, eps=0), F.pairwise_distance(n, n.flip(0))
"""

SCANS = """
[z.diff(m, d) for m in (0, 1, 2, 7) for d in (0, -1)], (n > 1).diff(), odd.diff(), e.diff(dim=0)
k.diff(x, prepend=y[:, :2], append=n), k.diff(n.to(k.uint8))
[z.cumprod(d) for d in (0, 1, 2)], (x * (n > 0)).cumprod(1)
z.flatten().cumprod(0), x[0, 0].cumprod(0)
odd.cumprod(1), n.int().cumprod(1), (n > 0).cumprod(0), n.cumprod(1, dtype=k.float64), e.cumprod(0)
x.half().cumprod(1), t([1e-30, 1.0, 1e30, 1e30, 1e-30]).cumprod(0), t([1.0, 0.0, INF]).cumprod(0)
[f(v, d) for f in (k.cummax, k.cummin) for v in (z, odd, n, n > 1, x * 0, e) for d in (0, -1)]
t([0.0] + [10.0] * 2000).cumprod(0), (x * 1).cumprod_(1)
x[0, 0].cummax(0), x.bfloat16().cummin(1), z.flatten().cummax(0)
(z * 500).logcumsumexp(1), z.flatten().logcumsumexp(0), odd.logcumsumexp(1), odd.logcumsumexp(0)
x.half().logcumsumexp(0), e.logcumsumexp(0)
x[0, 0].logcumsumexp(0), t([-INF, -INF, 0]).logcumsumexp(0)
k.trapezoid(z, dim=1), k.trapezoid(x, y)
k.trapezoid(z, x[:, 0], dim=1), k.trapezoid(x, y[:1], dim=1)
k.trapezoid(n), k.trapezoid(n, n[0]), k.trapezoid(x[:1], dx=3, dim=0)
k.trapezoid(z, x[:, :4], dim=1), k.trapezoid(x.float(), y[0]), k.trapezoid(x, dx=-1)
"""

STATISTICS = """
[z.quantile(q, 2, interpolation=i) for q in (0, 0.3, 0.5, 1) for i in WAYS]
[z.quantile(t([0.1, 0.5, 0.9]).double(), d, keep) for d in (None, 1) for keep in (False, True)]
[odd.quantile(0.4, d, interpolation=i) for d in (0, 1) for i in WAYS], x[0, 0].quantile(0.5)
[k.arange(11.0).quantile(k.arange(11.0) / 10, interpolation=i) for i in WAYS]
[k.arange(11.0).quantile(q / 10, interpolation=i) for q in range(11) for i in WAYS]
x.quantile(y[0].sigmoid(), 1), x.quantile(y[0, 0].sigmoid()), x.float().quantile(0.7, -2)
[z.kthvalue(m, d, True) for m in (1, 2) for d in (0, 1, 2)]
x[0, 0].kthvalue(1), x.half().kthvalue(5)
[v.kthvalue(m).values for v in (odd, n) for m in (1, 3, 5)], k.kthvalue(e, 1)
n.mode(), n.mode(0, True), (n > 1).mode(), x.mode(), n[0, 0].mode(), n.float().mode(), e.mode(1)
k.cov(x), k.cov(x[0]), k.cov(x[:1], correction=0)
k.cov(n), k.cov(x + 1e6), k.cov(odd), x.float().cov()
k.cov(x, fweights=n[0]), k.cov(x, aweights=y[0].abs()), k.cov(x, fweights=n[0], aweights=y[0].abs())
k.cov(x[:, :1].detach()), k.cov(x.detach(), correction=9)
k.cov(x, correction=2, aweights=y[0].abs() + 9)
k.corrcoef(x), k.corrcoef(x[0].detach()), n.corrcoef(), k.corrcoef(k.ones(2, 3))
k.var_mean(z, (0, 2), keepdim=True), k.std_mean(x, 1, False)
k.var_mean(x, correction=2), k.std_mean(x, False)
k.aminmax(n), z.detach().aminmax(dim=1, keepdim=True), k.aminmax(odd, dim=1).max
odd.nansum(), odd.nansum(0, True), odd.nanmean(1)
k.nanmean(odd * NAN, 0), n.nansum(1), e.nanmean(0)
k.where(n > 1, NAN, x).nanmean((0, 1))
k.where(n > 1, NAN, x).nansum(1, dtype=k.float32), x.half().nanmean()
k.histc(x.detach(), 7), k.histc(odd, 3, -1, 2)
k.histc(n.float(), 3), k.ones(4).histc(5), e.histc(2)
k.histc(k.arange(11.0) / 10, 10, 0, 1)
k.histc(k.arange(101.0).double() / 100, 20), k.histc(n.float(), 2, 1, 1)
[k.unique_consecutive(v, True, True) for v in (n, n > 1, odd.sort(1).values, n[0, 0], n[0, :0])]
[k.unique_consecutive(n[:, :2].repeat_interleave(2, d), True, True, d) for d in (0, 1)]
k.searchsorted(n[0], n, out_int32=True, sorter=n[0].argsort())
k.bucketize(n, t([1, 2]), out_int32=True)
n.argwhere(), k.argwhere(t(1)), n.unique_consecutive()
"""


def names_of(k):
    random = np.random.default_rng(5)
    shapes = {"x": (3, 5), "y": (3, 5), "z": (2, 3, 4)}
    leaves = {
        name: k.tensor(random.standard_normal(s)).requires_grad_() for name, s in shapes.items()
    }
    odd = [[1, NAN, -2, NAN, 0], [-INF, 3, INF, 0.5, INF], [-INF, -INF, 2, -1, 0]]
    return leaves | {
        "odd": k.tensor(odd, dtype=k.float64),
        "n": k.tensor([[2, 0, 3, 3, 2], [1, 1, 1, 0, 3], [3, 2, 0, 0, 2]]),
        "e": k.zeros(0, 2, dtype=k.float64),
        "WAYS": ("linear", "lower", "higher", "midpoint", "nearest"),
        **{"k": k, "t": k.tensor, "F": k.nn.functional, "NAN": NAN, "INF": INF},
    }


def flat(results):
    is_nested = isinstance(results, tuple | list)
    return [x for result in results for x in flat(result)] if is_nested else [results]


def outcome(k, line):
    """The results, each followed by its gradients."""
    names = names_of(k)
    for result in flat(eval(line, names)):
        result = k.as_tensor(result)
        yield result
        if result.requires_grad:
            seed = (k.arange(result.numel()) % 3 - 0.5).reshape(result.shape).to(result.dtype)
            leaves = [names[name] for name in "xyz"]
            grads = k.autograd.grad(result, leaves, seed, retain_graph=True, allow_unused=True)
            yield from (
                k.zeros_like(x) if g is None else g for x, g in zip(leaves, grads, strict=True)
            )


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "line", "\n".join(map(str.strip, (SHAPES, PRODUCTS, SCANS, STATISTICS))).splitlines()
)
def test_a_line_gives_what_it_does_in_pytorch(line):
    tolerance = 2e-2 if "half" in line or "bfloat16" in line else 1e-5 if "float" in line else 1e-8
    pairs = zip(list(outcome(sg, line)), list(outcome(torch, line)), strict=True)
    for number, (got, want) in enumerate(pairs):
        assert str(got.dtype).split(".")[-1] == str(want.dtype).split(".")[-1], number
        bound = max(tolerance, 1e-6 if want.dtype == torch.float32 else 0)
        got, want = (x.detach().double().numpy() for x in (got, want))
        np.testing.assert_allclose(got, want, bound, bound, err_msg=str(number), strict=True)
