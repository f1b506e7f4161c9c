"""Whether the data can tell beta from g, with messages that name the regressors at fault.

Like the final step, it works from sums that add over row blocks.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from scipy.linalg import eigh

from kernfit._types import Bools, Floats
from kernfit.partial.final_step import Additive, CrossProducts, chunks

# Cross-products hold about 15 digits; a direction with less of the variance than this is noise.
ROUNDING_SHARE = 1e-12
# Below this share, smoothing bias can be most of what is left of a regressor.
WEAK_SHARE = 0.01
# The squares of larger or smaller spreads, times a row count, leave the range of doubles.
MAX_SPREAD = 1e150
CENTRE_ROWS = 101


@dataclass(frozen=True)
class RawMoments(Additive):
    """Weighted moments of [X, y] before smoothing, about a centre that all blocks share."""

    weight: float
    first: Floats
    second: Floats

    @property
    def cov(self) -> Floats:
        """The covariance matrix, (k + 1, k + 1)."""
        mean = self.first / self.weight
        return self.second / self.weight - np.outer(mean, mean)

    @property
    def spread(self) -> Floats:
        """The standard deviations."""
        return np.sqrt(self.cov.diagonal())


def typical_row(columns: Floats, weights: Floats | None) -> Floats:
    """A centre that one outlier cannot move, and that makes a constant column exactly 0."""
    n = len(columns)
    rows = np.linspace(0, n - 1, min(n, CENTRE_ROWS)).astype(np.intp)
    if weights is not None:
        total = np.cumsum(weights)
        rows = np.searchsorted(total, (np.arange(CENTRE_ROWS) + 0.5) / CENTRE_ROWS * total[-1])
    centre: Floats = np.sort(columns[rows], axis=0)[len(rows) // 2]
    return centre


def raw_moments(columns: Floats, weights: Floats | None, origin: Floats) -> RawMoments:
    """The moments of a block of [X, y] about `origin`, which is a `typical_row`."""
    n, c = columns.shape
    w = np.ones(n) if weights is None else weights
    first, second = np.zeros(c), np.zeros((c, c))
    with np.errstate(over="ignore", invalid="ignore"):
        for rows in chunks(n, c):
            v = columns[rows] - origin if origin.any() else columns[rows]
            first += w[rows] @ v
            second += v.T @ (v if weights is None else v * w[rows, None])
    return RawMoments(float(w.sum()), first, second)


def require_rows(n: int, counted: int, k: int) -> None:
    """Refuse too few rows with weight, `counted` of n, for k regressors."""
    if counted <= k + 1:
        raise ValueError(
            f"X has {counted} sample(s){'' if counted == n else ' with weight'}, too few for "
            f"{k} regressors and g; pass at least {k + 2} rows, or fewer regressors"
        )


def centres(columns: Floats, weights: Floats | None, ridge: float) -> tuple[Floats, Floats]:
    """What to take from [X, y] so that an offset costs no digits, and the typical row after that.

    A ridge shrinks toward 0, so under one nothing may be taken.
    """
    typical, zero = typical_row(columns, weights), np.zeros(columns.shape[1])
    return (zero, typical) if ridge else (typical, zero)


def require_distinct(raw: RawMoments, labels: Sequence[str]) -> None:
    """Refuse constant and collinear regressors before any smoothing, since a ridge hides them."""
    spread = np.sqrt(raw.second.diagonal() / raw.weight)
    varies = (spread > 0) | (raw.first != 0)
    extreme = ~(spread < MAX_SPREAD) | (varies & (spread < 1 / MAX_SPREAD))
    if extreme.any():
        raise ValueError(
            f"the spread of {_listed([*labels, 'y'], extreme)} is outside the limits "
            f"{1 / MAX_SPREAD:g} to {MAX_SPREAD:g}; change the units"
        )
    cov = raw.cov[:-1, :-1]
    if (constant := cov.diagonal() <= 0).any():
        raise ValueError(
            f"X is constant in {_listed(labels, constant)}, but g absorbs the intercept; "
            "drop constant regressors"
        )
    if (collinear := _dependent(cov)).any():
        raise ValueError(
            f"the regressors in {_listed(labels, collinear)} are collinear, with each other or "
            "with the intercept that g absorbs; drop one of each dependent set, or centre a "
            "variable before taking its powers"
        )


def surviving_share(raw: RawMoments, products: CrossProducts) -> Floats:
    """The share of each regressor's variance that is left once z is partialled out.

    It is capped at 1, which the noise of a leave-one-out smooth can make it pass.
    """
    return np.minimum(products.aa / products.weight / raw.cov.diagonal()[:-1], 1.0)


def require_identified(
    raw: RawMoments, products: CrossProducts, labels: Sequence[str], bandwidth: str, rtol: float
) -> list[str]:
    """Refuse a beta that smoothing has left undefined; return warnings about a weak one.

    `bandwidth` is its value as text, for the messages.
    """
    k = len(labels)
    if products.n_used <= k:
        raise ValueError(
            f"only {products.n_used} rows have enough neighbours at bandwidth {bandwidth}, too few "
            f"for {k} regressors; pass a larger bandwidth or a smaller trim"
        )
    noise = max(ROUNDING_SHARE, min(rtol, 1e-3) ** 2)
    before, after = raw.cov, products.vv / products.weight
    gone = after.diagonal() <= noise * before.diagonal()
    if gone.all():
        raise ValueError(
            f"at bandwidth {bandwidth} the smoother reproduces y and {_listed(labels, gone[:k])}: "
            "each row is alone in its window, or all are functions of z; pass a larger bandwidth"
        )
    share = surviving_share(raw, products)
    if (explained := gone[:k] | (share <= noise)).any():
        raise ValueError(
            f"the regressor in {_listed(labels, explained)} is a function of z, the smoothed "
            "columns, so g absorbs it; drop it"
        )
    before, after = before[:k, :k], after[:k, :k]
    if (collinear := _dependent(after)).any():
        raise ValueError(
            f"the regressors in {_listed(labels, collinear)} are collinear given z: a combination "
            "of them is a function of the smoothed columns, so g absorbs it; drop one of them"
        )
    return _weakness(before, after, share, labels)


def _weakness(before: Floats, after: Floats, share: Floats, labels: Sequence[str]) -> list[str]:
    if (weak := share < WEAK_SHARE).any():
        subject, shares = _listed(labels, weak), share[weak]
    else:
        scale = _scale_of(before)
        least, direction = eigh(after / scale, before / scale, subset_by_index=(0, 0))
        if least[0] >= WEAK_SHARE:
            return []
        size = np.abs(direction[:, 0])
        subject, shares = f"a combination of {_listed(labels, size > 0.05 * size.max())}", least
    percents = ", ".join(f"{100 * value:.2g}%" for value in shares)
    return [
        f"beta is barely identified: only {percents} of the variance of {subject} survives "
        "smoothing on z, and that may be smoothing bias"
    ]


def _dependent(gram: Floats) -> Bools:
    """The columns that take part in a linear dependence."""
    values, vectors = np.linalg.eigh(gram / _scale_of(gram))
    involved: Bools = np.linalg.norm(vectors[:, values < ROUNDING_SHARE], axis=1) > 1e-5
    return involved


def _scale_of(gram: Floats) -> Floats:
    size = np.sqrt(gram.diagonal())
    return np.outer(size, size)


def _listed(labels: Sequence[str], chosen: Bools) -> str:
    return ", ".join(compress(labels, chosen))
