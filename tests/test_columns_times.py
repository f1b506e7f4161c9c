"""Dates, times of day and durations as continuous columns."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kernfit import Grid, KernelRegression, reference
from kernfit._columns import Layout, read_table

STEPS = np.arange(50)
Y = np.sin(STEPS / 4)
EXPECTED = reference.regression(STEPS, Y, bandwidth=3, degree=1)
SPANS = STEPS.astype("m8[D]")
DAYS = np.datetime64("2021-03-01") + SPANS
THREE_DAYS = dt.timedelta(days=3)
UTC = pd.Series(DAYS).dt.tz_localize("UTC")

NAIVE = {
    **{unit: DAYS.astype(f"M8[{unit}]") for unit in ("D", "h", "s", "us", "ns")},
    "byte-swapped": DAYS.astype(">M8[s]"),
    "dates": DAYS.tolist(),
    "datetimes": DAYS.astype("M8[s]").tolist(),
    "timestamps": list(pd.Series(DAYS)),
    "index": pd.DatetimeIndex(DAYS),
    "periods": pd.PeriodIndex(DAYS, freq="D"),
    "arrow-backed": pd.Series(DAYS.tolist(), dtype="date32[pyarrow]"),
    "polars date": pl.Series(DAYS),
    "polars": pl.Series(DAYS.astype("M8[ms]")),
    "arrow": pa.array(DAYS),
}
# The clocks change in New York within these 50 days.
ZONED = {
    "pandas": UTC.dt.tz_convert("America/New_York"),
    "fixed offset": UTC.dt.tz_convert(dt.timezone(dt.timedelta(hours=5.5))),
    "index": pd.DatetimeIndex(UTC).tz_convert("Asia/Tokyo"),
    "timestamps": list(UTC.dt.tz_convert("America/New_York")),
    "datetimes": [stamp.to_pydatetime() for stamp in UTC.dt.tz_convert("America/New_York")],
    "arrow-backed": UTC.astype("timestamp[us, tz=America/New_York][pyarrow]"),
    "polars": pl.Series(DAYS.astype("M8[ns]")).dt.convert_time_zone("America/New_York"),
    "arrow": pa.array(UTC.dt.tz_convert("America/New_York")),
}
DURATIONS = {
    "numpy": SPANS,
    "list": SPANS.tolist(),
    "numpy scalars": list(SPANS.astype("m8[ns]")),
    "pandas": pd.Series(SPANS),
    "arrow-backed": pd.Series(SPANS).astype("duration[s][pyarrow]"),
    "polars": pl.Series(SPANS.astype("m8[us]")),
    "arrow": pa.array(SPANS.astype("m8[ms]")),
}


def fit(column, bandwidth=THREE_DAYS):
    return KernelRegression(bandwidth, degree=1).fit(column, Y)


@pytest.mark.parametrize(
    ("column", "plain"),
    [
        pytest.param(column, plain, id=f"{group} {name}")
        for group, columns, plain in [
            ("naive", NAIVE, DAYS),
            ("zoned", ZONED, UTC),
            ("duration", DURATIONS, SPANS),
        ]
        for name, column in columns.items()
    ],
)
def test_units_zones_and_libraries_may_differ_between_fit_and_predict(column, plain):
    assert_allclose(fit(column).predict(plain), EXPECTED, atol=1e-8)
    assert_allclose(fit(plain).predict(column), EXPECTED, atol=1e-8)


@pytest.mark.parametrize("series", [list, pd.Series, pl.Series, pa.array])
def test_times_of_day(series):
    times = series([dt.time(9, minute) for minute in STEPS])
    assert_allclose(fit(times, pd.Timedelta("3min")).predict(times), EXPECTED, atol=1e-8)


@pytest.mark.parametrize(
    "series", [np.array, pd.Series, pl.Series, pa.array, lambda a: list(pd.Series(a))]
)
def test_nanoseconds_survive_beside_a_stray_date(series):
    stamps = np.datetime64("2024-05-05T10:00:00.999999970") + STEPS.astype("m8[ns]")
    column = series(np.append(np.datetime64("1900-01-01", "ns"), stamps))
    model = KernelRegression(pd.Timedelta(3, "ns"), degree=1).fit(column, np.append(9, Y))
    assert_allclose(model.predict(stamps), EXPECTED, atol=1e-8)


@pytest.mark.parametrize("unit", ["D", "s", "ms", "us", "ns"])
def test_a_moving_window_holds_both_of_its_ends(unit):
    stamps = np.datetime64("2024-05-05") + np.timedelta64(10, unit) * STEPS
    model = KernelRegression(np.timedelta64(30, unit), kernel="uniform").fit(stamps, Y)
    means = pd.Series(Y).rolling(7, min_periods=1, center=True).mean()
    assert_allclose(model.predict(stamps), means, atol=1e-9)


def test_dates_beyond_the_range_of_nanoseconds():
    days = np.datetime64("0900-01-01") + 10_000 * SPANS
    model = fit(days, dt.timedelta(days=300_000))
    assert_allclose(model.predict(days), reference.regression(STEPS, Y, bandwidth=30, degree=1))
    assert model.bandwidth_[0] == np.timedelta64(300_000, "D")


def test_slopes_are_per_second():
    assert_allclose(fit(DAYS).gradient(DAYS) * 86_400, fit(STEPS, 3).gradient(STEPS), atol=1e-8)


def test_a_selected_bandwidth_is_a_timedelta_that_can_be_given_back():
    y = Y + np.random.default_rng(3).normal(0, 0.3, 50)
    data = {"weekend": STEPS % 7 > 4, "day": DAYS}
    model = KernelRegression().fit(data, y)
    in_days = KernelRegression().fit(data | {"day": STEPS}, y).bandwidth_[1]
    assert model.bandwidth_[1] / np.timedelta64(1, "D") == pytest.approx(in_days, rel=1e-3)
    again = KernelRegression(model.bandwidth_).fit(data, y)
    assert_allclose(again.predict(data), model.predict(data), atol=1e-9)


@pytest.mark.parametrize("order", [1, -1])
def test_a_grid_may_have_an_axis_of_dates(order):
    model = KernelRegression([THREE_DAYS, 1.0]).fit({"day": DAYS, "x": STEPS % 3}, Y)
    axis = DAYS[::10][::order]
    rows = {"day": np.repeat(axis, 2), "x": [0, 1.5] * 5}
    assert_allclose(model.predict(Grid(axis, [0, 1.5])), model.predict(rows).reshape(5, 2))


@pytest.mark.parametrize(
    ("fitted", "asked"),
    [(UTC, pd.Series(DAYS)), (DAYS, UTC), (DAYS, STEPS), (DAYS, SPANS), (SPANS, DAYS)],
)
def test_another_kind_of_time_is_refused(fitted, asked):
    with pytest.raises(ValueError, match=r"holds .* but held .* at fit"):
        fit(fitted).predict(asked)


@pytest.mark.parametrize(
    ("column", "bandwidth", "message"),
    [
        (DAYS, 3.0, "pass a timedelta"),
        (STEPS, THREE_DAYS, "pass a number"),
        (DAYS, np.timedelta64(1, "M"), "no fixed length"),
        (DAYS, -THREE_DAYS, "positive"),
    ],
)
def test_a_bandwidth_must_suit_its_column(column, bandwidth, message):
    with pytest.raises(ValueError, match=f"bandwidth.*{message}"):
        fit(column, bandwidth)


@pytest.mark.parametrize(
    "column", [DAYS, DAYS.astype("M8[ns]") + STEPS * np.timedelta64(86_400_007, "ns"), SPANS]
)
def test_times_come_back_from_the_engine(column):
    layout = Layout.learn(read_table(column), {})
    assert_array_equal(layout.user_columns(layout.rows(column).points)[0], column)
