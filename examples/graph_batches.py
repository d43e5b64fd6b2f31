"""A graph network that learns its edges' weights, on minibatches of graphs.

The task is to tell how many edges are of kind 0, per node. Nodes carry no features, so the answer
can come only from the weights.
"""

import sievegrad as sg
from sievegrad import nn

KINDS, WIDTH = 3, 16


def minibatch(graphs: int) -> tuple[sg.Tensor, sg.Tensor, sg.Tensor, sg.Tensor]:
    """Random graphs as one: its [2, count] edges, their kinds, each node's graph, the targets."""
    sizes = sg.randint(6, 20, (graphs,))
    graph_of_node = sg.repeat_interleave(sizes)
    graph_of_edge = sg.repeat_interleave(sizes * sg.randint(1, 4, (graphs,)))
    within = (sg.rand(2, len(graph_of_edge)) * sizes[graph_of_edge]).long()
    edges = within + (sizes.cumsum(0) - sizes)[graph_of_edge]
    kinds = sg.randint(0, KINDS, (len(graph_of_edge),))
    targets = graph_of_edge[kinds == 0].bincount(minlength=graphs) / sizes
    return edges, kinds, graph_of_node, targets


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.edge_weights = nn.Parameter(sg.full((KINDS,), 0.5))
        self.layers = nn.ModuleList(nn.Linear(WIDTH, WIDTH) for _ in range(2))
        self.head = nn.Linear(WIDTH, 1)

    def forward(
        self, edges: sg.Tensor, kinds: sg.Tensor, graph_of_node: sg.Tensor, graphs: int
    ) -> sg.Tensor:
        nodes = len(graph_of_node)
        adjacency = sg.sparse_coo_tensor(edges, self.edge_weights[kinds], (nodes, nodes))
        x = sg.ones(nodes, WIDTH)
        for layer in self.layers:
            x = x + (adjacency @ layer(x)).relu()
        owners = graph_of_node[:, None].expand(nodes, WIDTH)
        means = sg.zeros(graphs, WIDTH).scatter_reduce(0, owners, x, "mean", include_self=False)
        prediction: sg.Tensor = self.head(means)
        return prediction.squeeze(1)


sg.manual_seed(0)
model = Network()
optimizer = sg.optim.Adam(model.parameters(), lr=0.01)
for step in range(401):
    *batch, targets = minibatch(32)
    loss = nn.functional.mse_loss(model(*batch, len(targets)), targets)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % 100 == 0:
        print(f"step {step}: loss {loss.item():.4f}")
print("the weight of each kind:", *(f"{weight:.2f}" for weight in model.edge_weights.tolist()))
