"""Bandwidth selection for kernel density estimates."""

from dataclasses import replace
from functools import partial

import numpy as np

from kernfit import kernels
from kernfit._engine import serial_blas
from kernfit._types import Floats
from kernfit.bandwidth.columns import deviations, robust_deviations
from kernfit.bandwidth.density_errors import LeastSquares, Likelihood
from kernfit.bandwidth.density_plugin import normal_reference, plug_in, sheather_jones
from kernfit.bandwidth.design import Design
from kernfit.bandwidth.problem import Problem, Selection, selector_name
from kernfit.bandwidth.progress import Progress
from kernfit.bandwidth.rows import groups_of, originals, usable
from kernfit.bandwidth.search import Search
from kernfit.bandwidth.space import Space
from kernfit.exceptions import warn

SELECTORS = ("auto", "sheather_jones", "plugin", "silverman", "scott", "cv_ls", "cv_ml")

# "auto" estimates curvature in up to this many columns. Beyond, the estimates are mostly noise.
_PLUG_IN_COLUMNS = 3
# Ties matter once this share of the rows repeat an earlier value.
_MANY_TIES = 0.2
# In several columns, cross-validation keeps a tied column above this share of a usual bandwidth.
_TIED_FLOOR = 0.3


@serial_blas()
def select_density(problem: Problem, method: str, *, bounds: Floats | None = None) -> Selection:
    """The bandwidths that `method` gives the sample's density. `bounds` is (d, 2), or None."""
    method = selector_name(method, SELECTORS)
    problem = usable(problem)[0]
    if bounds is not None and not np.isfinite(bounds).any():
        bounds = None
    if method in ("cv_ls", "cv_ml"):
        return _cross_validate(Design(problem), method, bounds)
    h = _by_rule(problem, method, bounds)
    if not problem.levels:
        return Selection(h, np.empty(0))
    design = Design(problem)
    with Progress(problem.progress) as progress:
        space = Space(design, density=True, h=h)
        return Search(space, partial(LeastSquares, design, bounds), progress).run()


def _by_rule(problem: Problem, method: str, bounds: Floats | None) -> Floats:
    """h by a formula or a plug-in, from the continuous columns alone."""
    d = problem.sample.d
    if d == 0:
        return np.empty(0)
    rate: float = problem.n_effective ** (-1 / (d + 4))
    if method == "scott":
        h = deviations(problem) * rate
    elif method == "silverman":
        # The normal reference's constant in d columns, scaled to be 0.9 in one.
        h = robust_deviations(problem) * (0.9 * (4 / (d + 2)) ** (1 / (d + 4)) / (4 / 3) ** 0.2)
        h *= rate
    else:
        design = _without_copies(Design(problem))
        if method == "auto" and d > _PLUG_IN_COLUMNS:
            h = normal_reference(design)
        else:
            h = (sheather_jones if d == 1 and method != "plugin" else plug_in)(design, bounds)
    return h * kernels.get(problem.kernel).gaussian_ratio(d, problem.product)


def _cross_validate(design: Design, method: str, bounds: Floats | None) -> Selection:
    """Ties reward h = 0 without limit, so the answer is the best minimum short of that descent."""
    problem = design.problem
    tied = [problem.labels[j] for j, c in enumerate(design.columns) if c.tied >= _MANY_TIES]
    design = _without_copies(design)
    floor = np.array([column.gap / 4 for column in design.columns])
    if len(problem.labels) > 1:
        has_ties = [column.tied >= _MANY_TIES for column in design.columns]
        floor = np.where(has_ties, np.maximum(2 * floor, _TIED_FLOOR * design.pilot), floor)
    criterion_on = partial(LeastSquares if method == "cv_ls" else Likelihood, design, bounds)
    with Progress(problem.progress) as progress:
        search = Search(Space(design, density=True, floor=floor), criterion_on, progress)
        search.scan()
        has_minimum = len(problem.labels) > 1 or design.d == 0 or search.forget_last_descent()
        selection = search.refine() if has_minimum else None
    design.report_isolated()
    if tied or selection is None:
        outcome = (
            "it has no other minimum, so the Sheather-Jones bandwidth is used"
            if selection is None
            else "the search kept away from there"
        )
        warn(
            f"column {', '.join(tied or problem.labels)} has ties, which make {method!r} improve "
            f"without limit as the bandwidth shrinks to 0; {outcome}"
        )
    return selection or Selection(_by_rule(problem, "auto", bounds), np.empty(0))


def _without_copies(design: Design) -> Design:
    """One of each set of equal rows, if there are many and rounding cannot have made them equal."""
    columns, problem = design.columns, design.problem
    if all(column.rounded for column in columns) or min(c.tied for c in columns) == 0:
        return design
    groups = groups_of(problem, slice(None))
    if groups.max() + 1 > (1 - _MANY_TIES) * design.n:
        return design
    first, totals = originals(groups, problem.weights)
    if problem.weights is None:
        return Design(problem.take(first))
    means = totals / np.bincount(groups)[groups[first]]
    return Design(replace(problem.take(first), weights=means / means.mean()))
