"""Measured errors: results against `kernfit.reference`, at a random subset of the queries.

An error is the largest difference over the subset, as a share of the largest exact value there.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from bench.work import Work
from kernfit import reference

MAX_QUERIES = 64

# The reference takes about a second for this many pairs. At least two queries are always checked.
MAX_PAIRS = 2_000_000

# A point this many bandwidths farther than another weighs under 1e-17 of it.
REACH = {"gaussian": 9.0, "exponential": 40.0}


class Check:
    """Called with a result, gives its error. Exact values are computed on the first call.

    `estimate` names a function of the reference: pdf, log_pdf, kernel_sums, regression or gradient.
    It defaults to what `work.estimate` gives. `bandwidth` and `y` default to the work's. With
    `own` the queries are the points themselves, and with `leave_out` each is left out in turn.
    """

    def __init__(
        self,
        work: Work,
        estimate: str | None = None,
        *,
        bandwidth: Any = None,
        y: np.ndarray | None = None,
        own: bool = False,
        leave_out: bool = False,
    ) -> None:
        self.work, self.y, self.own, self.leave_out = work, y, own or leave_out, leave_out
        self.estimate = estimate or ("pdf" if work.degree is None else "regression")
        self.h = work.h if bandwidth is None else bandwidth

    def __call__(self, result: Any) -> float:
        places, exact = self.expected
        return relative_error(np.reshape(result, (-1, exact.shape[1]))[places], exact)

    def evaluating(self, evaluate: Callable[[np.ndarray], Any]) -> float:
        """The error of a function, evaluated at the subset alone."""
        places, exact = self.expected
        return relative_error(evaluate(self.rows[places]), exact)

    @cached_property
    def rows(self) -> np.ndarray:
        work = self.work
        return work.X if self.own else work.queries.nodes() if work.nodes else work.queries

    @cached_property
    def expected(self) -> tuple[list[int], np.ndarray]:
        """The subset's places among the queries, and the exact values there."""
        work, places, values, pairs = self.work, [], [], 0
        for place in self.candidates():
            if pairs > MAX_PAIRS and len(places) >= 2:
                break
            near = self.near(place)
            places.append(place)
            values.append(np.ravel(self.exact(near, self.rows[[place]])))
            pairs += len(near) + work.n * work.d // 20
        return places, np.array(values)

    def candidates(self) -> np.ndarray:
        work, rng = self.work, self.work.rng(5)
        if self.own or not work.nodes:
            return rng.permutation(len(self.rows))[:MAX_QUERIES]
        # Most of a grid is empty, so take nodes next to observations.
        columns = rng.choice(work.X, MAX_QUERIES).T
        steps = list(map(np.searchsorted, work.queries.axes, columns, strict=True))
        return np.ravel_multi_index(steps, work.queries.shape, mode="clip")

    def near(self, place: int) -> np.ndarray:
        """The points that count at a query, so that the reference need not visit the rest."""
        u = (self.work.X - self.rows[place]) / self.h
        squares = np.einsum("ij,ij->i", u, u)
        if self.leave_out:
            squares[place] = np.inf
        reach = REACH.get(self.work.kernel, 1.001)
        # A polynomial can lean on very light points, so count from the 50th nearest.
        inner = np.sqrt(np.partition(squares, 50)[50])
        return np.flatnonzero(squares <= (inner + reach) ** 2)

    def exact(self, near: np.ndarray, query: np.ndarray) -> Any:
        work, function = self.work, getattr(reference, self.estimate)
        window = {"bandwidth": self.h, "kernel": work.kernel}
        if self.estimate in ("regression", "gradient"):
            y = work.y if self.y is None else self.y
            return function(work.X[near], y[near], query, degree=work.degree, **window)
        value = function(work.X[near], query, **window)
        share = len(near) / (work.n - self.leave_out)
        return {"pdf": value * share, "log_pdf": value + np.log(share)}.get(self.estimate, value)


def relative_error(result: Any, exact: Any) -> float:
    """Empty windows must agree; a NaN on one side only makes the error NaN."""
    result, exact = np.ravel(result), np.ravel(exact)
    differ = (result != exact) & ~(np.isnan(result) & np.isnan(exact))
    if not differ.any():
        return 0.0
    return float(abs(result[differ] - exact[differ]).max() / abs(exact[np.isfinite(exact)]).max())


def selection_error(work: Work) -> Callable[[Any], float]:
    """For a fitted model: the error of its estimate at the bandwidth that it chose."""

    def error(model: Any) -> float:
        evaluate = model.pdf if work.degree is None else model.predict
        return Check(work, bandwidth=model.bandwidth_).evaluating(evaluate)

    return error


def curve_error(work: Work, X: np.ndarray, y: np.ndarray) -> Callable[[Any], float]:
    """For a partially linear model of [z, x] and y: the error of g, given its beta."""

    def error(model: Any) -> float:
        rest = y - X[:, work.d :] @ model.coef_
        return Check(work, bandwidth=model.bandwidth_, y=rest).evaluating(model.g)

    return error
