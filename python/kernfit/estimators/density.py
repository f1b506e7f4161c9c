"""The kernel density estimator."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import DensityMixin, clone

from kernfit._checks import as_floats, as_integer
from kernfit._columns import Table, read_table, result_shape
from kernfit._types import Floats
from kernfit.bandwidth import Neighbors, Selection, select_density
from kernfit.density.bounds import read_bounds, require_inside, user_bounds
from kernfit.density.sampling import draw
from kernfit.estimators.base import Design, KernelEstimator, as_flag
from kernfit.estimators.density_state import DensityState
from kernfit.estimators.dispatch import accepts_dask
from kernfit.exceptions import warn
from kernfit.grid import Grid
from kernfit.inference.interval import Interval, as_generator, as_level


@accepts_dask
class KernelDensity(DensityMixin, KernelEstimator[DensityState]):  # type: ignore[misc]
    """Kernel density estimation, for continuous and categorical columns.

    Parameters
    ----------
    bandwidth : str, number, sequence or matrix, default "auto"
        A selector ("auto", "sheather_jones", "plugin", "silverman", "scott", "cv_ls" or "cv_ml"),
        one number, one entry per column (a timedelta for times, a lambda for categories), or a
        (d, d) matrix H for ``u = H^-1 (x_i - q)``. h is the support radius of a compact kernel and
        the standard deviation of the Gaussian.
    bounds : sequence or dict, optional
        One ``(low, high)`` per column, with None for an open side, or a dict of them by column.
        The data are mirrored about the bounds, and the density is 0 outside.
    adaptive : bool, default False
        Multiply each observation's bandwidth by ``(f / g) ** -0.5``, where f is the fixed-bandwidth
        density there and g its geometric mean.
    kernel : str, default "gaussian"
        A name from `kernfit.kernels`.
    product : bool, default False
        Multiply the columns' kernels, instead of applying the kernel to the norm of u.
    categorical : dict, optional
        Maps a column's name or index to "unordered" or "ordered". The text, boolean and category
        columns of a data frame need no entry.
    rtol : float, default 1e-9
        The relative error allowed for each query.
    n_threads : int, optional
        By default, the cores that the process may use.
    progress : bool or "auto", default "auto"
        Whether a long bandwidth search shows a progress bar.

    Attributes
    ----------
    bandwidth_ : ndarray
        One entry per column, or the matrix if that is not diagonal.
    bandwidth_score_ : float or None
        The selector's criterion at `bandwidth_`, if it has one. Lower is better.
    bandwidth_path_ : dict or None
        The "bandwidth" and "score" of every candidate that the selector tried.
    smoothed_away_ : list
        The columns whose bandwidth ended at its upper bound.
    n_features_in_ : int
    feature_names_in_ : ndarray
        Present if X had text column names.

    Examples
    --------
    >>> from kernfit import KernelDensity
    >>> KernelDensity(1.0, kernel="epanechnikov").fit([0.0, 1.0]).pdf([0.0, 0.5, 3.0])
    array([0.375 , 0.5625, 0.    ])
    """

    _state_type = DensityState

    def __init__(
        self,
        bandwidth: Any = "auto",
        *,
        bounds: Any = None,
        adaptive: bool = False,
        kernel: str = "gaussian",
        product: bool = False,
        categorical: Mapping[Any, Any] | None = None,
        rtol: float = 1e-9,
        n_threads: int | None = None,
        progress: bool | str = "auto",
    ) -> None:
        self.bandwidth = bandwidth
        self.bounds = bounds
        self.adaptive = adaptive
        self.kernel = kernel
        self.product = product
        self.categorical = categorical
        self.rtol = rtol
        self.n_threads = n_threads
        self.progress = progress

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Copy the observations, and select the bandwidth if it is not given.

        Parameters
        ----------
        X : array-like or data frame
            A row per observation. A 1-D array is one column.
        y : ignored
        sample_weight : array-like, optional
            Relative weights, none of them negative.
        """
        table = read_table(X)
        design, bounds, selection = self._prepare(table, sample_weight)
        stretch = None
        if as_flag(self.adaptive, "adaptive") and design.sample.d:
            pilot = design._replace(sample=design.sample.without_indexes())
            stretch = DensityState(pilot, bounds, table.flat).density.adaptive_stretch()
        state = DensityState(design, bounds, table.flat, stretch)
        return self._commit(state, design.layout.header, design.attributes(selection))

    def _prepare(
        self, table: Table, sample_weight: Any
    ) -> tuple[Design, Floats | None, Selection | None]:
        """The design at its final bandwidth, the bounds, and the selector's answer if one ran."""
        design = self._design(table, sample_weight, density=True)
        if (whitening := design.layout.whitening) is not None:
            h = np.abs(whitening.matrix.diagonal())
            if np.count_nonzero(whitening.matrix) == np.count_nonzero(h) == len(h):
                layout = design.layout._replace(whitening=None)
                sample = layout.sample(table, self.n_threads)
                design = design._replace(layout=layout, sample=sample, h=h)
        bounds = read_bounds(self.bounds, design.layout)
        if bounds is not None:
            require_inside(design.sample, bounds, design.layout)
        if design.selector is None:
            return design, bounds, None
        if isinstance(design.selector, Neighbors):
            raise ValueError(
                f"bandwidth is {design.selector!r}, whose density would not integrate to 1; "
                "pass adaptive=True for a bandwidth that follows the data"
            )
        selection = select_density(design.problem(self.progress), design.selector, bounds=bounds)
        return design.selected(selection), bounds, selection

    def pdf(self, X: Any) -> Floats:
        """The density at each row of X, or on a `Grid`.

        The error is within `rtol` of the value plus the peak that one average observation
        contributes. For smaller densities, use `score_samples`. Times count in seconds.
        """
        state = self._fitted()
        queries, shape = state.design.layout.queries(X)
        return state.density.pdf(queries).reshape(shape)

    def score_samples(self, X: Any) -> Floats:
        """The log density at each row of X, or on a `Grid`. It is accurate in the far tails."""
        return _log_pdf(self._fitted(), X)

    def score(self, X: Any, y: Any = None) -> float:
        """The sum of the log densities at X."""
        return float(self.score_samples(X).sum())

    def leave_one_out(self) -> Floats:
        """At each observation, the log density of all the others.

        A row takes its weight and its mirror images with it. Bandwidths stay as fitted.
        """
        return self._fitted().density.leave_one_out()

    def cdf(self, X: Any) -> Floats:
        """The distribution function of one continuous column, at X or on a `Grid`.

        X may hold infinities.
        """
        state = self._fitted()
        distribution = state.distribution
        layout = state.design.layout
        column = layout.header.align(X).column(0)
        column.require_present()
        at = layout.whiten(layout.coordinates(0, column)[:, None])[:, 0]
        return distribution.cdf(at).reshape(result_shape(X, len(at)))

    def ppf(self, p: Any) -> NDArray[Any]:
        """The quantiles of one continuous column: the least values where `cdf` reaches p.

        The result has p's shape, and holds times if the column does. 0 and 1 give the ends of the
        support, which may be infinite.
        """
        state, shares = self._fitted(), as_floats(p, "p")
        if not (valid := (shares >= 0) & (shares <= 1)).all():
            raise ValueError(f"p contains {shares[~valid][0]}; pass probabilities from 0 to 1")
        points = state.distribution.ppf(shares.ravel())[:, None]
        column = state.design.layout.user_columns(points)[0]
        quantiles: NDArray[Any] = column.reshape(shares.shape)[()]
        return quantiles

    def sample(self, n_samples: int = 1, random_state: Any = None) -> NDArray[Any]:
        """Random draws from the density.

        Parameters
        ----------
        n_samples : int, default 1
        random_state : int, numpy Generator or RandomState, optional

        Returns
        -------
        ndarray
            A row per draw, or one-dimensional if X was. Where columns hold labels or times, it is a
            structured array with a field per column, which `pdf` and data frame constructors take.
        """
        state, n_draws = self._fitted(), as_integer(n_samples, "n_samples", 0)
        return state.user_rows(draw(state.density, n_draws, as_generator(random_state)))

    def marginal(self, columns: Any) -> KernelDensity:
        """The fitted density of some columns, with the others integrated out exactly.

        That is possible for the Gaussian and for product kernels, and whenever only categorical
        columns go or stay. Dropping two continuous columns also turns a radial uniform kernel into
        the Epanechnikov, that into the biweight, and that into the triweight. Any other case is a
        ValueError.

        Parameters
        ----------
        columns : name, index or list of them
            The columns to keep, in the order wanted.
        """
        state = self._fitted()
        marginal = state.marginal(state.design.layout.header.positions(columns, "columns"))
        design, layout = marginal.design, marginal.design.layout
        attributes = design.attributes()
        model: KernelDensity = clone(self).set_params(
            bandwidth=attributes["bandwidth_"].copy(),
            kernel=design.kernel,
            bounds=user_bounds(marginal.bounds, layout),
            categorical={
                j: list(levels.values) if levels.ordered else "unordered"
                for j, levels in zip(layout.categorical, layout.levels, strict=True)
            }
            or None,
        )
        return model._commit(marginal, layout.header, attributes)

    def conditional_pdf(self, X: Any, given: Any) -> Floats:
        """The density of the other columns given some: the joint over ``marginal(given)``.

        It is accurate in the far tails, and NaN, with a warning, where that marginal is 0.

        Parameters
        ----------
        X : array-like, data frame or Grid
            Values for all columns.
        given : name, index or list of them
            The columns to condition on.
        """
        state = self._fitted()
        positions = tuple(sorted(state.design.layout.header.positions(given, "given")))
        marginal = state.marginal(positions)
        if isinstance(X, Grid):
            joint = _log_pdf(state, X)
            shape = [size if j in positions else 1 for j, size in enumerate(X.shape)]
            base = _log_pdf(marginal, Grid(*(X.axes[j] for j in positions))).reshape(shape)
        else:
            table = state.design.layout.header.align(X)
            joint, base = _log_pdf(state, table), _log_pdf(marginal, table.select(positions))
        with np.errstate(invalid="ignore", over="ignore"):
            result = np.exp(joint - base)
        if undefined := np.count_nonzero(np.isnan(result)):
            warn(
                f"{undefined} of {result.size} queries give NaN, as the density of the given "
                "columns is 0 there; a larger bandwidth reaches farther"
            )
        return result

    def interval(self, X: Any, level: float = 0.95) -> Interval:
        """Pointwise confidence intervals for the true density, at X or on a `Grid`.

        They are built around a bias-corrected estimate, and are not symmetric: the lower limit is
        never negative, and far from all data the upper one allows for a few unseen observations.

        Returns
        -------
        Interval
            With the arrays `estimate`, `bias` (``pdf(X) - estimate``), `se`, `lower` and `upper`.
        """
        state = self._fitted()
        queries, shape = state.design.layout.queries(X)
        return state.intervals.at(queries, as_level(level)).reshaped(shape)

    def plot(self, ax: Any = None, **options: Any) -> Any:
        """Draw the density, and return the matplotlib Axes. See `kernfit.plotting.plot_density`."""
        from kernfit.plotting import plot_density

        return plot_density(self, ax, **options)

    def plot_selection(self, ax: Any = None) -> Any:
        """Draw the selector's criterion against the bandwidth, and return the matplotlib Axes."""
        from kernfit.plotting import plot_selection

        return plot_selection(self, ax)


def _log_pdf(state: DensityState, X: Any) -> Floats:
    queries, shape = state.design.layout.queries(X)
    return state.density.log_pdf(queries).reshape(shape)
