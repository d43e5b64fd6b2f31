"""Topology optimisation: finds the stiffest MBB beam that a share of the material allows.

The beam rests on its two ends, and is loaded at the middle of its top. The model is its right half,
a grid of square elements whose stiffness is the cube of their density (SIMP). Backward goes through
the solve, the assembly and the filter, so no sensitivity is derived by hand.
"""

import argparse
import itertools
import math
from pathlib import Path

import sievegrad as sg

CORNERS = [[0, 0], [1, 0], [1, 1], [0, 1]]  # Of an element, as (x, y).


def element_stiffness(poisson: float = 0.3) -> sg.Tensor:
    """The 8 x 8 matrix of a bilinear unit square in plane stress, by Gauss's rule."""
    material = sg.tensor([[1, poisson, 0], [poisson, 1, 0], [0, 0, (1 - poisson) / 2]])
    signs = 2.0 * sg.tensor(CORNERS) - 1
    stiffness = sg.zeros(8, 8)
    for point in signs / math.sqrt(3):
        slopes = signs * (1 + signs * point).flip(1) / 2  # Of each corner's shape function.
        strains = sg.zeros(3, 4, 2)
        strains[0, :, 0], strains[1, :, 1], strains[2] = slopes[:, 0], slopes[:, 1], slopes.flip(1)
        stiffness += strains.flatten(1).T @ material @ strains.flatten(1) / 4
    return (stiffness + stiffness.T) / (2 * (1 - poisson**2))


class Beam:
    """Elements and nodes are numbered column by column, from the bottom."""

    def __init__(self, width: int, height: int) -> None:
        self.width, self.height = width, height
        grid = sg.meshgrid(sg.arange(width), sg.arange(height), indexing="ij")
        self.cells = sg.stack(grid, -1).reshape(-1, 2)
        corners = self.cells[:, None] + sg.tensor(CORNERS)
        nodes = corners[..., 0] * (height + 1) + corners[..., 1]
        unknowns = (2 * nodes[..., None] + sg.arange(2)).flatten(1)

        is_free = sg.ones(2 * (width + 1) * (height + 1), dtype=sg.bool)
        is_free[: 2 * (height + 1) : 2] = False  # The line of symmetry cannot move sideways.
        is_free[2 * width * (height + 1) + 1] = False  # The support.
        self.load = -1.0 * (is_free.nonzero()[:, 0] == 2 * height + 1)

        # The pattern is found once, and every solve then reuses its analysis.
        pairs = sg.stack([unknowns.repeat_interleave(8, 1), unknowns.tile(8)])
        self.owners, entries = is_free[pairs].all(0).nonzero(as_tuple=True)
        numbers = is_free.cumsum(0) - 1
        size = len(self.load), len(self.load)
        self.assemble = sg.sparse.Assembler(numbers[pairs[:, self.owners, entries]], size)
        self.unit_entries = element_stiffness().flatten()[entries]

    def compliance(self, density: sg.Tensor) -> sg.Tensor:
        """The work of the load. Empty elements keep a trace of stiffness, so it is finite."""
        stiffness = self.assemble((1e-9 + density**3)[self.owners] * self.unit_entries)
        return self.load @ sg.linalg.solve(stiffness, self.load, method="cholesky")

    def blur(self, radius: float) -> sg.Tensor:
        """A sparse matrix of weighted means, which rules out checkerboards and thinner members."""
        pairs, weights = [], []
        for offset in itertools.product(range(-int(radius), int(radius) + 1), repeat=2):
            if (weight := radius - math.hypot(*offset)) <= 0:
                continue
            x, y = (self.cells + sg.tensor(offset)).T
            inside = ((x >= 0) & (x < self.width) & (y >= 0) & (y < self.height)).nonzero()[:, 0]
            pairs.append(sg.stack([inside, (x * self.height + y)[inside]]))
            weights.append(sg.full(inside.shape, weight))
        near = sg.sparse_coo_tensor(sg.cat(pairs, 1), sg.cat(weights)).to_sparse_csr()
        return near / near.sum(1, keepdim=True)


def updated(design: sg.Tensor, slopes: sg.Tensor, costs: sg.Tensor, volume: float) -> sg.Tensor:
    """The optimality criteria's step, at the price of material that uses up the volume."""
    low, high = 0.0, 1e9
    while True:
        price = (low + high) / 2
        wanted = design * (-slopes / costs / price).clamp(min=0).sqrt()
        allowed = wanted.clamp(design - 0.2, design + 0.2).clamp(0, 1)
        low, high = (price, high) if (allowed * costs).mean() > volume else (low, price)
        if high - low < 1e-3 * (high + low) or high < 1e-30:
            return allowed


def picture(density: sg.Tensor) -> str:
    """The whole beam as SVG, from the densities of its right half as [width, height]."""
    rows = sg.cat([density.flip(0), density]).T.flip(0)
    height, width = rows.shape
    squares = [
        f'<rect x="{x}" y="{y}" width="1" height="1" opacity="{value:.2f}"/>'
        for y, row in enumerate(rows.tolist())
        for x, value in enumerate(row)
        if value >= 0.005
    ]
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}"'
        ' shape-rendering="crispEdges">',
        f'<rect width="{width}" height="{height}" fill="white"/>', *squares, "</svg>\n",
    ])  # fmt: skip


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", nargs="?", type=Path, default=Path("mbb_beam.svg"))
    parser.add_argument("--width", type=int, default=60, help="elements along half the beam")
    parser.add_argument("--height", type=int, default=20)
    parser.add_argument("--volume", type=float, default=0.5, help="the share that is material")
    parser.add_argument("--radius", type=float, default=2.4, help="of the filter, in elements")
    parser.add_argument("--steps", type=int, default=300, help="at most")
    options = parser.parse_args()
    if min(options.width, options.height, options.radius, options.steps) <= 0:
        parser.error("the sizes, the radius and the steps must be above 0")
    if not 0 < options.volume <= 1:
        parser.error("the volume must be above 0 and at most 1")

    sg.set_default_dtype(sg.float64)
    beam = Beam(options.width, options.height)
    blur = beam.blur(options.radius)
    design = sg.full((len(beam.cells),), options.volume)
    for step in range(options.steps):
        density = blur @ design.requires_grad_()
        compliance = beam.compliance(density)
        (slopes,) = sg.autograd.grad(compliance, design)
        if step % 20 == 0:
            print(f"step {step}: compliance {compliance.item():.2f}")
        before, design = design, updated(design.detach(), slopes, blur.sum(0), options.volume)
        if (design - before).abs().max() <= 0.01:
            break
    options.picture.write_text(picture(density.detach().reshape(options.width, options.height)))
    print(f"in the end: compliance {compliance.item():.2f}, volume {density.mean().item():.3f}")


if __name__ == "__main__":
    main()
