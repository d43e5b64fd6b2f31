"""RigL on a PyTorch model: a sparse student finds the few inputs that a teacher reads."""

import torch

from sievegrad.torch import RigL, sparsify

STEPS, INPUTS, OUTPUTS = 1000, 200, 20

torch.manual_seed(0)
teacher = torch.randn(OUTPUTS, INPUTS) * (torch.rand(OUTPUTS, INPUTS) < 0.02)

for name in "a fixed pattern", "RigL":
    model = torch.nn.Sequential(torch.nn.Linear(INPUTS, OUTPUTS), torch.nn.Tanh())
    sparsify(model, 0.95)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    schedule = RigL(model, optimizer, interval=50, end_step=800) if name == "RigL" else None
    for _ in range(STEPS):
        x = torch.randn(128, INPUTS)
        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(model(x), torch.tanh(x @ teacher.T))
        torch.autograd.backward(loss)
        optimizer.step()
        if schedule is not None:
            schedule.step()
    print(f"loss with {name}: {loss.item():.5f}")
