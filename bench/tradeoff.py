"""Draw time against measured error, for kernfit at several rtol and its peers at their settings."""

from functools import partial
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bench import measure, peers
from bench.contests import sized
from bench.errors import Check
from bench.measure import Side
from bench.work import WORK, Work

PICTURE = Path(__file__).parents[1] / "docs" / "img" / "time-against-error.png"

# The work, and KDEpy's nodes per axis. Exact peers need hours for a million rows, so only the
# small case has them.
PANELS = [
    (WORK["gauss-1d"], [2**8, 2**10, 2**13, 2**16, 2**19]),
    (WORK["gauss-2d"], [128, 256, 512, 1024, 2048]),
    (Work(10_000, 2, 0.2), [64, 256, 1024]),
]
STYLES = {
    "kernfit": ("C0", "o"),
    "KDEpy, interpolated": ("C1", "s"),
    "mlpack": ("C2", "^"),
    "scikit-learn": ("C3", "v"),
    "numpy in blocks": ("C4", "D"),
}


def contestants(work: Work, node_counts: list[int]) -> list[tuple[str, Side]]:
    """Each library at each of its settings."""
    check = Check(work)
    sides = [
        (f"rtol {rtol:g}", Side(partial(work.estimate, rtol=rtol), check))
        for rtol in (1e-3, 1e-6, 1e-9, 1e-12)
    ]
    sides += [(f"{nodes} nodes", peers.kdepy(work, check, nodes)) for nodes in node_counts]
    if work.n <= 10_000:
        for peer in (peers.mlpack_tree, peers.sklearn):
            sides += [(f"rtol {rtol:g}", peer(work, check, rtol)) for rtol in (1e-2, 1e-8)]
        sides.append(("", peers.blocked_numpy(work, check)))
    return sides


def draw(ax: Axes, work: Work, node_counts: list[int]) -> None:
    title = f"{work.n:,} points and queries, {work.d}-D"
    curves: dict[str, list[tuple[float, float]]] = {}
    for setting, side in contestants(work, node_counts):
        seconds, error, _ = measure.measure(side)
        curves.setdefault(side.name, []).append((max(error, 1e-16), seconds))
        cells = [measure.format_time(seconds), measure.format_error(error)]
        measure.print_row([title, side.name, setting, *cells])
    for name, points in curves.items():
        color, marker = STYLES[name]
        ax.loglog(*zip(*points, strict=True), color=color, marker=marker, label=name)
    ax.set(title=title, xlabel="measured error")
    ax.grid(alpha=0.3)


def main() -> None:
    parser = measure.parser(__doc__, names=False)
    parser.add_argument("--output", type=Path, default=PICTURE)
    options = parser.parse_args()
    measure.start(options, ["Gaussian density", "Library", "Setting", "Time", "Error"])
    figure = Figure(figsize=(12, 4.2), layout="constrained")
    axes = figure.subplots(1, len(PANELS))
    for ax, (work, node_counts) in zip(axes, PANELS, strict=True):
        draw(ax, sized(work, options), node_counts)
    axes[0].set_ylabel("seconds to fit and evaluate a Gaussian density")
    figure.legend(*axes[-1].get_legend_handles_labels(), loc="outside lower center", ncols=5)
    figure.savefig(options.output, dpi=110)


if __name__ == "__main__":
    main()
