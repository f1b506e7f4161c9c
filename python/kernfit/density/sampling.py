"""Random draws from a density."""

import numpy as np

from kernfit import kernels
from kernfit._engine import Rows
from kernfit._mirror import fold
from kernfit._types import Floats, Ints
from kernfit.density.estimate import Density

# Enough that rejection sampling accepts most draws, in up to a thousand columns.
_SHELLS = 1024


def draw(density: Density, n_draws: int, rng: np.random.Generator) -> Rows:
    """Pick observations by weight, and move each by a draw from its kernel."""
    sample, window, weights = density.sample, density.window, density.weights
    shares = None if weights is None else weights / density.total_weight
    rows = rng.choice(sample.n, n_draws, p=shares)
    points = sample.points[rows]
    if sample.d:
        offsets = _offsets(window.kernel, window.product, n_draws, sample.d, rng)
        if window.stretch is not None:
            offsets *= window.stretch[rows, None]
        points += offsets * window.bandwidth
    if density.bounds is not None:
        points = fold(points, density.bounds)
    if sample.codes is None:
        return Rows(points)
    columns = zip(window.level_weights, sample.codes[rows].T, strict=True)
    return Rows(points, np.column_stack([_levels(table, codes, rng) for table, codes in columns]))


def _offsets(kernel: str, product: bool, n: int, d: int, rng: np.random.Generator) -> Floats:
    """Draws from the kernel at bandwidth 1, as (n, d)."""
    if kernel == "gaussian":
        return rng.standard_normal((n, d))
    if product or d == 1:
        signs: Floats = rng.choice([-1.0, 1.0], (n, d))
        return signs * _radii(kernel, 1, n * d, rng).reshape(n, d)
    directions = rng.standard_normal((n, d))
    lengths = _radii(kernel, d, n, rng) / np.linalg.norm(directions, axis=1)
    offsets: Floats = directions * lengths[:, None]
    return offsets


def _radii(kernel: str, d: int, n: int, rng: np.random.Generator) -> Floats:
    """Draws from the density in proportion to r^(d - 1) K(r)."""
    if kernel == "exponential":
        return rng.standard_gamma(d, n)
    # A compact kernel falls with r, so its value at each shell's inner edge is an envelope for it.
    profile, edges = kernels.get(kernel), np.linspace(0, 1, _SHELLS + 1)
    volumes, envelope = edges**d, profile(edges[:-1])
    masses = np.diff(volumes) * envelope
    radii = np.empty(0)
    while missing := n - len(radii):
        shell = rng.choice(_SHELLS, missing, p=masses / masses.sum())
        drawn = rng.uniform(volumes[shell], volumes[shell + 1]) ** (1 / d)
        radii = np.append(radii, drawn[rng.random(missing) * envelope[shell] < profile(drawn)])
    return radii


def _levels(table: Floats, codes: Ints, rng: np.random.Generator) -> Ints:
    """For each code, a level drawn with the probabilities in that column of the table."""
    count = table.shape[1]
    cumulative = np.cumsum(table[:count].T, axis=1)
    # Code c's distribution function runs from c to c + 1, so that one search serves all codes.
    stacked = cumulative / cumulative[:, -1:] + np.arange(count)[:, None]
    place = np.searchsorted(stacked.ravel(), codes + rng.random(len(codes)), side="right")
    drawn: Ints = np.minimum(place - codes * count, count - 1)
    return drawn
