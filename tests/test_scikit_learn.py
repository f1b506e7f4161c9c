"""The three estimators inside scikit-learn and the tools built on it."""

import doubleml
import joblib
import numpy as np
import pandas as pd
import pytest
import threadpoolctl
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from kernfit import KernelDensity, KernelRegression, Neighbors, PartiallyLinear

rng = np.random.default_rng(4)
X = rng.normal(size=(240, 2)) * [1, 50]
Y = np.sin(2 * X[:, 0]) + X[:, 1] / 50 + 0.2 * rng.normal(size=240)

GIVEN = [KernelRegression(0.5), KernelDensity(0.5), PartiallyLinear([0], 0.5)]
SELECTED = [KernelRegression(), KernelDensity(), PartiallyLinear([0])]
EACH = pytest.mark.parametrize("model", GIVEN, ids=lambda model: type(model).__name__)


def declared_exceptions(model):
    if isinstance(model, PartiallyLinear):
        reason = "its 15 distinct rows cannot identify 29 linear coefficients"
        return {"check_sample_weight_equivalence_on_dense_data": reason}
    return {"check_fit1d": "a 1-D X is one column"}


def evaluate(model, data):
    return model.predict(data) if hasattr(model, "predict") else model.score_samples(data)


# The checks' tiny, tied samples earn warnings about bandwidths and degrees.
@pytest.mark.filterwarnings("ignore::kernfit.KernfitWarning")
@parametrize_with_checks([*GIVEN, *SELECTED], expected_failed_checks=declared_exceptions)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_whole_weights_act_as_repeated_rows_in_an_identified_partially_linear_model():
    counts = np.arange(240) % 3
    model = PartiallyLinear([0], 0.5, leave_one_out=False)
    repeated = clone(model).fit(X.repeat(counts, axis=0), Y.repeat(counts))
    assert_allclose(model.fit(X, Y, counts).predict(X), repeated.predict(X), atol=1e-7)


@EACH
def test_in_a_pipeline(model):
    scaled = (X - X.mean(axis=0)) / X.std(axis=0)
    pipeline = make_pipeline(StandardScaler(), clone(model)).fit(X, Y)
    assert_allclose(evaluate(pipeline, X), evaluate(clone(model).fit(scaled, Y), scaled), atol=1e-8)


@EACH
def test_a_grid_search_prefers_the_sensible_bandwidth(model):
    search = GridSearchCV(model, {"bandwidth": [0.4, 40.0]}, cv=3, error_score="raise")
    assert search.fit(X / [1, 50], Y).best_params_ == {"bandwidth": 0.4}


def test_cross_validation_of_a_data_frame_with_a_rare_level():
    frame = pd.DataFrame({"x": X[:, 0], "side": np.where(X[:, 1] > 0, "up", "down")})
    frame.loc[0, "side"] = "rare"
    scores = cross_val_score(KernelRegression([0.3, 0.05]), frame, Y, cv=KFold(3))
    assert scores.min() > 0.5


def test_a_clone_has_the_parameters_but_not_the_fit():
    model = KernelRegression(Neighbors(9), categorical={}, degree=1).fit(X, Y)
    assert clone(model).get_params() == model.get_params()
    with pytest.raises(NotFittedError):
        clone(model).predict(X)


def test_fitted_models_travel_to_and_from_joblib_workers():
    data = X / [1, 50]
    with joblib.Parallel(n_jobs=2) as parallel:
        models = parallel(joblib.delayed(clone(model).fit)(data, Y) for model in GIVEN)
        scores = parallel(joblib.delayed(model.score)(data, Y) for model in models)
    assert_array_equal(scores, [clone(model).fit(data, Y).score(data, Y) for model in GIVEN])


def test_threadpoolctl_sets_and_restores_the_thread_limit():
    def limit():
        (pool,) = (one for one in threadpoolctl.threadpool_info() if one["user_api"] == "kernfit")
        return pool["num_threads"]

    before, free = limit(), KernelRegression([0.3, 20]).fit(X, Y).predict(X)
    with threadpoolctl.threadpool_limits(1):
        assert limit() == 1
        assert_array_equal(KernelRegression([0.3, 20]).fit(X, Y).predict(X), free)
    assert limit() == before


def test_as_learners_in_double_ml():
    rng = np.random.default_rng(5)
    z = rng.uniform(-2, 2, (500, 2))
    treatment = np.sin(2 * z[:, 0]) + z[:, 1] + rng.normal(size=500)
    y = 0.5 * treatment + 2 * np.sin(2 * z[:, 0]) - z[:, 1] + rng.normal(size=500)
    data = doubleml.DoubleMLData.from_arrays(z, y, treatment)
    learners = KernelRegression(degree=1), PartiallyLinear([0])
    model = doubleml.DoubleMLPLR(data, *learners, draw_sample_splitting=False)
    model.set_sample_splitting(list(KFold(3).split(z))).fit()
    assert model.se[0] < 0.06
    assert abs(model.coef[0] - 0.5) < 3 * model.se[0]
