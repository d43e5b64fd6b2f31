"""L-BFGS evaluates the loss where PyTorch's does, and goes on from its state."""

import numpy as np
import pytest
import torch

import sievegrad as sg


def leaves(lib, values=([[-1.0, 0.5], [0.3, 1.5]], [0.8, -0.4])):
    return [lib.tensor(each, dtype=lib.float64, requires_grad=True) for each in values]


def losses_seen(lib, optimizer, steps):
    group, seen = optimizer.param_groups[0], []

    def closure():
        optimizer.zero_grad()
        x = lib.cat([param.flatten() for param in group["params"]])
        loss = (10 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2 + (5 * x[1:]).sin()).sum()
        (loss := -loss if group["maximize"] else loss).backward()
        seen.append(loss.item())
        return loss

    for _ in range(steps):
        seen.append(optimizer.step(closure).item())
    counts = optimizer.state[group["params"][0]]
    return [*seen, counts["n_iter"], counts["func_evals"]]


@pytest.mark.parametrize("search", [None, "strong_wolfe"])
@pytest.mark.parametrize(
    "options",
    [
        {"max_iter": 8},
        {"max_iter": 1},
        {"lr": 0.01, "max_iter": 6, "max_eval": 30},
        {"lr": 3, "max_iter": 4, "max_eval": 30},
        {"lr": 0.3, "max_iter": 7, "history_size": 2, "maximize": True},
        {"lr": 0.5, "tolerance_grad": 2},
        {"lr": 0.5, "tolerance_change": 0.05},
    ],
)
def test_steps_are_pytorchs(options, search):
    got, want = (
        losses_seen(lib, lib.optim.LBFGS(leaves(lib), line_search_fn=search, **options), 3)
        for lib in (sg, torch)
    )
    np.testing.assert_allclose(got, want, rtol=1e-6)


def test_pytorchs_state_is_taken():
    theirs = torch.optim.LBFGS(params := leaves(torch), max_iter=5, line_search_fn="strong_wolfe")
    losses_seen(torch, theirs, 1)
    ours = sg.optim.LBFGS(leaves(sg, [param.tolist() for param in params]))
    ours.load_state_dict(theirs.state_dict())
    np.testing.assert_allclose(losses_seen(sg, ours, 1), losses_seen(torch, theirs, 1), rtol=1e-9)
