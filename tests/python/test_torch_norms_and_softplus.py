"""softplus, outer and RMSNorm give PyTorch's values and gradients."""

import pytest
import torch

import sievegrad as sg

CALLS = {
    "softplus": lambda lib, x: lib.nn.functional.softplus(x * 30),
    "steep softplus": lambda lib, x: lib.nn.functional.softplus(x, beta=3, threshold=2),
    "outer": lambda lib, x: lib.outer(x[0], x[:, 1]),
    "RMSNorm": lambda lib, x: lib.nn.RMSNorm(8, dtype=x.dtype)(x),
    "RMSNorm near eps": lambda lib, x: lib.nn.RMSNorm((4, 8), dtype=x.dtype)(x * 1e-3),
}


@pytest.mark.parametrize("dtype", ["float64", "float32", "bfloat16"])
@pytest.mark.parametrize("name", CALLS)
def test_values_and_gradients(name, dtype):
    torch.manual_seed(0)
    theirs = torch.randn(4, 8).to(getattr(torch, dtype)).requires_grad_()
    ours = sg.from_torch(theirs.detach()).requires_grad_()
    got, wanted = CALLS[name](sg, ours), CALLS[name](torch, theirs)
    seed = torch.randn_like(wanted)
    got.backward(sg.from_torch(seed))
    wanted.backward(seed)
    tolerance = {"rtol": 0.02, "atol": 0.02} if dtype == "bfloat16" else {}
    torch.testing.assert_close(got.detach().to_torch(), wanted.detach(), **tolerance)
    torch.testing.assert_close(ours.grad.to_torch(), theirs.grad, **tolerance)


def test_rmsnorm_has_pytorchs_state():
    assert list(sg.nn.RMSNorm(3).state_dict()) == list(torch.nn.RMSNorm(3).state_dict())
