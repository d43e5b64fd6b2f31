"""A rewiring rule of your own: grow where the gradient is largest, and start against its sign."""

import sievegrad as sg
from sievegrad import sparsity

sg.manual_seed(0)
teacher = sg.nn.SparseLinear(32, 16, sparsity=0.9, bias=False).requires_grad_(False)
student = sg.nn.SparseLinear(32, 16, sparsity=0.85, bias=False)
weight, optimizer = student.weight, sg.optim.Adam(student.parameters(), lr=0.03)

for step in range(1, 601):
    x = sg.randn(128, 32)
    y = student(x)
    loss = sg.nn.functional.mse_loss(y, teacher(x))
    is_due = step % 30 == 0 and step < 500
    recorder = sparsity.GradientRecorder(weight) if is_due else None
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if recorder:
        count = weight.nnz // 5
        rows, columns = grow = sparsity.top_unstored_gradients(recorder, count)
        slopes = ((y - teacher(x))[:, rows] * x[:, columns]).sum(0).detach()
        drop = sparsity.smallest_entries(weight, count)
        sparsity.rewire(weight, drop, grow, -0.01 * slopes.sign())

found = (teacher.weight * sg.ones_like(weight)).nnz
print(f"loss {loss.item():.6f}; found {found} of the teacher's {teacher.weight.nnz} entries")
