import copy
import pickle

import pytest

import sievegrad as sg
from sievegrad import nn
from sievegrad.utils.data import DataLoader, TensorDataset


class Net(nn.Module):
    def __init__(self, sparsity=0.5):
        super().__init__()
        self.body = nn.Sequential(
            nn.SparseLinear(4, 4, sparsity=sparsity), nn.LayerNorm(4), nn.Dropout()
        )
        self.tied = nn.SparseLinear.from_weight(self.body[0].weight)
        self.scales = nn.ParameterDict({"out": sg.ones(4)})
        self.register_buffer("calls", sg.tensor(0))
        self.register_buffer("scratch", sg.zeros(1), persistent=False)

    def forward(self, x):
        self.calls += 1
        return self.tied(self.body(x)) * self.scales["out"]


def test_tensors_are_found_by_name_and_tied_ones_once():
    net = Net()
    body = ["body.0.weight", "body.0.bias", "body.1.weight", "body.1.bias"]
    assert list(dict(net.named_parameters())) == [*body, "scales.out"]
    assert list(net.state_dict()) == ["calls", *body, "tied.weight", "scales.out"]
    assert "(0): SparseLinear(in_features=4, out_features=4, nnz=8, bias=True)" in repr(net)
    with pytest.raises(TypeError, match="must be Parameter"):
        net.tied.weight = sg.ones(4, 4)
    del net.scales
    assert len(list(net.parameters())) == 4


def test_modes_and_conversions_reach_everything(device):
    net = Net().to(device, sg.float64).eval()
    x = sg.randn(3, 4, dtype=sg.float64, device=device)
    assert net(x).equal(net(x)) and net.calls == 2 and net.calls.dtype == sg.int64
    assert not net.train()(x).equal(net(x))
    net(x).sum().backward()
    assert net.tied.weight.grad.dtype == sg.float64
    net.zero_grad(set_to_none=False)
    assert net.tied.weight.grad.norm() == 0


def test_state_dict_carries_patterns_and_loads_whole_or_not_at_all():
    source, net, x = Net(0.25).eval(), Net().eval(), sg.randn(2, 4)
    before = net(x)
    with pytest.raises(RuntimeError, match=r"'scales\.out' is strided \[3\]"):
        net.load_state_dict(source.state_dict() | {"scales.out": sg.ones(3)})
    with pytest.raises(RuntimeError, match="missing_keys"):
        net.load_state_dict({})
    assert net(x).equal(before)
    net.load_state_dict(source.state_dict())
    assert net(x).equal(source(x)) and net.tied.weight is net.body[0].weight


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_of_a_model_keep_ties_and_share_nothing(clone):
    net, x = Net().eval(), sg.randn(2, 4)
    twin = clone(net)
    assert twin(x).equal(net(x)) and twin.tied.weight is twin.body[0].weight
    assert isinstance(twin.tied.weight, nn.Parameter) and twin.tied.weight.requires_grad
    nn.init.zeros_(twin.tied.weight)
    assert net.tied.weight.norm() > 0


def test_lists_behave_as_lists():
    layers = nn.ModuleList([nn.Tanh(), nn.ReLU()])
    layers.insert(0, nn.GELU())
    layers += [nn.Sigmoid()]
    del layers[2]
    layers[-1] = nn.Flatten()
    assert [type(layer) for layer in layers[1:]] == [nn.Tanh, nn.Flatten]
    assert list(dict(layers.named_children())) == ["0", "1", "2"]
    named = nn.Sequential({"first": nn.Identity(), "last": nn.Softmax(0)})
    assert named[1:](sg.zeros(2)).tolist() == [0.5, 0.5] and named.last is named[1]


def test_forgetting_the_base_constructor_is_explained():
    class Forgetful(nn.Module):
        def __init__(self):
            self.layer = nn.ReLU()

    with pytest.raises(AttributeError, match=r"super\(\).__init__"):
        Forgetful()


def test_losses_take_a_reduction():
    assert nn.MSELoss(reduction="sum")(sg.ones(3), sg.zeros(3)) == 3
    assert nn.CrossEntropyLoss(reduction="none")(sg.zeros(3, 2), sg.zeros(3).long()).shape == (3,)
    with pytest.raises(ValueError, match="'avg'"):
        nn.BCELoss(reduction="avg")(sg.ones(1), sg.ones(1))


@pytest.mark.parametrize("as_list", [False, True])
def test_loader_keeps_rows_together(as_list):
    dataset = TensorDataset(sg.arange(7), sg.arange(7) * 2)
    dataset = [dataset[i] for i in range(7)] if as_list else dataset
    loader = DataLoader(dataset, 3, shuffle=True)
    batches = list(loader)
    assert len(batches) == len(loader) == 3 and all(y.equal(x * 2) for x, y in batches)
    order = sg.cat([x for x, _ in batches]).tolist()
    assert order != sorted(order) == list(range(7))
    assert len(list(DataLoader(dataset, 3, drop_last=True))) == 2
