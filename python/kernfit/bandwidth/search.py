"""A bounded, deterministic search for a criterion's minimum: a scan, then scipy."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress

import numpy as np
from scipy import optimize

from kernfit._engine import Window
from kernfit._types import Floats
from kernfit.bandwidth.problem import Selection
from kernfit.bandwidth.progress import Progress
from kernfit.bandwidth.space import Space

# A narrower window must beat a wider one by more than rounding.
_TIE = 1e-9
# A scan ends when a typical window holds this many rows.
_EMPTY_WINDOW = 0.3
# A costly scan whose criterion is rising takes several steps at once, and ends when a window holds
# this many rows or this share of them.
_STRIDE = 3
_THIN_WINDOW, _THIN_SHARE = 8.0, 4e-4
# A thorough search refines this many of the scan's minima, if they are this close to the best.
_MINIMA = 3
_CONTENDER = 0.1
# A descent narrows log h by at most this before it starts afresh.
_LEAP = 2.0


class Criterion(ABC):
    """What a search minimises: like the log of an error, so that differences are relative."""

    has_slopes = False

    @property
    def lowest(self) -> float:
        """A value that nothing can improve on."""
        return -math.inf

    @abstractmethod
    def __call__(self, window: Window) -> float:
        """The value; infinite where it is not defined."""

    def with_slopes(self, window: Window) -> tuple[float, Floats]:
        """The value and its derivatives by log h, if `has_slopes`."""
        raise NotImplementedError

    def scores(self, values: Floats) -> Floats:
        """Values as users know them."""
        return values


class _Settled(Exception):
    """Ends a descent whose steps, or their gains, have become too small to matter."""


class Search:
    """One search. `criterion_on(m)` makes the criterion that scores m rows."""

    def __init__(
        self, space: Space, criterion_on: Callable[[int], Criterion], progress: Progress
    ) -> None:
        self._space, self._design = space, space.design
        self._criterion_on, self._progress = criterion_on, progress
        self._points: list[Floats] = []
        self._values: list[float] = []
        self._known: dict[bytes, float] = {}
        self._gradients: dict[bytes, Floats] = {}
        self._best, self._least = np.zeros(space.size), math.inf
        self._criterion = criterion_on(self._design.scan_rows)

    def scan(self, shared: Callable[[Window], float] | None = None) -> None:
        """Try ever narrower windows, all columns together, on few rows.

        `shared` gives the criterion's values from fits that other searches use as well.
        """
        design, space = self._design, self._space
        factor = 2.0 if not design.thorough else 2 ** (1 / 3 if space.size == 1 else 1 / 2)
        thin = max(_THIN_WINDOW, design.n * _THIN_SHARE)
        previous, rises, last_step = math.inf, 0, 0
        for step, point in enumerate(space.ray(factor) if space.size else [self._best]):
            rows = math.inf
            if space.n_h:
                rows = design.n * design.share_in_window(space.bandwidths(point)[0])
            # Finer structure would show over a wide range of h, so long strides do not miss it.
            if rises >= 2 and space.n_h == 1 and step < last_step + _STRIDE and rows >= thin:
                continue
            if shared is not None and point.tobytes() not in self._known:
                self._record(point, shared(space.window(point)))
            value = self._value(point)
            rises = rises + 1 if value > previous and not design.thorough else 0
            if value <= self._criterion.lowest or rows < (thin if rises else _EMPTY_WINDOW):
                break
            previous, last_step = value, step

    def forget_last_descent(self) -> bool:
        """Drop the scan's narrowest windows while they only improve. Is a minimum left?"""
        descends = False
        while len(self._values) > 1 and self._values[-1] < self._values[-2] + _TIE:
            del self._points[-1], self._values[-1]
            descends = True
        self._best, self._least = self._points[np.argmin(self._values)], min(self._values)
        return len(self._values) > 1 or not descends

    def refine(self, most_rows: float = math.inf) -> Selection:
        """Descend from the scan's best points, on as many rows as are affordable."""
        design, space = self._design, self._space
        grid, starts = list(self._points), self._minima()
        rows = int(min(design.refine_rows(space.bandwidths(self._best)[0]), most_rows))
        if rows > design.scan_rows:
            self._change_criterion(self._criterion_on(rows))
        if space.size and self._criterion.lowest < self._least < math.inf:
            if space.size == 1:
                for start in starts:
                    self._refine_line(grid, start, self._precision(rows))
            else:
                self._refine_box([grid[start] for start in starts])
        h, lambdas = space.bandwidths(self._best)
        scores = self._criterion.scores(np.array([*self._values, self._least]))
        return Selection(
            h,
            lambdas,
            score=float(scores[-1]),
            path=np.array([np.concatenate(space.bandwidths(point)) for point in self._points]),
            path_scores=scores[:-1],
            smoothed_away=space.smoothed_away(self._best),
        )

    def run(self) -> Selection:
        """Scan and refine."""
        self.scan()
        return self.refine()

    def _value(self, point: Floats) -> float:
        if point.tobytes() not in self._known:
            self._record(point, self._criterion(self._space.window(point)))
        return self._known[point.tobytes()]

    def _record(self, point: Floats, value: float) -> None:
        self._known[point.tobytes()] = value
        self._points.append(point)
        self._values.append(value)
        if value < self._least - _TIE:
            self._best, self._least = point, value
        self._progress.update()

    def _minima(self) -> list[int]:
        """The places of the scan's local minima that are worth refining, best first."""
        values = np.array([math.inf, *self._values, math.inf])
        here = values[1:-1]
        lowest = (here < values[:-2] - _TIE) & (here <= values[2:] + _TIE)
        places = np.flatnonzero(lowest & (here <= self._least + _CONTENDER))
        ranked = sorted(places.tolist(), key=self._values.__getitem__)
        return ranked[: _MINIMA if self._design.thorough else 1] or [int(here.argmin())]

    def _change_criterion(self, criterion: Criterion) -> None:
        """Go on with more rows, and shift the earlier values so that the path is one curve."""
        earlier, before = len(self._values), self._least
        self._criterion, self._least = criterion, math.inf
        self._known, self._gradients = {}, {}
        start = self._best
        # The descent will want the slopes here, and they bring the value with them.
        if self._space.size > 1 and criterion.has_slopes:
            self._with_gradient(start)
        shift = self._value(start) - before
        if math.isfinite(shift):
            self._values[:earlier] = [value + shift for value in self._values[:earlier]]

    def _precision(self, rows: int) -> float:
        """How closely to locate a minimum. Missing log h by t adds 2 t^2 to the avoidable error."""
        n = self._design.n
        if self._design.thorough or not self._space.n_h:
            return 1e-3
        return 0.25 if rows < n else min(max(0.01, n * 1e-6), 0.12)

    def _refine_line(self, grid: list[Floats], place: int, precision: float) -> None:
        """Walk down the scan's grid until a minimum is bracketed, then close in on it."""
        for step in (-1, 1):
            start = place
            while 0 <= place + step < len(grid):
                if not self._value(grid[place + step]) < self._value(grid[place]) - _TIE:
                    break
                place += step
            if place != start:
                break
        low, high = grid[max(place - 1, 0)], grid[min(place + 1, len(grid) - 1)]
        if place in (0, len(grid) - 1):
            inside = 0.8 * grid[place] + 0.1 * (low + high)
            if self._value(inside) > self._value(grid[place]) - _TIE:
                return
        precision *= min(1.0, high[0])
        # After three values, Brent's method proposes a parabola's vertex. A costly search does not
        # go on to confirm one that agrees with the best point so far.
        trusted_from = math.inf if self._design.thorough else len(self._points) + 3

        def objective(t: float) -> float:
            if len(self._points) >= trusted_from and abs(t - self._best[0]) < precision / 2:
                raise _Settled
            return self._finite(self._value(np.array([t])))

        with suppress(_Settled):
            optimize.minimize_scalar(
                objective, bounds=(low[0], high[0]), method="bounded", options={"xatol": precision}
            )

    def _refine_box(self, starts: list[Floats]) -> None:
        """Descend from each start, then from any distant value of one coordinate that is better."""
        space = self._space
        if self._design.thorough:
            # Opposite moves of the columns, which no point of the scan makes.
            move = np.resize([1.0, -1.0], space.size)
            starts += [np.clip(starts[0] + sign * move, 0, space.upper) for sign in (1, -1)]
        for start in starts:
            self._descend(start)
        for _ in range(3):
            before = self._least
            for j, value in space.alternatives(self._best):
                point = self._best.copy()
                point[j] = value
                self._value(point)
            if self._least > before - 10 * self._tolerance:
                break
            self._descend(self._best)
        if self._design.thorough and space.n_h and self._design.problem.kernel != "gaussian":
            self._crawl()

    def _crawl(self) -> None:
        """With few rows to a window, a kernel's corners stop a descent, but not a simplex."""
        start, upper = self._best, self._space.upper
        steps = np.diag(np.where(start < upper / 2, 1, -1) * np.minimum(0.3, upper / 2))

        def objective(point: Floats) -> float:
            return self._finite(self._value(point.copy()))

        optimize.minimize(
            objective,
            start,
            method="Nelder-Mead",
            bounds=optimize.Bounds(0, upper),
            options={
                "initial_simplex": np.vstack([start, start + steps]),
                "xatol": np.float64(0.01),
                "fatol": np.float64(1e-4),
                "maxfev": 40 * len(start),
            },
        )

    @property
    def _tolerance(self) -> float:
        """An improvement too small to go on for. Chance moves a criterion by about 1 / n."""
        return 1e-6 if self._design.thorough else 0.1 / self._design.n

    def _descend(self, start: Floats) -> None:
        """Where a criterion is nearly straight, an optimiser would leap to the narrowest window."""
        space = self._space
        while True:
            upper = space.upper.copy()
            upper[: space.n_h] = np.minimum(upper, start + _LEAP)[: space.n_h]
            self._descend_below(start, upper)
            if not self._has_reached(upper):
                return
            start = self._best

    def _has_reached(self, upper: Floats) -> bool:
        """Whether the best point is at the end of a leap."""
        return bool(((self._best == upper) & (upper < self._space.upper)).any())

    def _descend_below(self, start: Floats, upper: Floats) -> None:
        design = self._design
        origin, gradient = self._with_gradient(start)
        blocked = np.where(gradient > 0, start == 0, start == self._space.upper)
        steepness = np.abs(gradient[~blocked]).max(initial=0)
        if not steepness > _TIE:
            return
        # L-BFGS-B's first step is the gradient itself; make it a sensible length.
        gain = 0.4 / steepness
        least_step = 1e-4 if design.thorough else max(5e-3, self._precision(design.n) / 2)
        last, tried = origin, start

        def objective(point: Floats) -> tuple[float, Floats]:
            nonlocal tried
            if (point != start).any():
                if np.abs(point - tried).max() < least_step:
                    raise _Settled
                tried = point.copy()
            value, slopes = self._with_gradient(point.copy())
            return gain * (value - origin), gain * slopes

        def stop_when_slow(intermediate_result: optimize.OptimizeResult) -> None:
            nonlocal last
            value = intermediate_result.fun / gain + origin
            if self._has_reached(upper):
                raise _Settled
            if last - value < self._tolerance or value <= self._criterion.lowest:
                raise _Settled
            last = value

        with suppress(_Settled):
            optimize.minimize(
                objective,
                start,
                jac=True,
                method="L-BFGS-B",
                bounds=optimize.Bounds(0, upper),
                callback=stop_when_slow,
                options={"ftol": 0, "gtol": 0, "maxfun": 40, "maxls": 6},
            )

    def _with_gradient(self, point: Floats) -> tuple[float, Floats]:
        if point.tobytes() not in self._gradients:
            self._gradients[point.tobytes()] = self._gradient(point)
        return self._finite(self._value(point)), self._gradients[point.tobytes()]

    def _gradient(self, point: Floats) -> Floats:
        """Analytic derivatives where the criterion has them, and differences for the rest."""
        space, gradient, analytic = self._space, np.zeros(len(point)), 0
        if self._criterion.has_slopes and space.n_h:
            value, slopes = self._criterion.with_slopes(space.window(point))
            if point.tobytes() not in self._known:
                self._record(point, value)
            analytic = space.n_h
            gradient[:analytic] = slopes * space.log_h_rates(point)
        value = self._finite(self._value(point))
        # Other kernels have corners or jumps, which a long difference steps over.
        h_step = {"gaussian": 1e-3, "uniform": 0.1}.get(self._design.problem.kernel, 0.02)
        for j in range(analytic, len(point)):
            step = min(h_step if j < space.n_h else 1e-3, space.upper[j] / 2)
            moved = point.copy()
            moved[j] += step if point[j] + step <= space.upper[j] else -step
            change = self._finite(self._criterion(space.window(moved))) - value
            gradient[j] = change / (moved[j] - point[j])
            self._progress.update()
        return gradient

    def _finite(self, value: float) -> float:
        """For the optimisers, an undefined value is only a bad one."""
        return value if value < math.inf else self._least + 10
