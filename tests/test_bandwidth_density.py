"""Density selectors, against direct sums and the reference's criteria, and on awkward data."""

import numpy as np
import pytest
from bandwidth_cases import assert_is_a_minimum, density, values
from numpy.polynomial.hermite_e import hermeval
from numpy.random import default_rng
from scipy import optimize, stats

from kernfit import KernfitWarning, kernels, reference
from kernfit.bandwidth import density_plugin

RULES = ["auto", "sheather_jones", "plugin", "silverman", "scott"]
SELECTORS = [*RULES, "cv_ls", "cv_ml"]
MIXED = {1: "unordered", 2: "ordered"}


def bimodal(n, seed=0):
    rng = default_rng(seed)
    return rng.normal(size=n) * 0.4 + 3 * rng.integers(2, size=n)


def mixed(n=120):
    rng = default_rng(0)
    level = rng.choice(3, n, p=[0.6, 0.3, 0.1])
    return np.column_stack([rng.normal(size=n) + level, level, rng.binomial(5, 0.4, n)])


def criterion_of(method, X, **options):
    if method == "cv_ls":
        return lambda bandwidth: reference.lscv(X, bandwidth=bandwidth, **options)
    return lambda bandwidth: -reference.likelihood_cv(X, bandwidth=bandwidth, **options)


def functional(x, order, g):
    u = (x[:, None] - x) / g
    return np.mean(hermeval(u, [0] * order + [1]) * stats.norm.pdf(u)) / g ** (order + 1)


def test_sheather_jones_solves_its_equation():
    x, n = bimodal(300), 300
    scale = min(x.std(ddof=1), stats.iqr(x) / 1.349)
    ratio = functional(x, 4, 1.24 * scale * n ** (-1 / 7))
    ratio /= -functional(x, 6, 1.23 * scale * n ** (-1 / 9))

    def excess(h):
        roughness = functional(x, 4, 1.357 * ratio ** (1 / 7) * h ** (5 / 7)) * n / (n - 1)
        return (2 * np.sqrt(np.pi) * n * roughness) ** -0.2 - h

    assert density(x).h == pytest.approx(optimize.brentq(excess, 0.01, 2), rel=1e-5)
    assert density(x, "sheather_jones").h == density(x).h


def test_the_plug_in_has_two_stages():
    x, n = bimodal(300), 300
    scale = min(x.std(ddof=1), stats.iqr(x) / 1.349)
    sixth = functional(x, 6, scale * (2 * 2**4.5 / (7 * n)) ** (1 / 9))
    fourth = functional(x, 4, (-6 / (np.sqrt(2 * np.pi) * sixth * n)) ** (1 / 7))
    assert density(x, "plugin").h == pytest.approx((2 * np.sqrt(np.pi) * n * fourth) ** -0.2, 1e-6)


@pytest.mark.parametrize("weighted", [False, True])
def test_counting_into_cells_barely_moves_the_plug_in(monkeypatch, weighted):
    x = default_rng(0).standard_cauchy(3000)
    weights = default_rng(1).uniform(size=3000) if weighted else None
    exact = density(x, sample_weight=weights).h
    monkeypatch.setattr(density_plugin, "_CELLS_FROM_ROWS", 100)
    assert density(x, sample_weight=weights).h == pytest.approx(exact, rel=1e-3)


@pytest.mark.parametrize("d", [1, 2, 3, 5, 8])
@pytest.mark.parametrize("method", ["auto", "plugin"])
def test_plug_ins_find_the_optimum_for_normal_data(method, d):
    scales = 10.0 ** np.arange(d)
    X = default_rng(0).normal(size=(1000, d)) * scales
    best = (4 / ((d + 2) * 1000)) ** (1 / (d + 4)) * scales
    assert density(X, method).h == pytest.approx(best, rel=0.2)


def test_the_diagonal_plug_in_sees_each_columns_shape():
    X = np.column_stack([bimodal(1000), default_rng(1).normal(size=1000)])
    h = density(X).h / X.std(axis=0)
    assert h[0] < 0.5 * h[1]


def test_the_formulas():
    x = [0] * 9 + [1, 4]
    assert density(x, "silverman").h == pytest.approx(0.6761221084177, rel=1e-12)
    x = default_rng(0).standard_t(3, 200)
    assert density(x, "silverman").h == pytest.approx(0.9 * stats.iqr(x) / 1.349 * 200**-0.2)
    X = default_rng(0).normal(size=(200, 3))
    assert density(X, "Scott").h == pytest.approx(X.std(axis=0, ddof=1) * 200 ** (-1 / 7))


def test_weighted_rules_use_the_effective_sample_size():
    x, weights = bimodal(200), default_rng(1).uniform(size=200)
    n = weights.sum() ** 2 / (weights**2).sum()
    expected = np.sqrt(np.cov(x, aweights=weights)) * n**-0.2
    assert density(x, "scott", sample_weight=weights).h == pytest.approx(expected)


@pytest.mark.parametrize("method", SELECTORS)
def test_equal_and_zero_weights_change_nothing(method):
    x = default_rng(0).standard_t(5, 100)
    weighted = density(np.append(x, [50, 60]), method, sample_weight=[3] * 100 + [0, 0])
    assert weighted.h == pytest.approx(density(x, method).h, rel=1e-5)


@pytest.mark.parametrize("method", [*RULES, "cv_ls"])
@pytest.mark.parametrize("kernel", ["epanechnikov", "exponential"])
def test_other_kernels_get_the_equivalent_bandwidth(method, kernel):
    x = bimodal(150)
    expected = density(x, method).h * kernels.get(kernel).gaussian_ratio()
    assert density(x, method, kernel=kernel).h == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("method", SELECTORS)
@pytest.mark.parametrize("d", [1, 2])
def test_selections_follow_the_units(method, d):
    X = default_rng(0).normal(size=(500, d))
    plain = density(X, method).h
    for scale in (1e-9, 0.01, 1000, 1e-150):
        scales = scale * np.array([1.0, 1000.0])[:d]
        assert density(X * scales, method).h == pytest.approx(plain * scales, rel=1e-4, abs=0)


@pytest.mark.parametrize("method", ["cv_ls", "cv_ml"])
@pytest.mark.parametrize("case", ["one", "two", "weights", "mixed", "bounds"])
def test_cross_validation_minimises_the_references_criterion(method, case):
    rng = default_rng(0)
    X, options = {
        "one": (bimodal(100), {}),
        "two": (np.column_stack([bimodal(100), rng.normal(size=100)]), {}),
        "weights": (bimodal(100), {"sample_weight": rng.uniform(0.1, 2, 100)}),
        "mixed": (mixed(80), {"categorical": MIXED}),
        "bounds": (rng.beta(1, 4, 80), {"bounds": [(0, 1)]}),
    }[case]
    found, criterion = density(X, method, **options), criterion_of(method, X, **options)
    assert found.score == pytest.approx(criterion(values(found)), rel=1e-6)
    assert_is_a_minimum(criterion, values(found), [np.inf, 2 / 3, 1] if case == "mixed" else np.inf)


@pytest.mark.parametrize("kernel", ["epanechnikov", "tricube", "exponential"])
def test_the_likelihood_is_that_of_the_kernel_in_use(kernel):
    x = bimodal(100)
    found, criterion = density(x, "cv_ml", kernel=kernel), criterion_of("cv_ml", x, kernel=kernel)
    assert found.score == pytest.approx(criterion(found.h), rel=1e-6)
    assert_is_a_minimum(criterion, found.h)


@pytest.mark.parametrize("method", ["auto", "scott"])
def test_rules_leave_lambdas_to_cross_validation(method):
    X = mixed()
    found = density(X, method, categorical=MIXED)
    assert found.h == density(X[:, 0], method).h
    criterion = criterion_of("cv_ls", X, categorical=MIXED)
    assert_is_a_minimum(lambda lam: criterion(np.append(found.h, lam)), found.lambdas, [2 / 3, 1])
    X[:, 1] = np.array([7, -2, 3])[X[:, 1].astype(int)]
    assert values(density(X, method, categorical=MIXED)) == pytest.approx(values(found), rel=1e-4)


@pytest.mark.parametrize("method", ["auto", "cv_ls", "cv_ml"])
def test_all_categorical(method):
    skewed = np.repeat([0, 1, 2], [70, 20, 10])
    X = np.column_stack([np.repeat(skewed, 4), np.tile(np.arange(4), 100), np.zeros(400)])
    found = density(X, method, categorical=dict.fromkeys(range(3), "unordered"))
    assert found.lambdas[0] < 0.1
    assert found.lambdas[1] == pytest.approx(3 / 4)
    assert found.smoothed_away == (1,)


@pytest.mark.parametrize("method", ["auto", "plugin", "cv_ls"])
@pytest.mark.parametrize("d", [1, 2])
def test_a_jump_at_a_bound_is_not_mistaken_for_detail(method, d):
    X = abs(default_rng(0).normal(size=(1000, d)))
    bounded = density(X, method, bounds=[(0, np.inf)] * d).h
    assert (bounded > 1.3 * density(X, method).h).all()


@pytest.mark.parametrize("method", ["auto", "plugin", "cv_ls", "cv_ml"])
def test_flat_bounded_data_get_a_wide_window(method):
    assert 0.05 < density(np.linspace(0.001, 0.999, 500), method, bounds=[(0, 1)]).h[0] <= 1


def test_least_squares_on_a_narrow_cluster():
    rng = default_rng(19)
    found = density(np.r_[rng.normal(0, 1, 25), rng.normal(3, 0.05, 8)], "cv_ls")
    assert found.h == pytest.approx(0.097816, rel=0.01)
    assert found.score == pytest.approx(-0.322560203, rel=1e-4)


@pytest.mark.parametrize(
    ("x", "h"),
    [(default_rng(0).normal(size=200).round(1), 0.46052), (np.repeat(np.arange(5.0), 8), 0.875492)],
)
def test_ties_give_the_interior_minimum_and_a_warning(x, h):
    with pytest.warns(KernfitWarning, match="column 0 has ties"):
        assert density(x, "cv_ls").h == pytest.approx(h, rel=0.01)


def test_the_likelihood_does_not_collapse_on_ties():
    with pytest.warns(KernfitWarning, match="ties"):
        assert density(np.repeat(np.arange(5.0), 8), "cv_ml").h[0] >= 0.5
    rng = default_rng(0)
    X = np.column_stack([rng.integers(5, size=200), rng.normal(size=200)])
    with pytest.warns(KernfitWarning, match="column 0 has ties"):
        assert density(X, "cv_ml").h[0] >= 0.5 - 1e-9


@pytest.mark.parametrize("method", ["auto", "plugin"])
def test_plug_ins_do_not_resolve_rounding(method):
    x = 5 * default_rng(0).normal(size=30_000)
    assert density(x.round(), method).h == pytest.approx(density(x, method).h, rel=0.15)
    assert density(default_rng(0).poisson(2, 5000), method).h[0] >= 0.5


def test_copies_and_atoms_do_not_shrink_the_bandwidth():
    x = bimodal(300)
    plain = density(x).h
    assert density(np.repeat(x, 3)).h == pytest.approx(plain)
    assert density(np.append(x, np.zeros(300))).h == pytest.approx(plain, rel=0.05)
    with pytest.warns(KernfitWarning, match="ties"):
        assert density(np.repeat(x, 3), "cv_ls").h == pytest.approx(density(x, "cv_ls").h)


@pytest.mark.parametrize("method", ["cv_ls", "cv_ml"])
def test_an_isolated_row_is_reported_and_does_not_dictate(method):
    with pytest.warns(KernfitWarning, match="isolated row.* 50 in column 0"):
        found = density(np.r_[np.linspace(0, 1, 29), 50], method, kernel="epanechnikov")
    assert np.isfinite(found.score)
    assert 0.1 < found.h[0] < 1


def test_a_far_row_does_not_move_the_default():
    x = default_rng(0).normal(size=500)
    assert density(np.append(x, 1e12)).h == pytest.approx(density(x).h, rel=0.05)


@pytest.mark.parametrize("method", RULES)
@pytest.mark.parametrize(("n", "d"), [(2, 1), (3, 2), (10, 1), (12, 4), (30, 10)])
def test_tiny_whole_number_data(method, n, d):
    X = default_rng(0).integers(3, size=(n, d))
    X[:2] = [[0], [2]]
    h = density(X, method).h
    assert ((h > 0.05) & (h < 5)).all()


@pytest.mark.parametrize("method", SELECTORS)
def test_data_without_a_scale_are_refused(method):
    with pytest.raises(ValueError, match=r"column 0 is constant.*bandwidth"):
        density([7, 7, 7], method)
    with pytest.raises(ValueError, match="1 sample"):
        density([7], method)
    with pytest.raises(ValueError, match="sample_weight"):
        density(np.arange(4), method, sample_weight=[0, 0, 5, 0])
