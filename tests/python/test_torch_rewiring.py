"""SET and RigL on PyTorch models, against the gradients of their dense twins."""

import copy
import gc
import io

import pytest
import torch
from torch.testing import assert_close

import sievegrad as sg
from sievegrad.torch import SET, RigL, SparseLinear, _recording, densify, sparsify

pytestmark = pytest.mark.filterwarnings("ignore:Sparse .* beta state", "ignore:.*torch.jit")

LAYOUTS = {
    "csr": {"sparsity": 0.7},
    "bsr": {"sparsity": 0.7, "layout": sg.sparse_bsr, "blocksize": (2, 2)},
    "2:4": {"sparsity": 0.5, "layout": sg.sparse_semi_structured},
}


def new_model(layout="csr"):
    torch.manual_seed(0)
    layers = torch.nn.Linear(12, 16), torch.nn.Tanh(), torch.nn.Linear(16, 12)
    model = torch.nn.Sequential(*layers).double()
    sparsify(model, **LAYOUTS[layout])
    return model


def spread(layer, values):
    return (
        layer._pattern().with_values(sg.from_torch(values.detach().clone())).to_dense().to_torch()
    )


def stored(layer):
    return spread(layer, torch.ones_like(layer.values)) == 1


def batch(seed):
    return torch.randn(9, 12, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))


def plainly(model, seed):
    model(batch(seed)).sin().sum().backward()


def used_twice(model, seed):
    model(model(batch(seed))).sin().sum().backward()


def accumulated(model, seed):
    plainly(model, seed)
    (0.3 * model(batch(seed + 50)).square().sum()).backward()


def with_discarded_passes(model, seed):
    (100 * model(batch(seed + 50)).sum()).backward()
    model.zero_grad(set_to_none=False)
    plainly(model, seed)
    torch.autograd.grad(100 * model(batch(seed + 60)).sum(), [*model.parameters()])


def with_gradient_penalty(model, seed):
    x = batch(seed).requires_grad_()
    (slope,) = torch.autograd.grad(model(x).sin().sum(), x, create_graph=True)
    (slope.square().sum() + sum(p.square().sum() for p in model.parameters())).backward()


def checkpointed(model, seed):
    x = batch(seed).requires_grad_()
    model(torch.utils.checkpoint.checkpoint(model, x, use_reentrant=True)).sin().sum().backward()


def compiled(model, seed):
    torch.compile(model, fullgraph=True, backend="aot_eager")(batch(seed)).sin().sum().backward()


def after_a_checkpoint(model, seed):
    torch.save(model, io.BytesIO())
    plainly(model, seed)


def offloaded(model, seed):
    with torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda x: x):
        plainly(model, seed)


def clipped_between_passes(model, seed):
    plainly(model, seed)
    for parameter in model.parameters():
        parameter.grad *= 0.01
    plainly(model, seed + 50)


PASSES = plainly, used_twice, accumulated, with_discarded_passes, with_gradient_penalty
PASSES += checkpointed, compiled, after_a_checkpoint, offloaded, clipped_between_passes


def assert_grew_at_the_largest(was, now, gradient, block=1):
    scores = torch.nn.functional.avg_pool2d(gradient.abs()[None], block)[0]
    was, now = was[::block, ::block], now[::block, ::block]
    assert was.sum() == now.sum() and (now & ~was).sum() == int(0.3 * was.sum())
    assert scores[now & ~was].min() >= scores[~now & ~was].max()


@pytest.mark.filterwarnings("error:backward hook")
@pytest.mark.parametrize("layout", ["csr", "bsr"])
@pytest.mark.parametrize("run", PASSES)
def test_rigl_grows_by_the_gradient_that_grad_stands_for(run, layout):
    model = new_model(layout)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    schedule = RigL(model, optimizer, interval=2)
    for step in range(1, 5):
        twin, before = copy.deepcopy(model), [stored(model[i]) for i in (0, 2)]
        densify(twin)
        for each in model, twin:
            each.zero_grad()
            run(each, step)
        optimizer.step()
        if step == 4:
            optimizer.zero_grad()
        assert schedule.step() == (step % 2 == 0)
        for i, was in zip((0, 2), before, strict=True):
            if step % 2 == 0:
                block = 2 if layout == "bsr" else 1
                assert_grew_at_the_largest(was, stored(model[i]), twin[i].weight.grad, block)
            assert_close(model[i](torch.eye(was.shape[1]).double()), dense_rows(model[i]))


def dense_rows(layer):
    return layer.weight.to_dense().T + layer.bias


OPTIMIZERS = {
    "exp_avg_sq": lambda p: torch.optim.AdamW(p, fused=True),
    "momentum_buffer": lambda p: torch.optim.SGD(p, lr=0.01, momentum=0.9),
}


@pytest.mark.parametrize("slot", OPTIMIZERS)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("rule", [SET, RigL])
def test_what_stays_keeps_its_value_and_state(rule, layout, slot):
    model = new_model(layout)
    optimizer, layer = OPTIMIZERS[slot](model.parameters()), model[0]
    schedule, tensors = rule(model, optimizer, interval=1), [*model.state_dict().values()]

    def snapshot():
        return torch.stack(
            [spread(layer, x) for x in (layer.values, optimizer.state[layer.values][slot])]
        )

    for step in range(3):
        optimizer.zero_grad()
        plainly(model, step)
        optimizer.step()
        was, before = stored(layer), snapshot()
        assert schedule.step() and layer.values.grad is None
        assert was.sum() == stored(layer).sum() and not was.equal(stored(layer))
        assert snapshot().equal(before * stored(layer))
    assert_close(tensors, [*model.state_dict().values()], rtol=0, atol=0)
    assert_close(copy.deepcopy(model)(batch(0)), model(batch(0)))


def train(model, optimizer, schedule, steps):
    changed = []
    for step in steps:
        optimizer.zero_grad()
        plainly(model, step)
        optimizer.step()
        changed.append(schedule.step())
    return changed


@pytest.mark.parametrize("rule", [SET, RigL])
def test_a_resumed_run_is_the_unbroken_one(rule):
    def parts():
        model = new_model()
        optimizer = torch.optim.Adam(model.parameters())
        return model, optimizer, rule(model, optimizer, interval=2, end_step=7)

    whole, resumed = parts(), parts()
    train(*whole, range(3))
    for part, saved in zip(resumed, whole, strict=True):
        part.load_state_dict(copy.deepcopy(saved.state_dict()))
    for run in whole, resumed:
        torch.manual_seed(1)
        assert train(*run, range(3, 8)) == [True, False, False, False, False]
    assert_close(whole[0].state_dict(), resumed[0].state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("rule", [SET, RigL])
@pytest.mark.parametrize("how", ["frozen", "not held", "rate of 0", "unused"])
def test_a_layer_that_does_not_train_is_left_alone(rule, how):
    model = new_model()
    groups = [{"params": model[0].parameters()}]
    if how != "not held":
        groups.append({"params": model[2].parameters(), "lr": 0 if how == "rate of 0" else 0.1})
    model[2].requires_grad_(how != "frozen")
    optimizer, before = torch.optim.SGD(groups, lr=0.1), [stored(model[i]) for i in (0, 2)]
    schedule = rule(model, optimizer, interval=1)
    assert train(model[:2] if how == "unused" else model, optimizer, schedule, [0]) == [True]
    assert not stored(model[0]).equal(before[0]) and stored(model[2]).equal(before[1])


def test_rigl_waits_where_a_scaled_loss_overflows():
    model = new_model().float()
    optimizer, scaler = torch.optim.SGD(model.parameters(), lr=0.1), torch.GradScaler("cpu", 1e9)
    schedule, changed = RigL(model, optimizer, interval=1), []
    for _ in range(2):
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.float16):
            loss = model(batch(0).float()).float().sin().sum()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update(1.0)
        changed.append(schedule.step())
    assert changed == [False, True]


def through_weight(model, _):
    (batch(0) @ model[0].weight.to_dense().T).sum().backward()


def scaled(model, _):
    torch.func.functional_call(model, {"0.values": model[0].values / 9}, batch(0)).sum().backward()


def assigned(model, _):
    (model[0].values.grad,) = torch.autograd.grad(model(batch(0)).sum(), model[0].values)


UNSEEN = {
    through_weight: "`values`",
    plainly: "zero_grad",
    scaled: "other values",
    assigned: "assig",
}


@pytest.mark.parametrize("run, text", UNSEEN.items())
def test_rigl_refuses_a_gradient_that_it_has_not_seen(run, text):
    model = new_model()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    if run is plainly:
        plainly(model, 5)
    schedule, before = RigL(model, optimizer, interval=1), copy.deepcopy(model.state_dict())
    run(model, 0)
    with pytest.raises(sg.AutogradError, match=text):
        schedule.step()
    assert_close(model.state_dict(), before)


def test_backward_through_an_older_pattern_is_an_error():
    model = new_model()
    loss = model(batch(0)).sum()
    assert SET(model, torch.optim.SGD(model.parameters()), interval=1).step()
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


def test_a_dropped_schedule_stops_recording():
    gc.collect()
    model = new_model()
    schedule = RigL(model, torch.optim.SGD(model.parameters()), interval=1)
    assert len(_recording._recordings) == 2
    del schedule
    assert not _recording._recordings and not model[0].values._backward_hooks


def test_what_cannot_be_rewired_is_refused():
    model = new_model()
    optimizer = torch.optim.SGD(model.parameters())
    tied = torch.nn.Sequential(model[0], SparseLinear(12, 16, sparsity=0.7).double())
    tied[1].values = tied[0].values
    for text, arguments, options in [
        ("no sparse parameter", (torch.nn.Linear(2, 2), optimizer), {}),
        ("holds none", (model, torch.optim.SGD([model[0].bias])), {}),
        ("interval", (model, optimizer), {"interval": 0}),
        ("LBFGS", (model, torch.optim.LBFGS(model.parameters())), {}),
        ("share values", (tied, optimizer), {}),
    ]:
        with pytest.raises(sg.Error, match=text):
            RigL(*arguments, **options)
    optimizer.state[model[2].values]["factor"] = torch.ones(3)
    before = stored(model[0])
    with pytest.raises(sg.Error, match="'factor'"):
        SET(model, optimizer, interval=1).step()
    assert stored(model[0]).equal(before)


@pytest.mark.parametrize("use_buffers", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_moving_average_follows_or_raises(layout, use_buffers):
    model, swa = new_model(layout), torch.optim.swa_utils
    follows, left_out = (
        swa.AveragedModel(
            model, multi_avg_fn=swa.get_ema_multi_avg_fn(0.5), use_buffers=use_buffers
        )
        for _ in range(2)
    )
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    schedule = RigL(model, optimizer, interval=2, averages=[follows])
    for average in follows, left_out:
        average.update_parameters(model)
    wanted = model[0].weight.to_dense()
    for step in range(4):
        train(model, optimizer, schedule, [step])
        follows.update_parameters(model)
        wanted = (wanted * stored(model[0]) + model[0].weight.to_dense()) / 2
    assert_close(follows.module[0].weight.to_dense(), wanted)
    with pytest.raises(sg.Error, match="averages="):
        left_out.update_parameters(model)


def test_rprop_moves_new_entries():
    model = new_model()
    optimizer = torch.optim.Rprop(model.parameters(), lr=0.01)
    schedule, was = SET(model, optimizer, interval=2), stored(model[0])
    train(model, optimizer, schedule, range(3))
    assert model[0].weight.to_dense()[stored(model[0]) & ~was].abs().median() == 0.01


def test_passes_that_add_nothing_are_not_kept():
    model = new_model()
    schedule = RigL(model, torch.optim.SGD(model.parameters()), interval=1)
    torch.autograd.grad(model(batch(0)).sum(), model[0].values)
    assert [(x.calls, x._pending) for x in schedule._recordings.values()] == [([], {})] * 2


def test_a_compiled_step_may_rewire():
    model = new_model()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    schedule = RigL(model, optimizer, interval=2)
    step = torch.compile(lambda: train(model, optimizer, schedule, [0]), backend="aot_eager")
    assert step() + step() == [False, True]
