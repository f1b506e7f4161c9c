"""The kernel regression estimator."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any, Self

from scipy.sparse import csr_array
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from kernfit import inference
from kernfit._checks import as_degree, as_number
from kernfit._columns import read_clusters, read_table, read_targets, read_weights
from kernfit._types import Floats
from kernfit.bandwidth import find_clusters, select_regression
from kernfit.estimators.base import KernelEstimator
from kernfit.estimators.dispatch import accepts_dask
from kernfit.estimators.regression_state import RegressionState, Settings

# About 1.2 GB as a sparse matrix.
MAX_WEIGHTS = 100_000_000


@accepts_dask
class KernelRegression(RegressorMixin, KernelEstimator[RegressionState]):  # type: ignore[misc]
    """Nadaraya-Watson and local polynomial regression, on continuous and categorical columns.

    Parameters
    ----------
    bandwidth : str, number, sequence, dict, matrix or Neighbors, default "cv"
        A selector ("cv", "aicc", "plugin", "rule_of_thumb" or `Neighbors`), one number, one entry
        per column (a timedelta for times, a lambda for categories), or a (d, d) matrix H for
        ``u = H^-1 (x_i - q)``. h is the support radius of a compact kernel and the standard
        deviation of the Gaussian.
    degree : int, default 0
        The degree of the local polynomial in the continuous columns, 0 to 3. A window that cannot
        identify the value uses a lower one, with a warning.
    trim : float, optional
        The estimate is 0 where the kernel sum is at most this.
    ridge : float, default 0
        Added to the kernel sum, as one more observation y = 0 of this weight. It shrinks the
        estimate toward 0, so centre y first. It needs `degree=0`.
    fill_value : float, optional
        The estimate in an empty or trimmed window. By default an empty window gives NaN, with a
        warning, and a trimmed one 0.
    kernel : str, default "gaussian"
        A name from `kernfit.kernels`.
    product : bool, default False
        Multiply the columns' kernels, instead of applying the kernel to the norm of u.
    categorical : dict, optional
        Maps a column's name or index to "unordered", "ordered" or its levels in order. Text,
        boolean and category columns need no entry.
    rtol : float, default 1e-9
        The relative error allowed for each query.
    n_threads : int, optional
        By default, the cores that the process may use.
    progress : bool or "auto", default "auto"
        Whether a long bandwidth search shows a progress bar.

    Attributes
    ----------
    bandwidth_ : ndarray or Neighbors
        One entry per column, the matrix, or `Neighbors` with k filled in.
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
    >>> from kernfit import KernelRegression
    >>> KernelRegression(1.0, kernel="uniform").fit([0, 1, 2], [1, 2, 6]).predict([0.5, 1.0])
    array([1.5, 3. ])
    """

    _state_type = RegressionState

    def __init__(
        self,
        bandwidth: Any = "cv",
        *,
        degree: int = 0,
        trim: float | None = None,
        ridge: float = 0.0,
        fill_value: float | None = None,
        kernel: str = "gaussian",
        product: bool = False,
        categorical: Mapping[Any, Any] | None = None,
        rtol: float = 1e-9,
        n_threads: int | None = None,
        progress: bool | str = "auto",
    ) -> None:
        self.bandwidth = bandwidth
        self.degree = degree
        self.trim = trim
        self.ridge = ridge
        self.fill_value = fill_value
        self.kernel = kernel
        self.product = product
        self.categorical = categorical
        self.rtol = rtol
        self.n_threads = n_threads
        self.progress = progress

    def fit(self, X: Any, y: Any, sample_weight: Any = None, cluster: Any = None) -> Self:
        """Copy the observations, and select the bandwidth if it is not given.

        Parameters
        ----------
        X : array-like or data frame
            A row per observation. A 1-D array is one column.
        y : array-like of shape (n,) or (n, c)
            Several columns share one bandwidth, and add a last axis to every result.
        sample_weight : array-like of shape (n,), optional
            Relative weights, none of them negative.
        cluster : array-like of shape (n,) or False, optional
            Labels of groups within which errors may be correlated. A selector leaves whole groups
            out, and intervals allow for them. By default a selector looks for rows that share a
            value of X and a shock in y, and warns if it finds them. False says there are none.
        """
        degree, ridge, trim, _ = settings = self._settings()
        design, selection = self._design(read_table(X), sample_weight), None
        targets: Any = y if y is None else read_table(y, "y")
        values, flat = read_targets(targets, design.sample.n, self.n_threads)
        clusters = None if cluster is False else read_clusters(cluster, design.sample.n)
        if design.selector is not None:
            if cluster is None:
                clusters = find_clusters(design.problem(self.progress), values)
            problem = design.problem(self.progress, clusters)
            selection = select_regression(
                problem, values, design.selector, degree=degree, ridge=ridge, trim=trim
            )
            design = design.selected(selection)
        prefix = "" if targets.named else "y"
        names = ("y",) if flat and prefix else tuple(f"{prefix}{j}" for j in targets.labels)
        y_shape = () if flat else values.shape[1:]
        state = RegressionState(design, settings, values, y_shape, names, clusters)
        return self._commit(state, design.layout.header, design.attributes(selection))

    def predict(self, X: Any) -> Floats:
        """The estimate at each row of X, or on a `Grid`, whose shape the result then has."""
        state = self._fitted()
        smoother, queries, shape = state.locate(X)
        return smoother.predict(queries, state.settings.fill_value).reshape(shape + state.y_shape)

    def gradient(self, X: Any) -> Floats:
        """The slope along each continuous column, as (m, d); per second for times.

        At degree 0 it is the derivative of the fitted curve, and above that the slope of the local
        polynomial. It is NaN, with a warning, where the window does not identify it.
        """
        state = self._fitted()
        smoother, queries, shape = state.locate(X)
        slopes = state.design.layout.user_slopes(smoother.slopes(queries))
        return slopes.reshape(*shape, smoother.sample.d, *state.y_shape)

    def leave_one_out(self) -> Floats:
        """At each observation, the estimate from all the others. The bandwidth stays as fitted."""
        state = self._fitted()
        kept = state.smoother.loo
        fit = kept._replace(value=kept.value.copy())
        return state.smoother.filled(fit, state.settings.fill_value).reshape(-1, *state.y_shape)

    def weights(self, X: Any) -> csr_array:
        """The smoother matrix, (m, n), whose product with y is `predict(X)`.

        Entries that total less than `rtol` of their row are left out. Rows sum to 1, except with a
        ridge; empty and trimmed windows have no entries. More than 100 million is a ValueError.
        """
        smoother, queries, shape = self._fitted().locate(X)
        entries = smoother.fit.weights(queries, MAX_WEIGHTS)
        smoother.report(smoother.fit.at(queries), "no weights")
        return csr_array(entries, shape=(math.prod(shape), smoother.sample.n))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R squared, averaged over the columns of y. NaN if an empty window gave NaN."""
        predicted = self.predict(X)
        values, _ = read_targets(y, len(predicted), self.n_threads)
        if math.isnan(predicted.sum()):
            return math.nan
        weights = read_weights(sample_weight, len(values))
        return float(r2_score(values, predicted, sample_weight=weights))

    def conditional_variance(self, X: Any) -> Floats:
        """The variance of y at each row of X: a smooth of the squared leave-one-out residuals."""
        state = self._fitted()
        smoother, queries, shape = state.locate(X)
        return inference.conditional_variance(smoother, queries).reshape(shape + state.y_shape)

    def interval(
        self,
        X: Any,
        level: float = 0.95,
        *,
        method: str = "bias_corrected",
        simultaneous: bool = False,
        cluster: Any = None,
        random_state: Any = 0,
    ) -> inference.Interval:
        """Confidence intervals for the true curve, at X or on a `Grid`.

        Parameters
        ----------
        X : array-like, data frame or Grid
        level : float, default 0.95
        method : {"bias_corrected", "undersmoothed"}, default "bias_corrected"
            The first is centred on the local polynomial of degree max(2, degree + 1), not on
            `predict(X)`. The second is the classical interval, for interior points.
        simultaneous : bool, default False
            Whether the level is to hold at all queries at once.
        cluster : array-like of shape (n,) or False, optional
            For each observation, the label of a group within which errors may be correlated. By
            default the clusters of `fit`, if it had any. False treats the rows as independent.
        random_state : int or numpy Generator, default 0
            Seeds the bootstrap of a simultaneous band.

        Returns
        -------
        Interval
            With the arrays `estimate`, `bias`, `se`, `lower` and `upper`, shaped as by `predict`.
        """
        state = self._fitted()
        smoother, queries, shape = state.locate(X)
        cluster = state.cluster_labels(cluster)
        options = {"simultaneous": simultaneous, "cluster": cluster, "random_state": random_state}
        interval = inference.regression_interval(smoother, queries, level, method=method, **options)
        return interval.reshaped(shape + state.y_shape)

    def gradient_interval(
        self,
        X: Any,
        level: float = 0.95,
        *,
        simultaneous: bool = False,
        cluster: Any = None,
        random_state: Any = 0,
    ) -> inference.Interval:
        """Bias-corrected intervals for the slopes, shaped as by `gradient`. See `interval`."""
        state = self._fitted()
        if state.design.layout.whitening is not None:
            raise ValueError(
                "bandwidth is a matrix, for which slopes have no interval; pass one bandwidth per "
                "column, or use average_effects()"
            )
        smoother, queries, shape = state.locate(X)
        cluster = state.cluster_labels(cluster)
        options = {"simultaneous": simultaneous, "cluster": cluster, "random_state": random_state}
        interval = inference.gradient_interval(smoother, queries, level, **options)
        return interval.reshaped((*shape, smoother.sample.d, *state.y_shape))

    def average_effects(self, level: float = 0.95, *, cluster: Any = None) -> inference.Effects:
        """Each column's effect on y, averaged over the observations, with confidence intervals.

        A continuous column gives its mean slope, and a categorical one the contrast of each level
        with the first. `level` and `cluster` are as in `interval`.
        """
        state = self._fitted()
        layout, cluster = state.design.layout, state.cluster_labels(cluster)
        effects = inference.average_effects(state.smoother, layout, level, cluster=cluster)
        return effects.reshaped((-1, *state.y_shape))

    def plot(self, ax: Any = None, **options: Any) -> Any:
        """Draw the fit, and return the matplotlib Axes. See `kernfit.plotting.plot_regression`."""
        from kernfit.plotting import plot_regression

        return plot_regression(self, ax, **options)

    def plot_selection(self, ax: Any = None) -> Any:
        """Draw the selector's criterion against the bandwidth, and return the matplotlib Axes."""
        from kernfit.plotting import plot_selection

        return plot_selection(self, ax)

    def _settings(self) -> Settings:
        ridge, fill_value = as_number(self.ridge, "ridge"), self.fill_value
        if not (fill_value is None or isinstance(fill_value, Real)):
            raise ValueError(f"fill_value is {fill_value!r}; pass a number or None")
        return Settings(
            as_degree(self.degree, ridge),
            ridge,
            None if self.trim is None else as_number(self.trim, "trim"),
            None if fill_value is None else float(fill_value),
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
