"""The partially linear model, y = x'beta + g(z) + e."""

from collections.abc import Mapping
from typing import Any, Self

from sklearn.base import RegressorMixin

from kernfit._checks import as_degree, as_number
from kernfit._columns import read_table
from kernfit._types import Floats
from kernfit.estimators.base import KernelEstimator, as_flag
from kernfit.estimators.dispatch import accepts_dask
from kernfit.estimators.partially_linear_fit import (
    Setup,
    fit_in_memory,
    response_name,
    with_response,
)
from kernfit.estimators.partially_linear_state import PartialState, shown_bandwidth
from kernfit.grid import Grid
from kernfit.inference import Interval
from kernfit.partial import specification
from kernfit.partial.settings import Settings, as_cov_type
from kernfit.partial.summary import Summary


@accepts_dask
class PartiallyLinear(RegressorMixin, KernelEstimator[PartialState]):  # type: ignore[misc]
    """The model y = x'beta + g(z) + e, with g estimated by kernel regression.

    With a given bandwidth this is Robinson's estimator: least squares of y on x after each has
    been smoothed on z and replaced by its residuals. With a selector, each regressor's residuals at
    its own bandwidth serve as instruments for those at the bandwidth of y - x'beta.

    Parameters
    ----------
    smooth : name, index, or list of them
        The columns of X that are z. The others are x; categorical ones become indicators.
    bandwidth : str, float, array-like or Neighbors, default "cv"
        A selector of `KernelRegression`, one number, or one entry per column of `smooth`.
    degree : int, default 1
        The degree of the local polynomial, 0 to 3.
    leave_one_out : bool, default True
        Whether each row is left out of its own smooth when beta is estimated.
    trim : float, optional
        Rows whose kernel sum is at most this are left out of beta. By default isolated rows are:
        those whose leave-one-out window is empty, cannot identify the degree, or has weights whose
        squares sum to more than 1.
    ridge : float, default 0
        Added to the kernel sum, which shrinks each smooth toward 0. It needs `degree=0`, and makes
        beta depend on the origins of y and x, so centre them first.
    cov_type : {"HC1", "HC0", "HC3", "classical"}, default "HC1"
        The covariance of beta, unless `fit` is given `cluster`.
    kernel : str, default "gaussian"
        A name from `kernfit.kernels`.
    product : bool, default False
        Whether to multiply one kernel per column, rather than apply one to the distance.
    categorical : dict, optional
        Maps a column's name or index to "unordered", "ordered" or its levels in order.
    rtol : float, default 1e-9
        The relative accuracy of the kernel sums.
    n_threads : int, optional
        By default, every core that the process may use.
    progress : "auto" or bool, default "auto"
        Whether a long bandwidth search shows a progress bar.

    Attributes
    ----------
    coef_, se_, pvalues_ : ndarray of shape (k,)
        Beta, its standard errors, and two-sided p-values from Student's t.
    coef_names_ : list of str
        The regressors' names, such as "educ" and "region[south]", or "x0", "x1", ...
    cov_ : ndarray of shape (k, k)
        The covariance of beta.
    surviving_share_ : ndarray of shape (k,)
        The share of each regressor's variance that is left after smoothing on z.
    n_trimmed_ : int
        The rows of positive weight that were left out of beta.
    bandwidth_ : ndarray or Neighbors
        The bandwidth of g, one entry per column of `smooth`.
    x_bandwidths_ : list
        Each regressor's own bandwidth, in the form of `bandwidth_`.
    bandwidth_score_, bandwidth_path_, smoothed_away_
        The search for `bandwidth_`, as in `KernelRegression`.
    """

    _state_type = PartialState

    def __init__(
        self,
        smooth: Any,
        bandwidth: Any = "cv",
        *,
        degree: int = 1,
        leave_one_out: bool = True,
        trim: float | None = None,
        ridge: float = 0.0,
        cov_type: str = "HC1",
        kernel: str = "gaussian",
        product: bool = False,
        categorical: Mapping[Any, Any] | None = None,
        rtol: float = 1e-9,
        n_threads: int | None = None,
        progress: bool | str = "auto",
    ) -> None:
        self.smooth = smooth
        self.bandwidth = bandwidth
        self.degree = degree
        self.leave_one_out = leave_one_out
        self.trim = trim
        self.ridge = ridge
        self.cov_type = cov_type
        self.kernel = kernel
        self.product = product
        self.categorical = categorical
        self.rtol = rtol
        self.n_threads = n_threads
        self.progress = progress

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        *,
        sample_weight: Any = None,
        cluster: Any = None,
        **params: Any,
    ) -> Self:
        """Fit a model such as ``"lwage ~ educ + C(region) | exper"``. Needs formulaic.

        The fitted model's `predict` takes tables like `data`. A formula runs as Python code, so
        pass only text that you trust.

        Parameters
        ----------
        formula : str
            The response, the linear terms, and after ``|`` the columns to smooth.
        data : data frame or dict of columns
        sample_weight, cluster : array-like or str, optional
            As in `fit`, or the name of a column of `data`.
        **params
            The constructor's arguments, but for `smooth`.
        """
        from kernfit.partial.formula import ModelFormula

        table = read_table(data, "data")
        parsed = ModelFormula.learn(formula, table)
        if parsed.categorical:
            params["categorical"] = parsed.categorical | dict(params.get("categorical") or {})
        sample_weight, cluster = (
            table.select([table.position(value, name)]) if isinstance(value, str) else value
            for name, value in (("sample_weight", sample_weight), ("cluster", cluster))
        )
        model = cls(list(parsed.z(table)), **params)
        ((response, y),) = parsed.y(table).items()
        X: Any = read_table(parsed.columns(table), "data")
        setup = Setup.of(model, model._settings(), X, sample_weight, response, parsed)
        # Each form of the regressors is let go as soon as the next exists.
        X = setup.roles.x(X)
        X = with_response(X, y)
        fitted = fit_in_memory(setup, X, cluster)
        parsed.copy_columns()
        return model._commit(*fitted)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, cluster: Any = None) -> Self:
        """Estimate beta and its covariance.

        Parameters
        ----------
        X : array-like or data frame of shape (n, columns)
            The columns of x and z.
        y : array-like of shape (n,)
        sample_weight : array-like of shape (n,), optional
            Relative weights, for the smoothers and the final step alike.
        cluster : array-like of shape (n,), optional
            Labels of groups within which errors may be correlated.
        """
        settings, table = self._settings(), read_table(X)
        setup = Setup.of(self, settings, table, sample_weight, response_name(y))
        columns = with_response(setup.roles.x(table), y)
        return self._commit(*fit_in_memory(setup, columns, cluster))

    def _settings(self) -> Settings:
        ridge = as_number(self.ridge, "ridge")
        return Settings(
            as_degree(self.degree, ridge),
            ridge,
            None if self.trim is None else as_number(self.trim, "trim"),
            as_flag(self.leave_one_out, "leave_one_out"),
            as_cov_type(self.cov_type),
        )

    def g(self, Z: Any) -> Floats:
        """The smooth of y - x'beta on z, which carries the intercept.

        Parameters
        ----------
        Z : array-like, data frame or Grid
            The columns of `smooth`, in that order or by name; or all columns of X.

        Returns
        -------
        ndarray of shape (m,), or the grid's shape
            NaN, with a warning, where a window is empty.
        """
        state = self._fitted()
        queries, shape, tables = state.queries(Z)
        return state.curve.values(queries, tables).reshape(shape)

    def predict(self, X: Any) -> Floats:
        """x'beta + g(z) for rows with the columns seen at fit, or on a `Grid` over all of them."""
        state = self._fitted()
        x, z = state.roles.split(X)
        queries, _, tables = state.design.layout.regression_queries(z, state.design.lambdas)
        values: Floats = x @ state.estimate.coef + state.curve.values(queries, tables)
        return values.reshape(X.shape) if isinstance(X, Grid) else values

    def conf_int(self, level: float = 0.95) -> Floats:
        """The lower and upper confidence limits of each coefficient, as (k, 2)."""
        return self._fitted().estimate.conf_int(level)

    def interval(
        self, Z: Any, level: float = 0.95, *, simultaneous: bool = False, random_state: Any = 0
    ) -> Interval:
        """A bias-corrected confidence interval for g, which allows for the error in beta.

        It uses the clusters given to `fit`. g is the mean of y at x = 0, so the interval is wide
        when 0 lies far from the data; centre x for the curve of a typical row.

        Parameters
        ----------
        Z : array-like, data frame or Grid
            As in `g`.
        level : float, default 0.95
        simultaneous : bool, default False
            Whether the level is to hold at all queries at once.
        random_state : int or numpy.random.Generator, default 0
            Seeds the bootstrap of a simultaneous band.

        Returns
        -------
        Interval
            Centred on the local polynomial of degree max(2, degree + 1), not on `g(Z)`.
        """
        state = self._fitted()
        queries, shape, tables = state.queries(Z)
        options = {"simultaneous": simultaneous, "random_state": random_state}
        return state.curve.interval(queries, tables, level, **options).reshaped(shape)

    def polynomial_test(
        self, degree: int = 1, *, draws: int = 999, random_state: Any = 0
    ) -> specification.PolynomialTest:
        """Test whether g is a polynomial, by the wild bootstrap of Härdle and Mammen.

        The null model is least squares on x, on all terms up to `degree` in the continuous columns
        of z, and on indicators of the categorical ones. Its residuals are smoothed at the given
        bandwidth or, if a selector chose that, at Scott's rule. Clusters are drawn as wholes.

        Parameters
        ----------
        degree : int, default 1
            0 tests whether the continuous columns of z matter at all, 1 whether g is linear.
        draws : int, default 999
        random_state : int or numpy.random.Generator, default 0

        Returns
        -------
        PolynomialTest
            With `statistic` and `pvalue`.
        """
        state = self._fitted()
        smoother, cluster = state.curve.model.smoother, state.inputs.cluster
        if state.inputs.own:
            h, lambdas = specification.rule_bandwidth(smoother, state.estimate.n_effective)
            design = state.design._replace(h=h, lambdas=lambdas, neighbors=None)
            smoother = smoother.with_(window=design.window())
        return specification.polynomial_test(smoother, cluster, degree, draws, random_state)

    def summary(self, level: float = 0.95) -> Summary:
        """The table of coefficients, for `print`, a notebook, or its `to_frame` method."""
        state = self._fitted()
        design, inputs, estimate = state.design, state.inputs, state.estimate
        facts = {
            "Response": inputs.response,
            "Smoother": inputs.settings.describe(design.kernel),
            "Bandwidth": shown_bandwidth(design) + (", selected" if inputs.own else ""),
        }
        return Summary(estimate, state.roles.terms.names, self.n_trimmed_, facts, level)

    def plot(self, ax: Any = None, **options: Any) -> Any:
        """Draw g with its band and the partial residuals y - x'beta. Needs matplotlib.

        The options are those of `kernfit.plotting.plot_partially_linear`.
        """
        from kernfit.plotting import plot_partially_linear

        return plot_partially_linear(self, ax, **options)

    def plot_selection(self, ax: Any = None) -> Any:
        """Draw the criterion at each bandwidth that the search for g tried. Needs matplotlib."""
        from kernfit.plotting import plot_selection

        return plot_selection(self, ax)
