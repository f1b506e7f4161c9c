"""Runs an estimator's method when its arguments, or its training data, are Dask collections."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from kernfit._checks import is_dask
from kernfit._types import Floats
from kernfit.dask.data import aligned, raw_weights, read_values
from kernfit.dask.density import fit_density
from kernfit.dask.partially_linear import fit_partially_linear
from kernfit.dask.partitions import Partitions, compute, constant, task
from kernfit.dask.regression import fit_regression
from kernfit.estimators.density import KernelDensity
from kernfit.estimators.dispatch import OnDask
from kernfit.estimators.regression import KernelRegression

# With a model in memory, these give an array with a row for each row of their first argument.
ROW_BY_ROW = (
    "predict",
    "gradient",
    "conditional_variance",
    "g",
    "pdf",
    "score_samples",
    "cdf",
    "conditional_pdf",
)
# These read no data, so they run as they are.
WITHOUT_DATA = ("conf_int", "summary", "plot_selection")


def run(
    model: Any, method: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """The result of ``method(model, *args, **kwargs)``, without collecting any collection."""
    bound = inspect.signature(method).bind(model, *args, **kwargs)
    bound.apply_defaults()
    name, arguments = method.__name__, list(bound.args[1:])
    if name == "fit":
        return _fit(model, *arguments)
    state = model._fitted()
    if name == "score":
        return _score(model, *arguments)
    if name in WITHOUT_DATA:
        return method(model, *args, **kwargs)
    if isinstance(state, OnDask):
        if hasattr(state, name):
            return getattr(state, name)(*arguments, **bound.kwargs)
        raise ValueError(
            f"{name} is not offered for a model fitted on Dask data; fit a sample in memory"
        )
    if name not in ROW_BY_ROW or not is_dask(arguments[0]):
        raise ValueError(f"{name} does not take Dask collections; compute its arguments first")
    return _row_by_row(model, name, *arguments, **bound.kwargs)


def _fit(model: Any, *arguments: Any) -> Any:
    if isinstance(model, KernelDensity):
        return fit_density(model, *arguments)
    if isinstance(model, KernelRegression):
        return fit_regression(model, *arguments)
    return fit_partially_linear(model, *arguments)


def _row_by_row(model: Any, name: str, X: Any, *others: Any, **options: Any) -> Any:
    """Workers get a copy of the model as it is now, which a later fit does not change."""
    frozen = object.__new__(type(model))
    vars(frozen).update(vars(model))
    shared, rows = constant(frozen), Partitions.of(X, "X")
    return rows.mapped(partial(_call, name=name, others=others, options=options), shared)


def _call(X: Any, model: Any, name: str, others: tuple[Any, ...], options: dict[str, Any]) -> Any:
    return getattr(model, name)(X, *others, **options)


def _score(model: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
    """The log likelihood of a density, else R^2 averaged over the columns of y."""
    if isinstance(model, KernelDensity):
        return float(model.score_samples(X).sum())
    fitted = Partitions.of(model.predict(X), "X")
    targets, weights = aligned(fitted, y=y, sample_weight=sample_weight)
    if targets is None:
        raise ValueError("y is None; pass the true values")
    parts = zip(
        fitted.parts, targets.parts, (weights or targets).parts, fitted.lengths, strict=True
    )
    tasks = [task(_squares, a, b, w if weights else None) for a, b, w, length in parts if length]
    weight, mean, within, error = np.moveaxis(np.array(compute(tasks)), 1, 0)
    between = weight * (mean - np.average(mean, axis=0, weights=weight)) ** 2
    total, error = (within + between).sum(axis=0), error.sum(axis=0)
    # As in scikit-learn, a constant y scores 1 if it is met and 0 if not.
    unexplained = np.divide(error, total, out=np.sign(error), where=total > 0)
    return float(1 - unexplained.mean())


def _squares(fitted: Floats, y: Any, sample_weight: Any) -> Floats:
    """For each column of y: the weight, the mean, the squares about it and the squared errors."""
    values = read_values(y, "y")
    weights = np.ones(len(values)) if sample_weight is None else raw_weights(sample_weight)
    total = np.full(values.shape[1], weights.sum())
    mean = weights @ values / (weights.sum() or 1.0)
    errors = values - fitted.reshape(values.shape)
    return np.array([total, mean, weights @ (values - mean) ** 2, weights @ errors**2])
