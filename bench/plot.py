"""The plot of speed-up against sparsity."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

COLOURS = ("#0b62a4", "#c8761a", "#6d6d6d", "#2e8b57")
MARKERS = "os^D"


def plot_speedups(
    panels: dict[str, dict[str, dict[int, float]]],
    file: Path,
    ticks: tuple[float, ...] = (0.1, 0.3, 1, 3, 10, 30),
) -> None:
    """`panels` maps a title, a contender and a sparsity in percent to a speed-up. Ours is first."""
    canvas = Figure(figsize=(9, 3.9), layout="constrained")
    all_axes = canvas.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, (title, curves) in zip(all_axes, panels.items(), strict=True):
        # Work follows the share that is stored, so that is what the axis spaces logarithmically.
        for (name, curve), colour, marker in zip(curves.items(), COLOURS, MARKERS, strict=False):
            stored = [100 - sparsity for sparsity in curve]
            axes.loglog(stored, list(curve.values()), marker=marker, color=colour, label=name)
        ours = next(iter(curves.values()))
        for sparsity, speedup in ours.items():
            axes.annotate(
                f"{speedup:.1f}" if speedup < 10 else f"{speedup:.0f}",
                (100 - sparsity, speedup),
                xytext=(-5, 7),
                textcoords="offset points",
                horizontalalignment="center",
                color=COLOURS[0],
                fontsize=9,
            )
        axes.axhline(1, color="black", linewidth=0.8, linestyle="--", label="fastest dense")
        axes.set_xticks([100 - sparsity for sparsity in ours], [str(sparsity) for sparsity in ours])
        axes.set_yticks(ticks, [f"{tick:g}x" for tick in ticks])
        axes.minorticks_off()
        axes.margins(0.07, 0.1)
        axes.invert_xaxis()
        axes.grid(alpha=0.25)
        axes.set(title=title, xlabel="Sparsity, %")
    all_axes[0].set_ylabel("Speed-up of a layer step")
    all_axes[0].legend(loc="upper left", frameon=False)
    # Text as text, fixed identifiers and no date keep the file small and its changes readable.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "sievegrad"}):
        canvas.savefig(file, metadata={"Date": None, "Creator": None})
