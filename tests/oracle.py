"""The accuracy contract as code: what the core must return for a case, and within what error."""

import math
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kernfit import Grid, _core, reference
from kernfit._checks import MIN_RTOL
from kernfit._engine import LocalFit, Own, Rows, Sample, Sums, Window, exponents
from kernfit.reference import _kernels
from kernfit.reference._polynomial import RANK_TOLERANCE
from kernfit.reference._window import Window as ReferenceWindow

EPS = np.finfo(float).eps
FEW_ROUNDINGS = 4 * EPS
SMALL_MULTIPLE = 10
# Raw weights below this may underflow, and weights below this share of the largest may be dropped.
UNDERFLOW = np.longdouble(1e-280)
TINIEST = np.finfo(float).smallest_subnormal
# In bandwidths, beyond which a Gaussian weight underflows.
FARTHEST = 38


@contextmanager
def forced(engine="", instruction_set=""):
    _core.force_engine(engine)
    _core.force_instruction_set(instruction_set)
    try:
        yield
    finally:
        _core.force_engine("")
        _core.force_instruction_set("")


@dataclass
class Case:
    """Observations, a window and queries.

    `checked` lists the queries to compare, if not all. `earlier` holds queries that are answered
    first, so that the core meets the case's own with something already built.
    """

    points: np.ndarray
    queries: Rows | Own | Grid
    values: np.ndarray
    bandwidth: np.ndarray
    kernel: str = "gaussian"
    product: bool = False
    weights: np.ndarray | None = None
    codes: np.ndarray | None = None
    lambdas: tuple[float, ...] = ()
    neighbors: int | None = None
    stretch: np.ndarray | None = None
    checked: np.ndarray | None = None
    earlier: tuple[Rows, ...] = ()

    def __post_init__(self):
        self.n, self.d = self.points.shape
        self.bandwidth = np.broadcast_to(self.bandwidth, self.d).astype(float)
        if self.weights is not None:
            self.weights = self.weights / self.weights[self.weights > 0].mean()
        self.rows = self._join(self.points, self.codes)
        if isinstance(self.queries, Own):
            own = np.arange(self.n) if self.queries.rows is None else self.queries.rows
            at = self.rows[own]
        else:
            at = (
                self.queries.nodes()
                if isinstance(self.queries, Grid)
                else self._join(*self.queries)
            )
        if self.checked is None:
            self.checked = np.arange(len(at))
        self.at = at[self.checked]
        leave_out = isinstance(self.queries, Own) and self.queries.leave_out
        self.skips = own[self.checked] if leave_out else [None] * len(self.at)

    @staticmethod
    def _join(points, codes):
        return points if codes is None else np.column_stack([points, codes])

    def sums(self, n_threads=None, **options):
        return self._prepared(Sums, n_threads, options)

    def local_fit(self, n_threads=None, **options):
        return self._prepared(LocalFit, n_threads, options)

    def _prepared(self, kind, n_threads, options):
        options = options | {"weights": self.weights, "reused": len(self.earlier) == 2}
        prepared = kind(*self._engine(n_threads), self.values, **options)
        for queries in self.earlier:
            (prepared.moments if kind is Sums else prepared.at)(queries)
        return prepared

    def _engine(self, n_threads):
        levels = np.arange(max(self.rows[:, self.d :].max(initial=0), 5) + 2)
        tables = tuple(lam ** np.abs(levels[:, None] - levels[:-1]) for lam in self.lambdas)
        window = Window(
            self.bandwidth, self.kernel, self.product, tables, self.neighbors, self.stretch
        )
        return Sample(self.points, self.codes, n_threads=n_threads), window

    @cached_property
    def options(self):
        """The reference's arguments."""
        return {
            "bandwidth": np.append(self.bandwidth, self.lambdas),
            "kernel": self.kernel,
            "product": self.product,
            "categorical": {self.d + j: "ordered" for j in range(len(self.lambdas))},
            "sample_weight": self.weights,
            "neighbors": self.neighbors,
        }

    @cached_property
    def window(self):
        return ReferenceWindow(self.rows, **self.options)

    def seen_from(self, j):
        """Query j's offsets u, the log of all that multiplies the kernel, and its stretch."""
        if self.neighbors is not None:
            view = self.window.view(self.at[j], self.skips[j])
            return view.u, view.log_others, view.stretch
        stretch = 1.0 if self.stretch is None else self.stretch[:, None]
        u = self.window.offsets(self.points, self.at[j, : self.d], stretch)
        return u, self.window.log_others(self.at[j], self.skips[j]), 1.0

    def rounded(self, u, moved, may_cross=False):
        """`moved`, a rounding of u, except where it would change a membership that is exact."""
        if self.kernel not in _kernels.COMPACT or may_cross:
            return moved
        if self.neighbors is not None or self.stretch is not None:
            return moved
        crosses = (self.window.log_kernel(u) > -np.inf) != (self.window.log_kernel(moved) > -np.inf)
        if self.d > 1 and not self.product:
            crosses &= (u * 2**20 % 1 == 0).all(axis=1)
        return np.where(crosses[:, None], u, moved)


def outside(got, expected, allowed):
    """Where `got` misses. NaN must meet NaN, and a true value past the doubles may be anything."""
    with np.errstate(invalid="ignore", over="ignore"):
        close = np.abs(got - expected) <= allowed + 1e-307
        overflows = np.abs(expected) + allowed > 1e307
    same = (got == expected) | (np.isnan(got) & np.isnan(expected))
    return ~(close | same | (overflows & np.isfinite(expected)))


def compare(name, got, expected, allowed, queries):
    """A line that describes the first miss, in a list; no lines if there is none."""
    got, expected, allowed = np.broadcast_arrays(got, expected, allowed)
    misses = np.argwhere(outside(got, expected, allowed))
    if not len(misses):
        return []
    at = tuple(misses[0])
    return [
        f"{name} at query {queries[at[0]]}{misses[0, 1:].tolist()}: got {float(got[at])!r}, "
        f"expected {float(expected[at])!r} within {float(allowed[at]):.2g} ({len(misses)} misses)"
    ]


class TrueSums:
    """A case's moments, as `moments * exp(log_scale)`, with their absolute sums."""

    def __init__(self, case, *, order=0, variant="plain", axis=0):
        self.case, self.variant, self.axis = case, variant, axis
        self.options = {"order": order, "variant": variant, "axis": axis}
        powers = exponents(case.d, order) if order else np.zeros((1, case.d), dtype=int)
        shape = (len(case.at), len(powers), case.values.shape[1])
        self.moments, self.absolute, self.edge = np.zeros((3, *shape), dtype=np.longdouble)
        self.log_scale = np.zeros(len(case.at), dtype=np.longdouble)
        sizes, orders = np.abs(case.values), powers.sum(axis=1)[:, None]
        for j in range(len(case.at)):
            u, log_others, stretch = case.seen_from(j)
            largest = (self._log_size(u) + log_others).max()
            self.log_scale[j] = largest if np.isfinite(largest) else 0
            log_others = log_others - self.log_scale[j]
            weights = self._weights(u, log_others)
            # Moments and slopes are in units of the bandwidth before a query stretches it.
            unit = np.longdouble(stretch) ** (orders - (variant == "slope"))
            monomials = (u ** powers[:, None]).prod(axis=2) * unit
            self.moments[j] = monomials * weights @ case.values
            typical = np.maximum(1, np.sqrt((u * u).sum(axis=1))) ** orders * unit
            if case.kernel not in _kernels.COMPACT:
                typical *= np.sqrt([[math.factorial(k)] for k in orders[:, 0]])
            size = np.exp(self._log_size(u) + log_others)
            self.absolute[j] = typical * np.maximum(size, np.abs(weights)) @ sizes
            if case.kernel in _kernels.COMPACT:
                for factor in (1 - FEW_ROUNDINGS, 1 + FEW_ROUNDINGS):
                    moved = case.rounded(u, u * factor, may_cross=variant == "slope")
                    change = np.abs(self._weights(moved, log_others) - weights)
                    # A term that crosses into the window is rounded like any other.
                    self.edge[j] += (1 + FEW_ROUNDINGS) * np.abs(monomials) * change @ sizes
        self.total = sizes.sum(axis=0, dtype=np.longdouble)

    def _log_size(self, u):
        if self.variant == "tail":
            with np.errstate(divide="ignore"):
                return np.log(_kernels.tail(self.case.kernel, np.abs(u[:, 0])).astype(u.dtype))
        return self.case.window.log_kernel(u)

    def _weights(self, u, log_others):
        if self.variant == "slope":
            return self.case.window.descent(u, log_others)[:, self.axis]
        sign = np.sign(u[:, 0]) if self.variant == "tail" else 1
        return sign * np.exp(self._log_size(u) + log_others)

    def raw_faults(self, got, rtol, atol=0.0):
        """Faults of plain sums, (m, c)."""
        scale = np.exp(self.log_scale)[:, None]
        allowed = (rtol * self.absolute + self.edge)[:, 0] * scale + atol + UNDERFLOW * self.total
        checked = self.case.checked
        return compare("sum", got[checked], self.moments[:, 0] * scale, allowed, checked)

    def log_faults(self, got, rtol):
        """Faults of the logs of sums, (m, c). A log is itself rounded."""
        checked, sums = self.case.checked, self.moments[:, 0]
        dropped = 0 if self.case.kernel in _kernels.COMPACT else UNDERFLOW * self.total
        slack = rtol * sums + self.edge[:, 0] + dropped
        with np.errstate(divide="ignore"):
            low, high = (
                np.log([np.maximum(sums - slack, 0), sums + slack]) + self.log_scale[:, None]
            )
            expected = np.log(sums) + self.log_scale[:, None]
        rounding = 2 * FEW_ROUNDINGS * np.abs(self.log_scale[:, None])
        got = got[checked]
        within = (low - rounding <= got) & (got <= high + rounding)
        return compare("log sum", got, np.where(within, got, expected), 0.0, checked)

    def moment_faults(self, got, log_scale, rtol):
        """Faults of scaled moments, (m, terms, c) and (m,)."""
        checked = self.case.checked
        rounding = 2 * FEW_ROUNDINGS * np.abs(self.log_scale)[:, None, None]
        with np.errstate(over="ignore", invalid="ignore"):
            shift = np.exp(log_scale[checked] - self.log_scale)[:, None, None]
            got = np.where(got[checked] == 0, 0, got[checked] * shift)
        allowed = (rtol + rounding) * self.absolute + self.edge + UNDERFLOW * self.total
        # Columns share one scale, in which a weight times a value may be subnormal.
        allowed = allowed + shift * self.case.n * TINIEST * FARTHEST ** self.options["order"]
        # Past this, a double does not hold the scale's log to one digit.
        got = np.where(rounding > 0.1, self.moments, got)
        return compare("moment", got, self.moments, allowed, checked)

    def faults(self, rtol=1e-9, n_threads=None):
        """Run the core, and list how it breaks the contract."""
        sums = self.case.sums(n_threads, rtol=rtol, **self.options)
        if self.options["order"]:
            return self.moment_faults(*sums.moments(self.case.queries), rtol)
        return self.raw_faults(sums.at(self.case.queries), rtol)


class TrueFit:
    """A case's local fit.

    Where the core misses `SMALL_MULTIPLE * rtol * sum |l y|`, the query is refitted with u off by a
    few roundings and with the rank threshold moved. What those change, no double-precision fit can
    be held to, so it is added to the allowance.

    Where a polynomial interpolates, the terms of a weight l cancel to 0. So each l may also be off
    by a few roundings of those terms, and by the least rtol times the point's share of the window.
    """

    def __init__(self, case, *, degree=0, ridge=0.0, trim=None):
        self.case, self.options = case, {"degree": degree, "ridge": ridge, "trim": trim}
        self.fit = self._solve(range(len(case.at)))
        self._noise = SMALL_MULTIPLE * FEW_ROUNDINGS * np.nan_to_num(self.fit.sizes)
        if degree:
            self._noise[:, 0] += MIN_RTOL * TrueFit(case).fit.weights
        self._doubts = {}

    def _solve(self, queries, **options):
        case, options = self.case, self.case.options | self.options | options
        if not len(queries) or case.skips[0] is None:
            return reference.local_fit(case.rows, case.at[list(queries)], **options)
        fits = [self._without_own_row(j, options) for j in queries]
        return reference.LocalFit(*map(np.concatenate, zip(*fits, strict=True)))

    def _without_own_row(self, j, options):
        weights = self.case.window.weights * (np.arange(self.case.n) != self.case.skips[j])
        return self._with_raw_weights(self.case.rows, self.case.at[[j]], weights, options)

    @staticmethod
    def _with_raw_weights(rows, query, weights, options):
        """The reference rescales weights, so rescale all that is measured against them."""
        mean = weights[weights > 0].mean() if weights.any() else 1
        trim = None if options["trim"] is None else options["trim"] / mean
        scaled = {"sample_weight": weights, "ridge": options["ridge"] / mean, "trim": trim}
        fit = reference.local_fit(rows, query, **options | scaled)
        return fit._replace(log_mass=fit.log_mass + np.log(mean), leverage=fit.leverage / mean)

    def _rivals(self, j):
        """Fits at query j that rounding could equally have led to."""
        if j in self._doubts:
            return self._doubts[j]
        case, rng = self.case, np.random.default_rng(0)
        rivals = [
            self._solve([j], rank_tolerance=RANK_TOLERANCE / 10, negligible=1e-320),
            self._solve([j], rank_tolerance=RANK_TOLERANCE * 10, negligible=1e-270),
        ]
        u, log_others, stretch = case.seen_from(j)
        options = self.options | {"kernel": case.kernel, "product": case.product, "bandwidth": 1.0}
        ties = np.unique(u.astype(float), return_inverse=True)[1].reshape(u.shape)
        shares = np.abs(self.fit.weights[j]) / (np.abs(self.fit.weights[j]).sum() or 1)
        for pull in (-1, 1, 0, 0, 0, 0):
            jitter = pull or rng.uniform(-1, 1, u.size)[ties]
            shift = 0 if pull else rng.choice([-1, 1], case.d) * (shares @ np.abs(u))
            moved = case.rounded(u, u + FEW_ROUNDINGS * (jitter * u + shift))
            moved = moved.clip(-1e300, 1e300).astype(float)
            fit = self._with_raw_weights(moved, np.zeros((1, case.d)), np.exp(log_others), options)
            per_unit = (case.bandwidth.astype(np.longdouble) * stretch)[:, None]
            rivals.append(fit._replace(slope_weights=fit.slope_weights / per_unit))
        self._doubts[j] = reference.LocalFit(*map(np.concatenate, zip(*rivals, strict=True)))
        return self._doubts[j]

    def _undecided(self, j, rtol):
        """Whether rounding may change query j's degree, or the side of `trim` that it is on."""
        trim = self.options["trim"]
        if trim and abs(self.fit.log_mass[j] - np.log(trim)) <= SMALL_MULTIPLE * rtol:
            return True
        return (self._rivals(j).degree != self.fit.degree[j]).any()

    def _compare(self, name, got, read, allowed, rtol, spread=None):
        """Compare `got` with `read(fit)`. `spread(rivals, j)` measures how far those differ."""
        got, expected = got[self.case.checked], read(self.fit)
        allowed = np.array(np.broadcast_to(allowed, got.shape), dtype=np.longdouble)
        for j in np.unique(np.argwhere(outside(got, expected, allowed))[:, 0]):
            rivals = self._rivals(j)
            if self._undecided(j, rtol) or (np.isnan(read(rivals)) != np.isnan(expected[j])).any():
                got[j] = np.clip(expected[j], -1e308, 1e308)
                continue
            with np.errstate(invalid="ignore"):
                gaps = spread(rivals, j) if spread else np.abs(read(rivals) - expected[j])
            allowed[j] += SMALL_MULTIPLE * np.fmax.reduce(gaps, axis=0, initial=0)
            if outside(got[j], expected[j], allowed[j]).any():
                break
        return compare(name, got, expected, allowed, self.case.checked)

    def _without_lost_slopes(self, got, expected):
        """A slope whose weights are all rounding error may as well be called unidentified."""
        lost = self._noise[:, 1:].sum(axis=2) > np.abs(self.fit.slope_weights).sum(axis=2)
        rows, got = self.case.checked[lost.any(axis=1)], got.copy()
        got[rows] = np.clip(expected[lost.any(axis=1)], -1e308, 1e308)
        return got

    def value_faults(self, got, rtol, floor=0.0):
        y = self.case.values

        def read(fit):
            return np.where((fit.degree < 0)[:, None], np.nan, fit.weights @ y)

        def spread(rivals, j):
            return np.abs(rivals.weights - self.fit.weights[j]) @ np.abs(y)

        allowed = SMALL_MULTIPLE * rtol * (np.abs(self.fit.weights) @ np.abs(y) + floor)
        allowed += UNDERFLOW * np.abs(y).max(axis=0) + self._noise[:, 0] @ np.abs(y)
        return self._compare("value", got, read, allowed, rtol, spread)

    def degree_faults(self, got, rtol):
        return self._compare("degree", got.astype(float), lambda fit: fit.degree, 0.0, rtol)

    def detail_faults(self, got, rtol):
        """Faults of `log_mass`, and of `leverage` in windows that hold a fit."""
        log_mass = np.where(np.isfinite(self.fit.log_mass), np.abs(self.fit.log_mass), 0)
        allowed = SMALL_MULTIPLE * (rtol + FEW_ROUNDINGS * log_mass)
        faults = self._compare("log_mass", got.log_mass, lambda fit: fit.log_mass, allowed, rtol)

        def read(fit):
            return np.minimum(np.nan_to_num(fit.leverage), 1e250)

        leverage = np.minimum(got.leverage, 1e250)
        leverage[self.case.checked[np.isnan(self.fit.leverage)]] = 0
        # The leverage is a sum of squares of the weights' coefficients, and no fitted value.
        allowed = SMALL_MULTIPLE * allowed * read(self.fit)
        return faults + self._compare("leverage", leverage, read, allowed, rtol)

    def slope_faults(self, got, rtol):
        case, y = self.case, self.case.values

        def read(fit):
            return np.where((fit.degree < 0)[:, None, None], np.nan, fit.slope_weights @ y)

        def spread(rivals, j):
            return np.abs(rivals.slope_weights - self.fit.slope_weights[j]) @ np.abs(y)

        # At degree 0 the slope is a difference of two sums, and each is held to rtol.
        is_ratio = self.options["degree"] == 0
        size = (self.fit.sizes[:, 1:] if is_ratio else np.abs(self.fit.slope_weights)) @ np.abs(y)
        level = np.abs(self.fit.weights) @ np.abs(y) + UNDERFLOW / rtol * np.abs(y).max(axis=0)
        for j in range(len(size)):
            size[j] += level[j] / case.bandwidth[:, None] / case.seen_from(j)[2]
        allowed = SMALL_MULTIPLE * rtol * size + self._noise[:, 1:] @ np.abs(y)
        got = self._without_lost_slopes(got, read(self.fit))
        return self._compare("slope", got, read, allowed, rtol, spread)

    def variance_faults(self, got, noise, rtol, slope=None):
        def read(fit):
            weights = fit.weights if slope is None else fit.slope_weights[:, slope]
            return np.where((fit.degree < 0)[:, None], np.nan, weights**2 @ noise)

        unit = 1 if slope is None else np.longdouble(self.case.bandwidth[slope])
        allowed = SMALL_MULTIPLE * 1e-6 * read(self.fit) + UNDERFLOW * noise.max() / unit**2
        allowed += self._noise[:, 0 if slope is None else 1 + slope] ** 2 @ noise
        got = got if slope is None else self._without_lost_slopes(got, read(self.fit))
        return self._compare("variance", got, read, allowed, rtol)

    def weight_faults(self, csr, rtol):
        data, indices, indptr = csr
        got = np.zeros((len(indptr) - 1, self.case.n))
        np.add.at(got, (np.repeat(np.arange(len(got)), np.diff(indptr)), indices), data)

        def spread(rivals, j):
            return np.abs(rivals.weights - self.fit.weights[j]).sum(axis=1, keepdims=True)

        allowed = 2 * rtol * np.abs(self.fit.weights).sum(axis=1, keepdims=True) + UNDERFLOW
        allowed = allowed + self._noise[:, 0]
        return self._compare("weight", got, lambda fit: fit.weights, allowed, rtol, spread)

    def faults(self, rtol=1e-9, n_threads=None, *, details=False, slopes=False):
        """Run the core, and list how it breaks the contract."""
        fitter = self.case.local_fit(n_threads, rtol=rtol, **self.options)
        got = fitter.at(self.case.queries, details=details, slopes=slopes)
        faults = self.degree_faults(got.degree, rtol) or self.value_faults(got.value, rtol)
        if details and not faults:
            faults = self.detail_faults(got, rtol)
        if slopes and not faults:
            faults = self.slope_faults(got.slope, rtol)
        return faults
