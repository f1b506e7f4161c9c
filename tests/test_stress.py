"""The stress cases and the worked example, through the estimators, on every engine."""

import itertools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from stress_cases import CASES, DEGREES, HOUR, LENGTH, SATISFACTION, assert_answer, cloud

import kernfit
from kernfit import (
    Grid,
    KernelDensity,
    KernelRegression,
    KernfitWarning,
    PartiallyLinear,
    kernels,
    reference,
)

everywhere = pytest.mark.usefixtures("engine", "instruction_set")


def answer(stress, key, queries):
    task = key.removeprefix("loo_")
    if task in DEGREES:
        model = KernelRegression(stress.h, kernel=stress.kernel, degree=DEGREES[task])
        method = model.fit(stress.x, stress.y, stress.weights).predict
    else:
        model = KernelDensity(stress.h, kernel=stress.kernel).fit(stress.x, None, stress.weights)
        method = model.pdf if task == "pdf" else model.score_samples
    return model.leave_one_out() if key.startswith("loo_") else method(queries)


@pytest.mark.parametrize("name", CASES)
def test_stress_case(name, engine, instruction_set):
    stress = CASES[name]
    places = [stress.query]
    if stress.query.size <= 3 and engine in ("grid", "gauss_transform"):
        places.append(Grid(*stress.query.T))
    for key, queries in itertools.product(stress.answers, places):
        if np.isnan(stress.answers[key]).any():
            with pytest.warns(KernfitWarning, match=r"\b1\b") as caught:
                assert_answer(stress, key, answer(stress, key, queries))
            assert len(caught) == 1
        else:
            assert_answer(stress, key, answer(stress, key, queries))


@everywhere
def test_worked_example():
    def smooth(at, kernel="biweight", **options):
        model = KernelRegression(0.5, kernel=kernel, **options).fit(LENGTH, SATISFACTION)
        return model.predict(at)

    assert_allclose(smooth([0.7], "epanechnikov"), 3.4093545370, rtol=1e-10)
    assert_allclose(KernelDensity(0.5, kernel="epanechnikov").fit(LENGTH).pdf([0.7]), 0.6414)
    assert_allclose(smooth([0.7]), 3.3465138226, rtol=1e-10)
    assert_allclose(smooth([0.7], ridge=0.2), 3.1477364825, rtol=1e-10)
    assert_allclose(smooth([2.2, 2.27], trim=0.01), [2, 0], rtol=1e-10)
    sums = kernfit.kernel_sums(LENGTH, [2.2, 2.27], bandwidth=0.5, kernel="biweight")
    assert_allclose(sums, [0.1006, 0.0058], atol=5e-5)

    options = {"bandwidth": 0.5, "kernel": "epanechnikov", "degree": 0, "ridge": 0.2}
    model = PartiallyLinear([1], leave_one_out=False, **options)
    model.fit(np.column_stack([LENGTH, HOUR]), SATISFACTION)
    assert_allclose(model.coef_, -0.8018130644, rtol=1e-10)
    smooths = SATISFACTION - kernfit.partial_out(HOUR, SATISFACTION, **options)
    assert_allclose(smooths[:3], [2.3684, 3.5294, 3.1579], atol=5e-5)


@everywhere
@pytest.mark.parametrize("option", [{"trim": 0.0}, {"ridge": 0.1}])
def test_trim_and_ridge_make_an_empty_window_0(option):
    model = KernelRegression(1, kernel="epanechnikov", **option).fit(np.arange(5), np.ones(5))
    assert model.predict([5.0]).tolist() == [0]


@everywhere
def test_empty_windows_leave_no_residue():
    queries = np.random.default_rng(2).uniform(-4, 4, (200, 2))
    model = KernelDensity(0.3, kernel="epanechnikov").fit(cloud)
    assert (model.pdf(queries) == 0).sum() == 133
    assert model.pdf(queries).min() == 0
    assert np.isneginf(model.score_samples(queries)).sum() == 133


@everywhere
@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
def test_any_grid_gives_the_pointwise_values(kernel):
    x = [0, 1, 3]
    model = KernelDensity(1, kernel=kernel).fit(x)
    for axis in [np.linspace(-3, 6, 64), np.linspace(0.9, 1.2, 7), [-4, 0.5, 5], [0, 1.5, 3]]:
        expected = reference.pdf(x, axis, bandwidth=1, kernel=kernel)
        assert_allclose(model.pdf(Grid(axis)), expected, rtol=1e-9, atol=1e-10)
        assert_allclose(model.pdf(axis[::-1]), expected[::-1], rtol=1e-9, atol=1e-10)


@everywhere
@pytest.mark.parametrize("shift", [0, 100])
def test_an_unidentified_line_falls_back_to_the_mean_and_says_so(shift):
    model = KernelRegression(1, kernel="epanechnikov", degree=1)
    model.fit([1, 1, 1, 5, 6], np.array([1, 2, 6, 0, 0]) + shift)
    with pytest.warns(KernfitWarning, match="degree"):
        assert_allclose(model.predict([1.5]), 3 + shift, rtol=1e-9)
    with pytest.warns(KernfitWarning):
        assert np.isnan(model.gradient([1.5])).all()


@pytest.mark.parametrize("weights", [[1, -1, 1], [1, np.nan, 1], [1, np.inf, 1], [0, 0, 0], [1, 1]])
@pytest.mark.parametrize("estimator", [KernelDensity, KernelRegression])
def test_bad_weights_are_named(estimator, weights):
    with pytest.raises(ValueError, match="sample_weight"):
        estimator(1).fit([0, 1, 3], [1, 2, 4], weights)


def read_only(values):
    array = np.array(values, dtype=float)
    array.flags.writeable = False
    return array


FORMS = {
    "list": list,
    "read-only": read_only,
    "strided": lambda values: np.repeat(np.array(values, dtype=float), 3)[::3],
    "reversed": lambda values: np.array(values[::-1], dtype=float)[::-1],
} | {
    dtype: lambda values, dtype=dtype: np.array(values, dtype=dtype)
    for dtype in ("uint8", "int64", "float32", ">f8")
}


@pytest.mark.parametrize("form", FORMS)
def test_any_form_of_input(engine, form):
    x, y, query = map(FORMS[form], ([3, 10, 250], [1, 2, 4], [5]))
    assert_allclose(KernelRegression(4).fit(x, y).predict(query), 1.341582499438, rtol=1e-9)
    assert_allclose(KernelDensity(4).fit(x).pdf(query), 0.04455953434611, rtol=1e-9)
    sums = kernfit.kernel_sums(x, query, y, bandwidth=4)
    assert_allclose(sums, 1.341582499438 * 0.04455953434611 * 12, rtol=1e-9)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("X", {"X": [0, np.nan, 3]}),
        ("X", {"X": [0, np.inf, 3]}),
        ("X", {"X": [], "y": []}),
        ("y", {"y": [1, np.nan, 4]}),
        ("y", {"y": [1, -np.inf, 4]}),
        ("y", {"y": [1, 2]}),
        ("X", {"queries": [np.nan]}),
        ("X", {"queries": [np.inf]}),
        ("X", {"queries": [[1, 2]]}),
        ("bandwidth", {"h": 0}),
        ("bandwidth", {"h": -1}),
        ("bandwidth", {"h": np.nan}),
        ("bandwidth", {"h": [1, 2]}),
    ],
)
def test_bad_input_is_named(name, change):
    given = {"X": [0, 1, 3], "y": [1, 2, 4], "queries": [1], "h": 1} | change
    with pytest.raises(ValueError, match=rf"\b{name}\b"):
        KernelRegression(given["h"]).fit(given["X"], given["y"]).predict(given["queries"])
    if name != "y":
        with pytest.raises(ValueError, match=rf"\b{name}\b"):
            KernelDensity(given["h"]).fit(given["X"]).pdf(given["queries"])


def test_a_square_input_is_never_transposed():
    x = np.array([[0.0, 1.0], [5.0, 7.0]])
    assert_allclose(KernelDensity(1).fit(x).pdf(x), reference.pdf(x, bandwidth=1), rtol=1e-9)


@pytest.mark.parametrize("kernel", kernels.NAMES)
@pytest.mark.parametrize("d", [1, 2, 3, 4, 5])
def test_every_density_integrates_to_1(kernel, d):
    nodes, weights = np.polynomial.legendre.leggauss(100)
    top = 2 * min(kernels.get(kernel).support, 40)
    radii = (nodes + 1) * top / 2
    model = KernelDensity(2, kernel=kernel).fit(np.zeros((1, d)))
    heights = np.exp(model.score_samples(np.outer(radii, np.full(d, d**-0.5))))
    sphere = (2, 2 * np.pi, 4 * np.pi, 2 * np.pi**2, 8 * np.pi**2 / 3)[d - 1]
    assert sphere * top / 2 * weights @ (heights * radii ** (d - 1)) == pytest.approx(1, rel=1e-8)


@everywhere
@pytest.mark.parametrize(
    ("estimator", "method"), [(KernelRegression, "predict"), (KernelDensity, "pdf")]
)
def test_a_fitted_model_owns_its_state(estimator, method):
    x, y, weights = np.array([[0.0, 1, 3], [1, 2, 4], [2, 0, 1]])
    model = estimator(1).fit(x, y, weights)
    assert weights.tolist() == [2, 0, 1]
    before = getattr(model, method)([1.0, 2.5])
    x[:], y[:], weights[:] = [4, 5, 2], [0, 9, 3], 1
    assert_array_equal(getattr(model, method)([1.0, 2.5]), before)
    assert_array_equal(getattr(pickle.loads(pickle.dumps(model)), method)([1.0, 2.5]), before)
    refitted, fresh = model.fit(x, y), estimator(1).fit(x, y)
    assert_array_equal(getattr(refitted, method)([1.0, 2.5]), getattr(fresh, method)([1.0, 2.5]))
