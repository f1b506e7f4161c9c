"""KernelDensity's values against the reference, closed forms and other libraries."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import gaussian_kde
from sklearn.exceptions import NotFittedError
from sklearn.neighbors import KernelDensity as PeerDensity

from kernfit import Grid, KernelDensity, KernfitWarning, Neighbors, kernels, reference


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def mixed(n=120):
    rng = np.random.default_rng(3)
    return np.column_stack([rng.integers(0, 3, n), rng.normal(size=n), rng.choice([1, 2, 5], n)])


MIXED = {"bandwidth": [0.2, 0.7, 0.4], "categorical": {0: "unordered", 2: "ordered"}}


@pytest.mark.parametrize("kernel", kernels.NAMES)
@pytest.mark.parametrize(("d", "product"), [(1, False), (2, False), (3, True)])
@pytest.mark.parametrize("adaptive", [False, True])
def test_matches_the_reference(kernel, d, product, adaptive):
    X, queries, weights = normal(70, d), 2 * normal(30, d, seed=1), normal(70, seed=2).clip(0)
    options = {"bandwidth": np.linspace(0.9, 1.4, d), "kernel": kernel, "product": product}
    model = KernelDensity(adaptive=adaptive, **options).fit(X, sample_weight=weights)
    options |= {"sample_weight": weights, "adaptive": adaptive}
    logs = reference.log_pdf(X, queries, **options)
    assert_allclose(model.score_samples(queries), logs, rtol=1e-8, atol=1e-8)
    assert_allclose(model.pdf(queries), np.exp(logs), rtol=1e-8, atol=1e-10)
    assert_allclose(
        model.leave_one_out(), reference.log_pdf(X, leave_one_out=True, **options), 1e-8, 1e-8
    )


@pytest.mark.parametrize("kernel", kernels.NAMES)
@pytest.mark.parametrize("adaptive", [False, True])
def test_integrates_to_one(kernel, adaptive):
    axis = np.linspace(-9, 9, 401)
    model = KernelDensity([0.5, 0.4], kernel=kernel, adaptive=adaptive).fit(normal(12, 2))
    assert model.pdf(Grid(axis, axis)).sum() * 0.045**2 == pytest.approx(1, abs=5e-3)


def test_grid_gives_the_values_at_its_nodes(engine):
    model = KernelDensity([0.3, 0.5]).fit(normal(300, 2))
    grid = Grid(np.linspace(-3, 3, 7), [-1.0, 0.0, 0.1, 9.0])
    assert_allclose(model.pdf(grid), model.pdf(grid.nodes()).reshape(7, 4), 2e-9, 1e-11)
    assert_allclose(model.score_samples(grid).ravel(), model.score_samples(grid.nodes()), 2e-9)
    assert model.score(grid.nodes()) == pytest.approx(model.score_samples(grid).sum())


def test_pdf_is_never_negative_and_keeps_its_floor(engine):
    x, queries = normal(2000), np.linspace(-12, 12, 400)
    pdf = KernelDensity(0.2).fit(x).pdf(queries)
    floor = 1e-9 / (2000 * 0.2 * np.sqrt(2 * np.pi))
    assert pdf.min() >= 0
    assert_allclose(pdf, reference.pdf(x, queries, bandwidth=0.2), rtol=1e-9, atol=floor)


def test_constant_is_kept_as_a_log():
    model = KernelDensity(0.01).fit([np.zeros(400), np.ones(400)])
    assert model.score_samples([np.zeros(400)]) == pytest.approx(1473.799513933, rel=1e-11)


def test_leave_one_out_beside_a_huge_weight():
    x, weights = [0.0, 0.5, 1.0], [1e18, 1.0, 2.0]
    logs = KernelDensity(1.0).fit(x, sample_weight=weights).leave_one_out()
    others = KernelDensity(1.0).fit(x[1:], sample_weight=weights[1:])
    assert logs[0] == pytest.approx(others.score([0.0]))
    with pytest.raises(ValueError, match="two observations"):
        KernelDensity(1.0).fit(x, sample_weight=[0, 1, 0]).leave_one_out()


@pytest.mark.parametrize("adaptive", [False, True])
def test_mixed_columns(adaptive):
    X = mixed()
    model = KernelDensity(adaptive=adaptive, **MIXED).fit(X)
    options = MIXED | {"adaptive": adaptive}
    assert_allclose(model.pdf(X[:30]), reference.pdf(X, X[:30], **options), 1e-8)
    assert_allclose(
        model.leave_one_out(), reference.log_pdf(X, leave_one_out=True, **options), 1e-8
    )
    total = model.pdf(Grid([0, 1, 2], np.linspace(-15, 15, 301), [1, 2, 5])).sum() * 0.1
    assert total == pytest.approx(1)


def test_all_categorical_at_lambda_zero_gives_frequencies():
    frame = pd.DataFrame({"a": list("xxyyy"), "b": [True, False, True, True, True]})
    model = KernelDensity(0.0).fit(frame)
    assert_allclose(model.pdf(frame), [0.2, 0.2, 0.6, 0.6, 0.6])
    with pytest.raises(ValueError, match="'a' has the unseen level 'z'"):
        model.pdf(pd.DataFrame({"a": ["z"], "b": [True]}))


@pytest.mark.parametrize("d", [1, 3])
def test_matrix_reproduces_scipy(d):
    X, queries = normal(200, d) @ normal(d, d, seed=5), normal(40, d, seed=1)
    weights = np.linspace(1, 3, 200)
    peer = gaussian_kde(X.T, weights=weights)
    matrix = np.linalg.cholesky(peer.covariance)
    model = KernelDensity(matrix).fit(X, sample_weight=weights)
    assert_allclose(model.score_samples(queries), peer.logpdf(queries.T), rtol=1e-8)
    assert_array_equal(model.bandwidth_, matrix if d > 1 else matrix[0])


@pytest.mark.parametrize("kernel", ["gaussian", "tophat", "epanechnikov", "exponential", "linear"])
def test_matches_scikit_learn(kernel):
    X, queries = normal(200, 2), normal(40, 2, seed=1) / 2
    expected = PeerDensity(bandwidth=0.8, kernel=kernel).fit(X).score_samples(queries)
    assert_allclose(KernelDensity(0.8, kernel=kernel).fit(X).score_samples(queries), expected, 1e-8)


def test_default_fit_is_close_to_the_truth():
    at = np.linspace(-2, 2, 21)
    truth = np.exp(-(at**2) / 2) / np.sqrt(2 * np.pi)
    assert_allclose(KernelDensity().fit(normal(3000)).pdf(at), truth, atol=0.03)


def test_pickle_gives_identical_bits_and_fit_copies():
    X, queries = np.abs(normal(300, 2)), np.abs(normal(50, 2, seed=1))
    model = KernelDensity(bounds=[(0, None)] * 2, adaptive=True).fit(X)
    copy = pickle.loads(pickle.dumps(model))
    X[:] = 0
    assert_array_equal(copy.pdf(queries), model.pdf(queries))


def test_failed_fit_leaves_the_model_whole():
    model = KernelDensity(1.0, bounds=(0, 1))
    with pytest.raises(NotFittedError):
        model.pdf([0.5])
    before = model.fit([0.2, 0.7]).pdf([0.5])
    with pytest.raises(ValueError, match="outside its bounds"):
        model.fit([0.2, 1.7])
    assert model.pdf([0.5]) == before


@pytest.mark.parametrize(
    ("options", "message"),
    [({"bandwidth": Neighbors(2)}, "adaptive=True"), ({"adaptive": "yes"}, "adaptive is 'yes'")],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        KernelDensity(**options).fit(normal(20))


def integral_over(model, axis, at, keep):
    """The joint density of two columns at `at` in column `keep`, summed along the other."""
    axes = (at, axis) if keep == 0 else (axis, at)
    return np.trapezoid(model.pdf(Grid(*axes)), axis, axis=1 - keep)


@pytest.mark.parametrize(
    "options",
    [
        {"bandwidth": [0.4, 0.6]},
        {"bandwidth": [0.4, 0.6], "adaptive": True},
        {"bandwidth": [[0.5, -0.3], [0.2, -0.4]]},
        {"bandwidth": [0.8, 1.1], "kernel": "triweight", "product": True},
        {"bandwidth": [0.4, 0.6], "bounds": [(-3, None), (-3, 3)]},
    ],
)
@pytest.mark.parametrize("keep", [0, 1])
def test_marginal_is_the_integral(options, keep):
    model = KernelDensity(**options).fit(normal(30, 2), sample_weight=np.arange(1, 31))
    low, high = options.get("bounds", [(-12, 12)] * 2)[1 - keep]
    at = np.linspace(-2, 2, 5)
    marginal = model.marginal(keep)
    expected = integral_over(model, np.linspace(low, high or 12, 1500), at, keep)
    assert_allclose(marginal.pdf(at), expected, rtol=1e-6)
    assert_allclose(marginal.cdf(marginal.ppf([0.1, 0.7])), [0.1, 0.7])


@pytest.mark.parametrize("bandwidth", [1.0, [[1, 0.3, 0], [0, 0.9, 0.2], [-0.4, 0, 0.8]]])
def test_marginal_of_a_radial_kernel_is_its_smoother_relative(bandwidth):
    model = KernelDensity(bandwidth, kernel="biweight").fit(normal(4, 3) / 3)
    axis, at = np.linspace(-2.5, 2.5, 151), [-0.3, 0.4]
    marginal = model.marginal([1])
    assert marginal.kernel == "triweight"
    expected = model.pdf(Grid(axis, at, axis)).sum(axis=(0, 2)) / 900
    assert_allclose(marginal.pdf(at), expected, rtol=1e-4)
    with pytest.raises(ValueError, match="no exact marginal on 2 of 3"):
        model.marginal([0, 1])
    queries = normal(9, 3) / 3
    assert_allclose(model.marginal([2, 0, 1]).pdf(queries[:, [2, 0, 1]]), model.pdf(queries))


def test_marginals_of_mixed_columns():
    X = mixed()
    model = KernelDensity(kernel="cosine", **MIXED).fit(X)
    at = [-1.0, 0.3]
    joint = model.pdf(Grid([0, 1, 2], at, [1, 2, 5]))
    assert_allclose(model.marginal(1).pdf(at), joint.sum(axis=(0, 2)))
    swapped = model.marginal([2, 1])
    assert_allclose(swapped.pdf(Grid([1, 2, 5], at)), joint.sum(axis=0).T)
    assert_allclose(swapped.fit(X[:, [2, 1]]).pdf(Grid([1, 2, 5], at)), joint.sum(axis=0).T)
    assert model.marginal([0, 2]).pdf(Grid([0, 1, 2], [1, 2, 5])).sum() == pytest.approx(1)
    with pytest.raises(ValueError, match="none twice"):
        model.marginal([0, 0])


def test_conditional_integrates_to_one_even_far_out():
    frame = pd.DataFrame(normal(50, 2), columns=["x", "y"])
    model = KernelDensity(0.5).fit(frame)
    grid = Grid([0.0, 60.0], np.linspace(-8, 8, 161))
    on_grid = model.conditional_pdf(grid, given="x")
    assert_allclose(on_grid.sum(axis=1) * 0.1, 1, rtol=1e-7)
    rows = pd.DataFrame(grid.nodes(), columns=["x", "y"])[["y", "x"]]
    assert_allclose(model.conditional_pdf(rows, given=["x"]), on_grid.ravel(), rtol=1e-8)


def test_conditional_is_nan_where_nothing_is_given():
    model = KernelDensity(1.0, kernel="uniform", product=True).fit([[0.0, 0.0]])
    with pytest.warns(KernfitWarning, match="1 of 2 queries"):
        assert_allclose(model.conditional_pdf([[0, 0.5], [3, 0]], given=0), [0.5, np.nan])
