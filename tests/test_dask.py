"""Dask collections as training data and queries, against the reference and fits in memory."""

import pickle

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kernfit.dask
from kernfit import (
    Grid,
    KernelDensity,
    KernelRegression,
    KernfitWarning,
    Neighbors,
    PartiallyLinear,
    kernels,
    reference,
)
from kernfit.dask import pairs, pilot


@pytest.fixture(autouse=True)
def one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def cut(array, *lengths):
    """In partitions of these lengths, then the rest."""
    array = np.asarray(array)
    return da.from_array(array, ((*lengths, len(array) - sum(lengths)), *array.shape[1:]))


def sorted_points(n, d):
    points = normal(n, d)
    return points[np.argsort(points[:, 0])]


@pytest.mark.parametrize("kernel", kernels.NAMES)
@pytest.mark.parametrize(("d", "product"), [(1, False), (2, False), (2, True)])
def test_sums_keep_the_contract(kernel, d, product):
    points, values = sorted_points(150, d), normal(150, 2, seed=1)
    values[0, 0] = 1e18
    queries = np.sort(2 * normal(40, d, seed=2), axis=0)
    options = {"bandwidth": 0.15, "kernel": kernel, "product": product}
    for at, extra in ((queries, {}), (None, {"leave_one_out": True})):
        lazy = None if at is None else cut(at, 10, 0, 20)
        got = kernfit.dask.kernel_sums(
            cut(points, 40, 0, 1, 50), lazy, cut(values, 70), **options, **extra
        )
        assert isinstance(got, da.Array)
        error = got.compute() - reference.kernel_sums(points, at, values, **options, **extra)
        scale = reference.kernel_sums(points, at, np.abs(values), **options, **extra)
        assert (np.abs(error) <= 1e-9 * scale + 1e-300).all()


def test_sums_take_any_mix_of_collections():
    points, queries, grid = normal(60, 2), normal(9, 2, seed=1), Grid([0, 1, 2], [-1, 1])
    matrix = [[0.5, 0.1], [-0.2, 0.7]]
    frame = dd.from_pandas(pd.DataFrame(points, columns=["a", "b"]), npartitions=3)
    unknown = da.from_array(points, (25, 1))
    for data in (frame, unknown[unknown[:, 0] < 99]):
        got = kernfit.kernel_sums(data, grid, points[:, 0], bandwidth=matrix)
        assert isinstance(got, np.ndarray)
        assert_allclose(got, reference.kernel_sums(points, grid, points[:, 0], bandwidth=matrix))
    got = kernfit.kernel_sums(points, cut(queries, 4), bandwidth=0.5)
    assert_allclose(got.compute(), reference.kernel_sums(points, queries, bandwidth=0.5))


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
def test_pairs_out_of_reach_are_skipped(kernel, monkeypatch):
    calls, pair = [], pairs._add_pair
    monkeypatch.setattr(pairs, "_add_pair", lambda *a, **k: calls.append(1) or pair(*a, **k))
    x = np.linspace(0, 100, 1000)
    got = kernfit.dask.kernel_sums(da.from_array(x, 100), bandwidth=0.5, kernel=kernel).compute()
    assert len(calls) == 10 + 2 * 9
    assert_allclose(got, kernfit.kernel_sums(x, bandwidth=0.5, kernel=kernel), rtol=2e-9)


def test_a_query_in_a_gap_hears_both_distant_clusters():
    x = np.r_[np.linspace(0, 1, 100), np.linspace(20, 21, 100)]
    X = da.from_array(x, 50)
    assert KernelRegression(0.5).fit(X, X).predict([10.49]) == pytest.approx(7.039374441869, 1e-9)
    assert KernelDensity(0.5).fit(X).score([10.49]) == pytest.approx(-184.119285261, 1e-10)


@pytest.mark.parametrize("degree", [0, 1, 2, 3])
@pytest.mark.parametrize(("kernel", "h"), [("gaussian", 0.3), ("gaussian", 30), ("tricube", 2.5)])
@pytest.mark.parametrize("d", [1, 2])
def test_regression(degree, kernel, h, d):
    X, y, weights = sorted_points(120, d), normal(120, 2, seed=1), normal(120, seed=2).clip(-1) + 1
    X, queries = X.clip(-2, 2), np.vstack([normal(15, d, seed=3) / 2, np.full((1, d), 2.1)])
    options = {"bandwidth": h, "kernel": kernel, "degree": degree}
    model = KernelRegression(**options).fit(cut(X, 30, 0, 45), cut(y, 7), cut(weights, 100))
    options["sample_weight"] = weights
    expected = reference.regression(X, y, queries, **options)
    assert_allclose(model.predict(cut(queries, 5)).compute(), expected, rtol=1e-7, atol=1e-8)
    expected = reference.regression(X, y, leave_one_out=True, **options)
    assert_allclose(model.leave_one_out().compute(), expected, rtol=1e-7, atol=1e-8)


@pytest.mark.parametrize(
    ("x", "y", "options", "query", "expected"),
    [
        ([0, 2.0**-20, 9], [2, 2 + 3 * 2.0**-20, 29], {"kernel": "epanechnikov"}, [0.5], 3.5),
        (np.arange(10.0), 2 + 3 * np.arange(10), {"bandwidth": 0.5}, [15], 47),
        ([0, 1, 0, 0], [1, 12, 2, 3], {"bandwidth": 0.04}, [0.2], 4),
        (np.outer(np.arange(10), [1, 2]), 1 + np.arange(10), {"bandwidth": 2}, [[2.5, 5]], 3.5),
        (1.7e18 + 2.0**30 * np.arange(9), np.arange(9), {"bandwidth": 2.0**30}, [1.7e18], 0),
    ],
)
def test_ill_conditioned_windows_keep_their_degree(x, y, options, query, expected):
    model = KernelRegression(**{"bandwidth": 1.0, "degree": 1} | options).fit(cut(x, 1, 1), y)
    assert model.predict(query) == pytest.approx(expected, rel=1e-8, abs=1e-8)


def test_empty_and_singular_windows_warn_once():
    x, y = cut([1.0, 1, 1, 5, 6], 2, 2), [1, 2, 6, 0, 0]
    model = KernelRegression(1.0, kernel="epanechnikov", degree=1).fit(x, y)
    with pytest.warns(KernfitWarning, match="2 of 3 queries have an empty.*1 of 3") as caught:
        got = model.predict(cut([1.5, 3.0, 50.0], 1, 1)).compute()
    assert len(caught) == 1
    assert_allclose(got, [3, np.nan, np.nan])


@pytest.mark.parametrize("options", [{"ridge": 0.7}, {"trim": 2.0, "degree": 1}, {"fill_value": 9}])
def test_ridge_trim_and_fill(options):
    x, y, grid = normal(80), normal(80, seed=1), Grid(np.linspace(-4, 4, 17))
    model = KernelRegression(0.5, kernel="biweight", **options)
    assert_allclose(model.fit(cut(x, 30), y).predict(grid), model.fit(x, y).predict(grid), 1e-8)


@pytest.mark.parametrize("sample_weight", [None, normal(90, seed=4).clip(0) * 1e200])
@pytest.mark.parametrize(
    "options",
    [
        {"bandwidth": 0.05},
        {"bandwidth": [0.1, 2.0], "bounds": [(0, 1), (0, None)]},
        {"bandwidth": 0.4, "kernel": "biweight", "bounds": [(0, 1), (0, 1)]},
        {"bandwidth": [[0.2, 0.1], [0.0, 0.3]]},
    ],
)
def test_density(options, sample_weight):
    X, grid = np.sort(np.abs(normal(90, 2)) % 1, axis=0), Grid([-3, 0, 0.4, 1], [0, 0.5, 7])
    model = KernelDensity(**options).fit(cut(X, 1, 30, 0, 30), sample_weight=sample_weight)
    options = options | {"sample_weight": sample_weight}
    logs = reference.log_pdf(X, grid, **options)
    assert_allclose(model.score_samples(grid), logs, rtol=1e-11, atol=3e-9)
    assert_allclose(model.pdf(grid), np.exp(logs), rtol=2e-9, atol=2e-9)
    left_out = reference.log_pdf(X, leave_one_out=True, **options)
    assert_allclose(model.leave_one_out().compute(), left_out, rtol=1e-11, atol=3e-9)


def people(n=240):
    rng = np.random.default_rng(5)
    z = np.append(rng.normal(size=n - 1), 6.0)
    frame = pd.DataFrame({"z": z, "x": z**2 + rng.normal(size=n), "v": rng.normal(size=n)})
    frame["group"] = np.append(rng.choice(["a", "b"], n - 3), ["rare"] * 3)
    frame["y"] = 2 * frame["x"] + np.sin(2 * z) + (frame["group"] == "a") + rng.normal(size=n)
    frame["w"], frame["firm"] = rng.uniform(-0.1, 2, n).clip(0), rng.choice(list("pqrstuvw"), n)
    return frame, dd.from_pandas(frame, npartitions=3)


@pytest.mark.parametrize(
    ("options", "extras"),
    [
        ({"bandwidth": 0.3}, {}),
        ({"bandwidth": 1.0, "cov_type": "HC3", "kernel": "biweight"}, {"sample_weight": "w"}),
        ({"bandwidth": 0.3, "degree": 0, "ridge": 0.2, "cov_type": "classical"}, {}),
        ({"bandwidth": 0.4, "degree": 2, "trim": 1.0, "leave_one_out": False}, {}),
        ({}, {"cluster": "firm", "sample_weight": "w"}),
    ],
)
def test_partially_linear(options, extras):
    frames, columns = people(), ["x", "z", "v", "group"]
    memory, spread = (
        PartiallyLinear("z", **options).fit(
            frame[columns], frame["y"], **{key: frame[name] for key, name in extras.items()}
        )
        for frame in frames
    )
    for name in ("coef_", "se_", "cov_", "pvalues_", "bandwidth_", "surviving_share_"):
        assert_allclose(getattr(spread, name), getattr(memory, name), rtol=1e-6, atol=1e-12)
    assert (spread.n_trimmed_, spread.coef_names_) == (memory.n_trimmed_, memory.coef_names_)
    assert str(spread.summary()) == str(memory.summary())
    assert_allclose(spread.g(Grid([-1, 0.5])), memory.g(Grid([-1, 0.5])), rtol=1e-6)
    inner = [frame[frame["z"].abs() < 1] for frame in frames]
    expected = memory.predict(inner[0][columns])
    assert_allclose(spread.predict(inner[1][columns]).compute(), expected, rtol=1e-6)
    score = memory.score(inner[0][columns], inner[0]["y"], inner[0]["w"])
    assert spread.score(inner[1][columns], inner[1]["y"], inner[1]["w"]) == pytest.approx(score)


@pytest.mark.parametrize("lengths", [(1, 70), (60,), (0, 3, 1)])
@pytest.mark.parametrize("options", [{}, {"degree": 0, "ridge": 0.1, "kernel": "biweight"}])
@pytest.mark.parametrize("weight", [1.0, 0.0])
def test_an_outlier_in_a_row_left_out_changes_nothing(lengths, options, weight):
    X, w = normal(150, 3), np.append(weight, np.ones(149))
    X[:, 0] = np.linspace(0, 1, 150)
    y = X[:, 1] + np.sin(5 * X[:, 0]) + normal(150, seed=1)
    clean = PartiallyLinear(0, 0.1, **options).fit(X[1:], y[1:])
    X[0, :2], y[0] = [50.0, 1e12], -1e15
    for rows in (X, cut(X, *lengths)):
        model = PartiallyLinear(0, 0.1, **options).fit(rows, y, w)
        assert model.n_trimmed_ == weight
        for name in ("coef_", "se_", "surviving_share_"):
            assert_allclose(getattr(model, name), getattr(clean, name), rtol=1e-7)
    X[1:, 1] = 0.1
    with pytest.raises(ValueError, match="constant in column 1"):
        model.fit(cut(X, *lengths), y, w)


def test_queries_that_go_in_pieces_and_runs_give_the_same_fit(monkeypatch):
    monkeypatch.setattr(pairs, "RUN_QUERIES", 3)
    monkeypatch.setattr(pairs, "RESULT_SIZE", 10)
    x, y, queries = sorted_points(120, 1).clip(-2, 2), normal(120, seed=1), normal(90, seed=2) / 2
    options = {"bandwidth": 0.5, "kernel": "biweight", "degree": 1}
    model = KernelRegression(**options).fit(da.from_array(x, 20), y)
    assert_allclose(model.predict(queries), reference.regression(x, y, queries, **options), 1e-7)
    expected = reference.regression(x, y, leave_one_out=True, **options)
    assert_allclose(model.leave_one_out().compute(), expected, rtol=1e-7)
    values, window = normal(120, 3), {"bandwidth": 0.3}
    sums = kernfit.kernel_sums(da.from_array(x, 20), queries, values, **window)
    assert_allclose(sums, reference.kernel_sums(x, queries, values, **window), atol=1e-8)


@pytest.mark.parametrize("estimator", [KernelRegression(degree=1), PartiallyLinear(0)], ids=str)
def test_selectors_leave_clusters_out_as_in_memory(estimator):
    cluster = np.arange(400) // 8
    z, x = normal(50)[cluster].clip(-1.5, 1.5), normal(400, seed=1)
    y = np.sin(z) + normal(50, seed=2)[cluster] + 0.3 * normal(400, seed=3)
    X = np.c_[z, x] if isinstance(estimator, PartiallyLinear) else z[:, None]
    expected = estimator.fit(X, y, cluster=cluster).bandwidth_
    assert expected[0] > 0.2  # a search that leaves single rows out follows the clusters' shocks
    assert_allclose(estimator.fit(cut(X, 150), y, cluster=cluster).bandwidth_, expected, 1e-6)


def test_series_as_the_only_column():
    frame, spread = people()
    got = KernelRegression(0.3).fit(spread["z"], frame["y"]).predict(spread["z"])
    expected = reference.regression(frame["z"], frame["y"], bandwidth=0.3)
    assert_allclose(got.compute(), expected, rtol=1e-8)


def test_partial_out():
    z, values = normal(70), normal(70, 3, seed=1)
    options = {"bandwidth": 0.6, "degree": 1, "leave_one_out": True}
    got = kernfit.dask.partial_out(cut(z, 20, 20), cut(values, 50), **options)
    assert_allclose(got.compute(), reference.partial_out(z, values, **options), atol=1e-8)


def test_levels_that_the_pilot_misses_and_unseen_ones(monkeypatch):
    monkeypatch.setattr(pilot, "PILOT_ROWS", 5)
    frame, spread = people()
    queries = pd.DataFrame({"z": [0.0, 0.1, 0.2], "group": ["rare", "a", "new"]})
    columns = ["z", "group"]
    model = KernelRegression([0.5, 0.1], degree=1)
    expected = model.fit(frame[columns], frame["y"]).predict(queries)
    model.fit(spread[columns], spread["y"])
    assert_allclose(model.predict(dd.from_pandas(queries, npartitions=2)).compute(), expected, 1e-8)
    for columns, bandwidth in ((["z", "group"], [0.5, 0.1]), (["firm", "group"], 0.1)):
        density = KernelDensity(bandwidth)
        expected = density.fit(frame[columns]).pdf(frame[columns])
        assert_allclose(density.fit(spread[columns]).pdf(frame[columns]), expected, 1e-8)


def test_bandwidths_are_selected_on_a_sample_and_rescaled(monkeypatch):
    monkeypatch.setattr(pilot, "PILOT_ROWS", 1000)
    x = np.sort(normal(20_000))
    found = [KernelDensity("scott").fit(da.from_array(x, size)).bandwidth_ for size in (3000, 7000)]
    assert_array_equal(*found)
    assert_allclose(found[0], KernelDensity("scott").fit(x).bandwidth_, rtol=0.06)
    y = np.sin(3 * x) + normal(20_000, seed=1)
    model = KernelRegression("plugin", degree=1)
    on_dask = model.fit(da.from_array(x, 5000), y).bandwidth_
    assert_allclose(on_dask, model.fit(x, y).bandwidth_, rtol=0.3)


def test_a_model_in_memory_maps_over_dask_queries():
    X, y = normal(50, 2), normal(50, seed=1)
    model, queries = KernelRegression(0.7).fit(X, y), cut(X, 0, 20)
    expected, score = model.gradient(X), model.score(X, y)
    assert model.score(queries, cut(y, 9)) == pytest.approx(score)
    lazy = model.gradient(queries)
    model.fit(X, -y)
    assert_allclose(lazy.compute(), expected, rtol=1e-7)
    density = KernelDensity(0.7).fit(X)
    assert density.score(queries) == pytest.approx(density.score(X))


def test_refusals():
    x = normal(20)
    X = cut(x, 10)
    fitted = KernelDensity(1.0).fit(X)
    for call, message in (
        (lambda: fitted.cdf([0.0]), "cdf is not offered"),
        (lambda: KernelDensity(1.0).fit(x).interval(X), "interval does not take Dask"),
        (lambda: KernelDensity(1.0, adaptive=True).fit(X), "adaptive=True is not offered"),
        (lambda: KernelRegression(Neighbors(3)).fit(X, x), "not offered on Dask"),
        (lambda: KernelRegression(1.0).fit(x, X), "X is in memory"),
        (lambda: KernelRegression(1.0).fit(X, x[1:]), "y has 19 rows but X has 20"),
        (lambda: KernelRegression(1.0).fit(X, None), "y is None"),
        (lambda: fitted.fit(cut(np.append(x, np.nan), 10)), "partition 1, X has 1 missing"),
        (lambda: fitted.fit(X, sample_weight=X), "must not be negative"),
        (lambda: fitted.fit(X, sample_weight=0 * X), "all zero"),
        (lambda: PartiallyLinear(0, 1.0).fit(cut(normal(3, 3), 1), x[:3]), "too few for 2"),
        (lambda: fitted.fit(X[:0]), "no rows"),
        (lambda: KernelDensity(1.0, bounds=(0, 15)).fit(da.arange(20, chunks=10)), "outside"),
    ):
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(fitted)
    assert_allclose(fitted.pdf(x), fitted.fit(x).pdf(x))
