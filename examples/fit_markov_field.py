"""Fits a Gaussian Markov random field to a noisy image with holes, by maximum likelihood.

The field x on a grid has the precision matrix Q = tau (kappa^2 I + L), where L is the grid's
Laplacian. Some of its cells are observed as y, with noise of the precision beta. Given those, x has
the precision P = Q + beta O, where the diagonal O marks them, and the mean m = P^-1 beta y. So

    2 log p(y) = logdet Q - logdet P + count log beta - beta y . (y - m) + a constant.

The selected inverse of P then gives the variance of every cell, without the whole inverse.
"""

import argparse

import sievegrad as sg

TRUTH = {"tau": 1.0, "kappa": 0.3, "beta": 4.0}


def grid_differences(side: int) -> sg.Tensor:
    """A row for each pair of neighbouring cells, which takes their difference."""
    cells = sg.arange(side * side).reshape(side, side)
    first = sg.cat([cells[:-1].flatten(), cells[:, :-1].flatten()])
    second = sg.cat([cells[1:].flatten(), cells[:, 1:].flatten()])
    pairs, ones = sg.arange(len(first)), sg.ones(len(first))
    places = sg.stack([sg.cat([pairs, pairs]), sg.cat([first, second])])
    shape = len(pairs), side * side
    return sg.sparse_coo_tensor(places, sg.cat([ones, -ones]), shape).to_sparse_csr()


class Grid:
    """All its matrices share one pattern, so the ordering and the analysis are paid for once."""

    def __init__(self, side: int) -> None:
        self.differences = grid_differences(side)
        self.laplacian = self.differences.t().to_sparse_csr() @ self.differences
        self.identity = sg.sparse.eye(side * side, layout=sg.sparse_csr).sparse_mask(self.laplacian)

    def precision(self, tau: sg.Tensor, kappa: sg.Tensor) -> sg.Tensor:
        return tau * (kappa**2 * self.identity + self.laplacian)

    def sample(self, tau: sg.Tensor, kappa: sg.Tensor) -> sg.Tensor:
        """Noise whose covariance is Q has the covariance Q^-1 after a solve with Q."""
        pairs, cells = self.differences.shape
        noise = tau.sqrt() * (kappa * sg.randn(cells) + self.differences.t() @ sg.randn(pairs))
        return sg.linalg.solve(self.precision(tau, kappa), noise, method="cholesky")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--side", type=int, default=150, help="of the grid")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if arguments.side < 10:
        parser.error("--side must be at least 10")
    sg.manual_seed(arguments.seed)
    sg.set_default_dtype(sg.float64)

    grid = Grid(arguments.side)
    truth = sg.tensor(list(TRUTH.values()))
    field = grid.sample(truth[0], truth[1])
    is_observed = sg.rand(len(field)) < 0.7
    observed = is_observed.double()
    y = observed * (field + sg.randn(len(field)) / truth[2].sqrt())

    logs = sg.zeros(3).requires_grad_()
    optimizer = sg.optim.LBFGS([logs], max_iter=50, line_search_fn="strong_wolfe")

    def models() -> tuple[sg.Tensor, sg.linalg.Solver, sg.Tensor]:
        tau, kappa, beta = logs.exp()
        prior = grid.precision(tau, kappa)
        posterior = prior + grid.identity * (beta * observed)
        return prior, sg.linalg.Solver(posterior, method="cholesky"), beta

    def closure() -> sg.Tensor:
        optimizer.zero_grad()
        prior, posterior, beta = models()
        misfit = beta * (y * (y - posterior.solve(beta * y))).sum()
        twice = sg.logdet(prior) - posterior.logdet() + observed.sum() * beta.log() - misfit
        loss = -twice / (2 * observed.sum())
        loss.backward()
        return loss

    optimizer.step(closure)
    for (name, true), fitted in zip(TRUTH.items(), logs.exp().tolist(), strict=True):
        print(f"{name} {fitted:.3f} (true {true:g})")

    with sg.no_grad():
        _, posterior, beta = models()
        deviations = posterior.selected_inverse().diagonal().to_dense().sqrt()
        is_covered = (posterior.solve(beta * y) - field).abs() < 1.96 * deviations
    share = is_covered[~is_observed].double().mean().item()
    print(f"coverage {share:.3f} of the hidden cells, by intervals of 95 %")


if __name__ == "__main__":
    main()
