"""Containers, dtypes, names and missing values."""

import io
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kernfit import Grid, KernelDensity, KernelRegression, PartiallyLinear
from kernfit._columns import Layout, read_clusters, read_table

rng = np.random.default_rng(1)
X = rng.integers(0, 100, (40, 2)).astype(float)
Y = rng.normal(size=40)
DATA = {"a": X[:, 0], "b": X[:, 1]}
LIBRARIES = pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])


def fit(data, y=Y, weights=None):
    return KernelRegression([20.0, 30.0]).fit(data, y, weights)


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


CONTAINERS = {
    **{dtype: X.astype(dtype) for dtype in ("u1", "i8", "f2", "f4", "g", ">f8", ">i4", "O")},
    "lists": X.tolist(),
    "tuples": tuple(map(tuple, X)),
    "decimals": [list(map(Decimal, row)) for row in X],
    "fortran": np.asfortranarray(X),
    "strided": np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": X[::-1].copy()[::-1],
    "read-only": read_only(X),
    "unmasked": np.ma.array(X),
    "records": np.rec.fromarrays(X.T, names="a,b"),
    "dict": DATA,
    "pandas": pd.DataFrame(DATA, index=np.arange(40)[::-1]),
    "nullable": pd.DataFrame(DATA).astype({"a": "Int16", "b": "Float32"}),
    "arrow-backed": pd.DataFrame(DATA).astype({"a": "uint8[pyarrow]", "b": "double[pyarrow]"}),
    "pandas objects": pd.DataFrame(DATA, dtype=object),
    "pandas sparse": pd.DataFrame(DATA).astype(pd.SparseDtype(float, 0)),
    "two-level names": pd.DataFrame(X, columns=pd.MultiIndex.from_product([["x"], ["a", "b"]])),
    "polars": pl.DataFrame(DATA).cast({"a": pl.UInt8, "b": pl.Decimal(9, 2)}),
    "polars wide": pl.DataFrame(DATA).cast(pl.Int128),
    "pyarrow": pa.concat_tables([pa.table(DATA)[:7], pa.table(DATA)[7:]]),
    "record batch": pa.record_batch(DATA),
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_every_container_gives_the_same_bits(name):
    data, expected = CONTAINERS[name], fit(X).predict(X)
    assert_array_equal(fit(data).predict(data), expected)
    assert_array_equal(fit(data).predict(X), expected)
    assert_array_equal(fit(X).predict(data), expected)


@pytest.mark.parametrize("series", [list, pd.Series, pd.Index, pd.array, pl.Series, pa.array])
def test_one_column_y_and_weights_may_be_series(series):
    weights = X[:, 1] + 1
    expected = KernelRegression(9.0).fit(X[:, 0], Y > 0, weights).predict(X[:, 0])
    model = KernelRegression(9.0).fit(series(X[:, 0]), series(Y > 0), series(weights))
    assert_array_equal(model.predict(series(X[:, 0])), expected, strict=True)


def test_a_float_array_reaches_the_engine_without_a_copy():
    table = read_table(X)
    assert np.shares_memory(Layout.learn(table, {}).rows(X).points, X)


@LIBRARIES
def test_columns_are_matched_by_name(frame):
    model = fit(frame(DATA))
    shuffled = frame({"note": [None] * 40, "b": X[:, 1], "a": X[:, 0]})
    assert_array_equal(model.feature_names_in_, np.array(["a", "b"], dtype=object), strict=True)
    assert_array_equal(model.predict(shuffled), model.predict(X))
    with pytest.raises(ValueError, match=r"X lacks the columns \['b'\]"):
        model.predict(frame({"a": X[:, 0], "B": X[:, 1]}))


def test_numbered_columns_are_matched_by_name_too():
    plain, swapped = pd.DataFrame(X), pd.DataFrame(X)[[1, 0]]
    assert_array_equal(fit(plain).predict(swapped), fit(plain).predict(X))
    assert_array_equal(fit(swapped).predict(plain), fit(swapped).predict(X[:, ::-1]))
    with pytest.raises(ValueError, match="name of one column of X and the index of another"):
        KernelRegression([0.5, 9.0], categorical={1: "ordered"}).fit(swapped, Y)


def test_a_bandwidth_with_keys_is_matched_by_name():
    for bandwidth in ({"b": 30, "a": 20}, pd.Series({"b": 30, "a": 20}), pd.Series([20, 30])):
        assert_array_equal(KernelRegression(bandwidth).fit(DATA, Y).bandwidth_, [20, 30])
    for bandwidth in ({"a": 20}, pd.Series({"c": 30, "a": 20})):
        with pytest.raises(ValueError, match="bandwidth has the keys"):
            KernelRegression(bandwidth).fit(DATA, Y)


def test_a_matrix_in_a_frame_must_have_the_order_of_the_columns():
    matrix = pd.DataFrame(DATA).cov()
    assert_array_equal(KernelRegression(matrix).fit(DATA, Y).bandwidth_, matrix)
    with pytest.raises(ValueError, match="order"):
        KernelRegression(matrix.iloc[::-1, ::-1]).fit(DATA, Y)


@LIBRARIES
@pytest.mark.parametrize(
    "value", [1, 1.5, "a", True, np.datetime64("2020-01-01T00").item(), Decimal(1)], ids=repr
)
def test_missing_values_are_counted_by_column(frame, value):
    data = frame({"a": [1.0, 2, 3, 4], "b": [value, None, value, None]})
    with pytest.raises(ValueError, match=r"X column 'b' has 2 missing .* row 1"):
        KernelRegression().fit(data, [1, 2, 3, 4])


@pytest.mark.parametrize(
    "dtype", ["Int64", "Float64", "boolean", "string", "category", "O", "int8[pyarrow]"]
)
def test_missing_values_of_every_pandas_dtype(dtype):
    column = pd.Series([1, 0, pd.NA, 1], dtype=dtype, name="b")
    with pytest.raises(ValueError, match=r"X column 'b' has 1 missing .* row 2"):
        KernelRegression().fit(column, [1, 2, 3, 4])
    with pytest.raises(ValueError, match=r"y column 'b' has 1 missing .* row 2"):
        KernelRegression().fit([1, 2, 3, 4], column)


@pytest.mark.parametrize(("value", "word"), [(np.nan, "missing"), (-np.inf, "infinite")])
def test_an_array_names_its_bad_column(value, word):
    bad = X.copy()
    bad[3, 1] = value
    for call in (fit, fit(X).predict, KernelRegression(np.eye(2)).fit(X, Y).predict):
        with pytest.raises(ValueError, match=f"X column 1 has 1 {word} .*row 3"):
            call(bad)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (None, "X is None"),
        (3.0, "X is 3.0"),
        ("data.csv", "X is 'data.csv'"),
        ([], "X has no rows"),
        (pd.DataFrame(), "X has 0 feature"),
        ([[1, 2], [3]], "X must have rows of equal length"),
        ({"a": [1, 2], "b": [3]}, "X has columns of shapes"),
        (np.zeros((40, 2, 1)), r"X has shape \(40, 2, 1\)"),
        (X + 1j, "X is complex"),
        (np.ma.masked_less(X, 50), "X has .* masked"),
        (pl.LazyFrame(DATA), "collect"),
        (pd.DataFrame(X, columns=["a", "a"]), "unique column names"),
        (pl.DataFrame({"a": [[1], [2]], "b": [1, 2]}), "X column 'a' holds"),
        (pl.DataFrame({"a": [{"u": 1, "v": 2}] * 2, "b": [1, 2]}), "X column 'a' holds"),
        (X[:39], "y has 40 rows but there are 39"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_table_is_refused(data, message):
    with pytest.raises(ValueError, match=message):
        fit(data)


@pytest.mark.parametrize(
    ("queries", "message"),
    [
        ([1.0, 2.0], "Reshape your data"),
        (np.zeros((2, 3)), "X has 3 features"),
        ([[1.0, "2"]], "X column 1 holds text"),
        ({"a": [1], "b": np.array([1], "M8[D]")}, "X column 'b' holds dates"),
        ([[1, 10**400]], "X column 1 holds a number past 1e308"),
        (Grid([1.0]), "Grid has 1 axes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_queries_unlike_the_fit_are_refused(queries, message):
    with pytest.raises(ValueError, match=message):
        fit(X).predict(queries)


def test_a_header_lays_out_a_grid_with_each_axis_in_its_own_dtype():
    table = read_table(DATA).header.align(Grid(["u", "v"], [1.5, 2.5, 3.5]))
    assert_array_equal(table.column(0).coded()[0], [0, 0, 0, 1, 1, 1])
    assert_array_equal(table.column(1).numbers(), [1.5, 2.5, 3.5] * 2)


def test_y_and_weights_must_be_numbers():
    with pytest.raises(ValueError, match="y holds text, such as 'no'"):
        fit(X, ["yes", "no"] * 20)
    with pytest.raises(ValueError, match="sample_weight has 2 columns"):
        fit(X, Y, X)


@pytest.mark.parametrize(
    "labels",
    [
        ["b", "a", "b", "c"],
        np.array([2**62 + 1, 2**62, 2**62 + 1, 2**62 + 2]),
        [2**70 + 1, 2**70, 2**70 + 1, 2**70 + 2],
        pd.Categorical(["m", "k", "m", "z"], ["k", "l", "m", "z"]),
        pl.Series(np.array([5, 1, 5, 9], "M8[D]")),
        pd.period_range("2020-01", periods=3, freq="M")[[1, 0, 1, 2]],
    ],
    ids=["text", "int64", "huge", "category", "dates", "periods"],
)
def test_cluster_labels_of_any_type_become_consecutive_codes(labels):
    assert_array_equal(read_clusters(labels, 4), [1, 0, 1, 2])


def test_both_readers_of_a_csv_file_give_the_same_model():
    rows = [f"{a:.0f},{'north' if b > 50 else 'south'},{str(b > 30).lower()}" for a, b in X]
    text = "\n".join(["age,region,union", *rows])
    frames = pd.read_csv(io.StringIO(text)), pl.read_csv(io.StringIO(text))
    first, second = (KernelRegression([9, 0.2, 0.4]).fit(frame, Y) for frame in frames)
    assert_allclose(first.predict(frames[1]), second.predict(frames[0]), rtol=1e-12)


@pytest.mark.parametrize("mark", [";", "\t"])
def test_a_file_read_with_the_wrong_separator_is_refused(mark):
    # pandas takes all but the last decimals for an index, which leaves a column of plain numbers.
    frame = pd.read_csv(io.StringIO("a;b;c\n1;2;3,5\n4;5;6,25\n".replace(";", mark)))
    with pytest.raises(ValueError, match="read the file with its own separator"):
        read_table(frame)


def test_an_empty_column_is_blamed_and_not_the_rows():
    with pytest.raises(ValueError, match=r"'notes' has 2 missing .* drop or fill the column"):
        read_table({"x": [1, 2], "notes": [np.nan, np.nan]}).require_finite()


@pytest.mark.parametrize(
    ("column", "bandwidth"),
    [
        (np.arange(12.0), 2.0),
        (pd.Series(["a", "b", "c"] * 4), 0.3),
        (pd.date_range("2024-01-01", periods=12, tz="Asia/Tokyo"), pd.Timedelta(days=2)),
        (np.arange(12).astype("M8[D]"), np.timedelta64(2, "D")),
    ],
)
def test_a_lone_value_is_one_query_and_gives_one_number(column, bandwidth):
    y, x = np.random.default_rng(0).normal(size=(2, 12))
    regression = KernelRegression(bandwidth).fit(column, y)
    density = KernelDensity(bandwidth).fit(column)
    partial = PartiallyLinear("z", bandwidth).fit({"x": x, "z": column}, y)
    for call in (regression.predict, density.pdf, partial.g, lambda at: partial.interval(at).se):
        assert call(column[4]).shape == ()
        assert call(column[4]) == pytest.approx(call(column[4:5])[0], rel=1e-9)


def test_a_lone_value_is_no_query_in_several_columns():
    with pytest.raises(ValueError, match=r"X is 0\.5; pass a 1-D array"):
        KernelDensity(1.0).fit(np.eye(2)).pdf(0.5)
