"""Categorical columns: what counts as one, its levels and their weights."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kernfit import Grid, KernelRegression, KernfitWarning, reference
from kernfit._columns import Levels, LinearTerms, read_table

rng = np.random.default_rng(2)
X = rng.normal(size=60)
CODES = np.arange(60) % 3
Y = X + CODES**2 + rng.normal(size=60)
SIZES = ["small", "medium", "large"]
TEXT = [SIZES[code] for code in CODES]
BANDWIDTH = [0.5, 0.3]


def expected(kind, codes=CODES):
    points = np.column_stack([X, codes])
    return reference.regression(points, Y, bandwidth=BANDWIDTH, categorical={1: kind})


def fit(column, bandwidth=BANDWIDTH, **options):
    return KernelRegression(bandwidth, **options).fit({"x": X, "g": column}, Y)


def arrow_categories(ordered):
    return pa.DictionaryArray.from_arrays(CODES.astype("i1"), SIZES, ordered=ordered)


UNORDERED = {
    "list": TEXT,
    "unicode": np.array(TEXT),
    "bytes": np.array(TEXT, dtype="S"),
    "variable width": np.array(TEXT, dtype=np.dtypes.StringDType()),
    "object": pd.Series(TEXT, dtype=object),
    "string": pd.Series(TEXT, dtype="string[pyarrow]"),
    "category": pd.Categorical(TEXT, ["unused", *SIZES]),
    "polars": pl.Series(TEXT),
    "polars category": pl.Series(TEXT, dtype=pl.Categorical),
    "arrow": pa.array(TEXT),
    "arrow dictionary": arrow_categories(False),
    "arrow-backed dictionary": pd.arrays.ArrowExtensionArray(arrow_categories(False)),
}
ORDERED = {
    "pandas": pd.Categorical(TEXT, SIZES, ordered=True),
    "polars": pl.Series(TEXT, dtype=pl.Enum(SIZES)),
    "arrow": arrow_categories(True),
    "arrow-backed": pd.arrays.ArrowExtensionArray(arrow_categories(True)),
}


@pytest.mark.parametrize(
    ("kind", "column"),
    [pytest.param("unordered", column, id=name) for name, column in UNORDERED.items()]
    + [pytest.param("ordered", column, id=f"ordered {name}") for name, column in ORDERED.items()],
)
def test_labels_are_recognised_and_matched_by_value(kind, column):
    assert_allclose(fit(column).predict({"x": X, "g": TEXT}), expected(kind), atol=1e-8)
    assert_allclose(fit(TEXT).predict({"x": X, "g": column}), expected("unordered"), atol=1e-8)


def test_rows_of_numbers_and_labels():
    rows = list(zip(X.tolist(), TEXT, strict=True))
    for data in (rows, np.array(rows, dtype=object)):
        predicted = KernelRegression(BANDWIDTH).fit(data, Y).predict(rows[1:2])
        assert_allclose(predicted, expected("unordered")[1:2], atol=1e-8)


@pytest.mark.parametrize("dtype", [bool, "boolean", "bool[pyarrow]", object])
def test_booleans_are_two_levels(dtype):
    model = fit(pd.Series(CODES == 1, dtype=dtype))
    queries = np.column_stack([X, CODES == 1])
    assert_allclose(model.predict(queries), expected("unordered", CODES == 1), atol=1e-8)


@pytest.mark.parametrize(
    ("column", "positions"),
    [
        (pd.Categorical.from_codes(CODES, [1, 2, 5], ordered=True), [1, 2, 5]),
        (pd.Categorical.from_codes(CODES, [5, 1, 2], ordered=True), [0, 1, 2]),
        (pd.Categorical(TEXT, ["small", "medium", "unused", "large"], ordered=True), [0, 1, 3]),
        (pd.cut(CODES * 7, [-1, 3, 9, 99]), [0, 1, 2]),
    ],
    ids=["numbers", "numbers out of order", "unused level", "intervals"],
)
def test_ordered_levels_sit_at_their_values_or_ranks(column, positions):
    predicted = fit(column).predict({"x": X, "g": column})
    assert_allclose(predicted, expected("ordered", np.array(positions)[CODES]), atol=1e-8)


def test_the_order_of_text_can_be_listed_and_is_never_guessed_silently():
    predicted = fit(TEXT, categorical={"g": SIZES}).predict({"x": X, "g": TEXT})
    assert_allclose(predicted, expected("ordered"), atol=1e-8)
    with pytest.warns(KernfitWarning, match=r"alphabetically: \('large', 'medium', 'small'\)"):
        fit(TEXT, categorical={"g": "ordered"})
    with pytest.raises(ValueError, match="'large'"):
        fit(TEXT, categorical={"g": SIZES[:2]})


def test_an_unseen_level_weighs_as_a_different_one():
    queries = {"x": X[:3], "g": ["huge", "small", "tiny"]}
    pooled = reference.regression(X, Y, X[:3], bandwidth=0.5)
    pooled[1] = reference.regression(
        X, Y, X[1:2], bandwidth=0.5, sample_weight=np.where(CODES == 0, 1, 0.3)
    )[0]
    assert_allclose(fit(TEXT).predict(queries), pooled, atol=1e-8)
    with pytest.raises(ValueError, match=r"column 'g' has the unseen level 'huge'.*lambda of 0"):
        fit(TEXT, [0.5, 0.0]).predict(queries)
    with pytest.raises(ValueError, match=r"column 'g' has the unseen level 'huge'.*order"):
        fit(ORDERED["pandas"]).predict(queries)


def test_a_slip_is_not_taken_for_an_unseen_level():
    with pytest.raises(ValueError, match="'Small ' where the known level is 'small'"):
        fit(TEXT).predict({"x": [0], "g": ["Small "]})
    doses = fit(np.float32(CODES / 10), categorical={"g": "unordered"})
    with pytest.raises(ValueError, match=r"0\.1 where the known level is 0\.10000000"):
        doses.predict({"x": [0], "g": [0.1]})


def test_codes_are_not_taken_for_unseen_labels():
    with pytest.raises(ValueError, match="another type"):
        fit(TEXT).predict({"x": X, "g": CODES})
    with pytest.raises(ValueError, match="another type"):
        fit(CODES, categorical={"g": "unordered"}).predict({"x": [0], "g": ["1"]})


def test_a_grid_may_have_an_axis_of_levels():
    model = KernelRegression(BANDWIDTH[::-1]).fit({"g": TEXT, "x": X}, Y)
    levels, axis = [*SIZES, "huge"], [-1.0, 0.5]
    rows = [[level, x] for level in levels for x in axis]
    assert_allclose(model.predict(Grid(levels, axis)), model.predict(rows).reshape(4, 2))


@pytest.mark.parametrize(
    ("texts", "what"),
    [
        (["1,5", "2,5", "3"], "numbers"),
        (["12 kg", "7 kg", "9.5kg"], "numbers"),
        (["$1,200", "($90)", "EUR 3"], "numbers"),
        (["5%", "1e-3", "n/a"], "numbers"),
        ([1.5, 2.5, "?"], "numbers"),
        (["2020-01-31", "2020-02-29", "2020-03-31"], "dates"),
        (["31/01/2020", "1.2.2020", "3 Mar 2020"], "dates"),
        (["09:30", "10:00", "11:15"], "dates or times"),
    ],
    ids=str,
)
def test_text_that_holds_numbers_or_dates_is_refused_unless_declared(texts, what):
    column = [texts[code] for code in CODES]
    with pytest.raises(ValueError, match=f"X column 'g' is text that holds {what}"):
        fit(column)
    predicted = fit(column, categorical={"g": "unordered"}).predict({"x": X, "g": column})
    assert_allclose(predicted, expected("unordered"), atol=1e-8)


@pytest.mark.parametrize(
    "texts", [["1st", "2nd", "3rd"], ["18-24", "25-34", "65+"], ["Q1", "Q2", "site 3"]], ids=str
)
def test_labels_may_contain_digits(texts):
    column = [texts[code] for code in CODES]
    assert_allclose(fit(column).predict({"x": X, "g": column}), expected("unordered"), atol=1e-8)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([f"id-{i % 57}" for i in range(60)], "57 different values in 60 rows"),
        (["", *TEXT[1:]], r"1 missing \(blank\)"),
        (["small ", *TEXT[1:]], "both 'small' and 'small '"),
        (["Small", *TEXT[1:]], "both 'Small' and 'small'"),
        (["c\u00f4te", "co\u0302te", *TEXT[2:]], "both 'co.u0302te' and 'c.xf4te'"),
    ],
    ids=["identifiers", "blank", "padded", "case", "accents"],
)
def test_suspect_text_is_refused(column, message):
    with pytest.raises(ValueError, match=f"X column 'g' .*{message}"):
        fit(column)


def test_the_limit_on_levels():
    model, x = KernelRegression(0.5, categorical={0: "unordered"}), np.arange(2001)
    assert model.fit(x[:2000], x[:2000]).predict([0])[0] == pytest.approx(x[:2000].sum() / 2001)
    with pytest.raises(ValueError, match="2,001 levels, past the limit of 2,000"):
        model.fit(x, x)


@pytest.mark.parametrize(
    ("bandwidth", "message"),
    [(0.5, "mix continuous and categorical"), ([0.5, 1.5], "'g', a lambda"), (np.eye(2), "matrix")],
)
def test_bandwidths_that_do_not_suit_mixed_columns(bandwidth, message):
    with pytest.raises(ValueError, match=message):
        fit(TEXT, bandwidth)


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("values", [[4], [1, 2, 5]], ids=str)
def test_density_weights_sum_to_one_and_end_flat(values, ordered):
    levels = Levels(values, ordered)
    flat = levels.max_lambda(density=True)
    assert_allclose(levels.density_weights(0.4 * flat).sum(axis=0), 1)
    assert_allclose(levels.density_weights(flat), 1 / len(values))
    assert_array_equal(levels.density_weights(0.0), np.eye(len(values)))


def test_linear_categories_become_named_indicators_less_the_first_level():
    table = read_table({"x": X, "size": UNORDERED["category"], "odd": CODES == 1})
    terms = LinearTerms.learn(table, {})
    assert terms.names == ["x", "size[medium]", "size[large]", "odd[True]"]
    assert_array_equal(terms.matrix(table), np.c_[X, CODES == 1, CODES == 2, CODES == 1])
