"""The plots draw the model's own numbers, on the Axes given, with users' text kept plain."""

import io

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import PathCollection, PolyCollection
from matplotlib.contour import ContourSet
from numpy.testing import assert_allclose
from sklearn.exceptions import NotFittedError

from kernfit import KernelDensity, KernelRegression, Neighbors, PartiallyLinear


@pytest.fixture(autouse=True)
def canvas():
    matplotlib.use("agg")
    yield
    plt.close("all")


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.random((200, 3)), columns=["a", "b", "c"])
    table["kind"] = rng.choice(["u", "v"], 200)
    table["y"] = np.sin(4 * table.a) + table.b + (table.kind == "v") + 0.2 * rng.normal(size=200)
    return table


def marks(ax, kind):
    return [one for one in ax.collections if isinstance(one, kind)]


def rendered(ax):
    ax.figure.savefig(io.BytesIO(), dpi=30)
    return ax


def test_one_column_shows_the_curve_its_band_and_the_data(frame):
    model, (_, ax) = KernelRegression(0.1).fit(frame[["a"]], frame.y), plt.subplots()
    assert model.plot(ax, level=0.9, color="red") is ax
    x, y = ax.lines[0].get_data()
    assert_allclose(y, model.predict(pd.DataFrame({"a": x})), 1e-7)
    interval = model.interval(pd.DataFrame({"a": x}), 0.9)
    edge = marks(ax, PolyCollection)[0].get_paths()[0].vertices[:, 1]
    assert_allclose([edge.min(), edge.max()], [interval.lower.min(), interval.upper.max()], 1e-5)
    assert_allclose(marks(ax, PathCollection)[0].get_offsets(), frame[["a", "y"]])
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.lines[0].get_color()) == ("a", "y", "red")


def test_the_band_and_the_data_can_be_left_out(frame):
    ax = (
        KernelRegression(0.1).fit(frame.a, frame[["b", "y"]]).plot(data=False, band=False, target=1)
    )
    assert not ax.collections
    assert ax.get_ylabel() == "y"


def test_two_continuous_columns_give_contours(frame):
    X = frame[["a", "b"]]
    for model in (
        KernelRegression(0.2).fit(X, frame.y),
        KernelDensity([[0.2, 0.1], [0, 0.2]]).fit(X),
    ):
        ax = rendered(model.plot())
        assert len(marks(ax, ContourSet)) == 1
        assert (ax.get_xlabel(), ax.get_ylabel()) == ("a", "b")


def test_a_category_splits_the_curve(frame):
    ax = KernelRegression([0.0, 0.1]).fit(frame[["kind", "a"]], frame.y).plot()
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["u", "v"]
    assert np.mean(ax.lines[1].get_ydata() - ax.lines[0].get_ydata()) == pytest.approx(1, abs=0.2)


def test_more_columns_give_partial_plots(frame):
    X = frame[["a", "b", "kind"]]
    model = KernelRegression([0.1, 0.2, 0.0]).fit(X, frame.y)
    axes = model.plot(at={"b": 0.25, "kind": "v"})
    assert [ax.get_xlabel() for ax in axes] == ["a", "b", "kind"]
    assert [label.get_text() for label in axes[2].get_xticklabels()] == ["u", "v"]
    expected = model.predict(X.assign(b=0.25, kind="v")) + frame.y - model.leave_one_out()
    assert_allclose(marks(axes[0], PathCollection)[0].get_offsets()[:, 1], expected, atol=1e-6)
    _, ax = plt.subplots()
    assert model.plot(ax) is ax
    assert len(rendered(ax).child_axes) == 3


def test_times_get_a_date_axis_and_durations_a_unit(frame):
    since = pd.to_timedelta(frame.a * 100, "D")
    model = KernelRegression(pd.Timedelta("9D"))
    ax = rendered(model.fit((pd.Timestamp("2021-01-01") + since).to_frame(), frame.y).plot())
    assert "Mar" in [label.get_text() for label in ax.get_xticklabels()]
    ax = model.fit(since.to_frame(), frame.y).plot()
    assert ax.get_xlabel() == "a (days)"
    assert ax.lines[0].get_xdata().max() == pytest.approx(100 * frame.a.max())


def test_names_are_not_read_as_mathematics(frame):
    name = r"$\broken{$"
    X = pd.DataFrame({name: frame.a, "_" + name: frame.kind.map({"u": name, "v": "_v"})})
    model = KernelRegression().fit(X, frame.y.rename(name))
    ax = rendered(model.plot())
    assert ax.get_xlabel() == ax.get_ylabel() == name
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [name, "_v"]
    assert rendered(model.plot(columns=1)).get_xticklabels()[0].get_text() == name
    assert rendered(model.plot_selection()[0]).get_xlabel().endswith(name)


def test_a_large_sample_with_a_stray_row_draws_a_subset_at_its_own_scale():
    x = np.r_[np.random.default_rng(0).random(20_000), 1e9]
    ax = KernelRegression(0.05).fit(x, np.cos(x)).plot()
    assert len(marks(ax, PathCollection)[0].get_offsets()) <= 4000
    assert ax.get_xlim()[1] < 2


def test_gaps_and_flaring_bands_neither_warn_nor_rescale(frame):
    x = frame.a + (frame.a > 0.5)
    for kernel in ("gaussian", "uniform"):
        ax = KernelRegression(0.1, kernel=kernel).fit(x, frame.y).plot()
        assert np.ptp(ax.get_ylim()) < 3 * np.ptp(frame.y)


def test_a_density_stops_at_its_bounds(frame):
    model = KernelDensity(0.1, bounds=[(0, 1)]).fit(frame.a.to_numpy())
    x, y = model.plot().lines[0].get_data()
    assert (x[0], x[-1]) == (0, 1)
    assert_allclose(y, model.pdf(x), 1e-7)


def test_a_density_in_more_columns_shows_marginals_or_slices(frame):
    X = frame[["a", "b", "c"]].to_numpy()
    ax = KernelDensity(0.1).fit(X).plot()[2]
    x, y = ax.lines[0].get_data()
    assert_allclose(y, KernelDensity(0.1).fit(X[:, 2]).pdf(x), atol=1e-7)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("x2", "Density")
    assert "held fixed" in KernelDensity(0.4, kernel="tricube").fit(X).plot()[0].get_ylabel()


def test_g_is_drawn_with_the_partial_residuals(frame):
    model = PartiallyLinear("a", 0.1).fit(frame[["a", "b"]], frame.y)
    ax = model.plot()
    x, y = ax.lines[0].get_data()
    assert_allclose(y, model.g(pd.DataFrame({"a": x})), 1e-7)
    dots = marks(ax, PathCollection)[0].get_offsets()
    assert_allclose(dots[:, 1], frame.y - model.coef_[0] * frame.b, atol=1e-9)


def test_the_search_is_drawn_with_its_choice(frame):
    model = KernelRegression().fit(frame.a, frame.y)
    tries, chosen = model.plot_selection().lines
    assert chosen.get_xdata()[0] == model.bandwidth_[0]
    assert min(tries.get_ydata()) == pytest.approx(model.bandwidth_score_, 1e-3)
    model = KernelRegression(Neighbors()).fit(frame[["a", "b"]], frame.y)
    assert model.plot_selection().lines[1].get_xdata()[0] == model.bandwidth_.k
    with pytest.raises(ValueError, match="no search"):
        KernelRegression(0.1).fit(frame.a, frame.y).plot_selection()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": "z"}, "columns"),
        ({"columns": ["a", "a"]}, "none twice"),
        ({"at": {"kind": "w"}}, "at has 'w'"),
        ({"at": [1]}, "pass a dict"),
        ({"target": 1}, "target is 1"),
        ({"ax": "left"}, "ax is 'left'"),
    ],
)
def test_bad_options_are_named(frame, options, message):
    with pytest.raises(ValueError, match=message):
        KernelRegression([0.1, 0.0]).fit(frame[["a", "kind"]], frame.y).plot(**options)


def test_an_unfitted_model_has_no_plot():
    with pytest.raises(NotFittedError):
        KernelDensity().plot()


def test_curve_has_a_gap_where_it_would_only_extrapolate():
    x = np.r_[np.linspace(0, 1, 30), np.linspace(3, 4, 30)]
    model = KernelRegression(0.1, degree=1).fit(x, np.sin(9 * x))
    at, curve = model.plot(band=False).lines[0].get_xydata().T
    among = (at <= 1) | (at >= 3)
    assert_allclose(curve[among], model.predict(at[among]))
    assert np.isnan(curve[abs(at - 2) < 0.7]).all()
