"""The partially linear model on data frames: names, indicators, formulas and the summary."""

import datetime as dt
import pickle
import pickletools

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

from kernfit import PartiallyLinear

LIBRARIES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "pyarrow": pa.table, "dict": dict}


def wages(n=240):
    rng = np.random.default_rng(0)
    exper, region = rng.uniform(1, 40, n), rng.integers(3, size=n)
    educ = rng.integers(8, 19, n)
    lwage = 0.08 * educ + 0.3 * region + np.sin(exper / 8) + 0.2 * rng.normal(size=n)
    return {
        "educ": educ,
        "exper": exper,
        "region": np.array(["east", "north", "south"])[region].tolist(),
        "code": 10 * region,
        "union": rng.random(n) < 0.4,
        "firm": np.arange(n) // 4,
        "hours": rng.uniform(20, 50, n),
        "lwage": lwage,
        "wage": np.exp(lwage),
    }


@pytest.fixture
def data():
    return pd.DataFrame(wages())


def by_hand(data, **fit_options):
    X = np.column_stack([data.exper, data.educ, data.code == 10, data.code == 20])
    return PartiallyLinear(0, 4.0).fit(X, data.lwage, **fit_options), X


@pytest.mark.parametrize("library", LIBRARIES)
def test_categorical_regressors_become_named_indicators(library, data):
    columns = wages()
    X = LIBRARIES[library]({name: columns[name] for name in ("educ", "exper", "region")})
    model = PartiallyLinear("exper", 4.0).fit(X, columns["lwage"])
    plain, matrix = by_hand(data)
    assert model.coef_names_ == ["educ", "region[north]", "region[south]"]
    assert plain.coef_names_ == ["x1", "x2", "x3"]
    assert_allclose(model.coef_, plain.coef_)
    assert_allclose(model.predict(data[data.columns[::-1]]), plain.predict(matrix))
    assert_allclose(model.g(data), plain.g(data.exper))


def test_declared_columns_go_to_their_own_side(data):
    model = PartiallyLinear(
        ["union", "exper"], {"exper": 4.0, "union": 0.5}, categorical={"code": "unordered"}
    ).fit(data[["code", "exper", "educ", "union"]], data.lwage)
    assert model.coef_names_ == ["code[10]", "code[20]", "educ"]
    assert_array_equal(model.bandwidth_, [0.5, 4.0])


def test_errors_name_columns_and_levels(data):
    model = PartiallyLinear("exper", 4.0)
    X = data[["educ", "exper", "region"]]
    with pytest.raises(ValueError, match=r"column 'region\[south\]', column 'south' are collinear"):
        model.fit(X.assign(south=X.region == "south").astype({"south": int}), data.lwage)
    with pytest.raises(ValueError, match="column 'educ', column 'age' are collinear given z"):
        model.fit(X.assign(age=X.educ + X.exper + 6), data.lwage)
    with pytest.raises(ValueError, match="'region' has the unseen level 'west'"):
        model.fit(X, data.lwage).predict(X.assign(region="west"))


def test_z_may_be_dates(data):
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(data.exper, unit="D")
    dated = data.assign(exper=days)
    model = PartiallyLinear.from_formula(
        "lwage ~ educ + region | exper", dated, bandwidth=dt.timedelta(4)
    )
    assert_allclose(model.predict(dated), by_hand(data)[0].predict(by_hand(data)[1]), rtol=1e-7)
    assert "4 days" in model.summary().facts["Bandwidth"]


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize(
    "formula",
    [
        "lwage ~ educ + C(region) | exper",
        "np.log(wage) ~ 0 + educ + C(code) | exper",
        "lwage ~ center(educ) + region | I(exper + 1)",
    ],
)
def test_a_formula_gives_the_fit_by_hand(formula, library, data):
    model = PartiallyLinear.from_formula(formula, LIBRARIES[library](wages()), bandwidth=4.0)
    plain, X = by_hand(data)
    assert_allclose(model.coef_, plain.coef_)
    # Few rows, of one level and without the response, must be coded as at fit.
    rows = np.flatnonzero(data.region == "south")[:3]
    new = data.drop(columns=["lwage", "wage"]).iloc[rows]
    assert_allclose(model.predict(new), plain.predict(X[rows]))
    assert_allclose(model.predict(pl.from_pandas(new)), plain.predict(X[rows]))
    assert_allclose(np.diff(model.g(new[["exper"]])), np.diff(plain.g(X[rows])), atol=1e-8)


def test_a_formula_takes_weights_clusters_and_categorical_z(data):
    model = PartiallyLinear.from_formula(
        "lwage ~ educ + region | exper", data, bandwidth=4.0, sample_weight="hours", cluster="firm"
    )
    assert model.coef_names_ == ["educ", "region[T.north]", "region[T.south]"]
    assert_allclose(model.cov_, by_hand(data, sample_weight=data.hours, cluster=data.firm)[0].cov_)
    marked, text = (
        PartiallyLinear.from_formula(f"lwage ~ educ | exper + {z}", data, bandwidth=[5.0, 0.1])
        for z in ("C(code)", "region")
    )
    assert_allclose(marked.predict(data), text.predict(data))


def test_a_formula_reads_awkward_names_and_narrow_types(data):
    awkward = pd.DataFrame(
        {"y": data.lwage, "exp": data.exper, "in school": data.educ.astype("i1")}
    )
    model = PartiallyLinear.from_formula("y ~ I(`in school`**2) | exp", awkward, bandwidth=4.0)
    plain = PartiallyLinear(0, 4.0).fit(np.column_stack([data.exper, data.educ**2]), data.lwage)
    assert_allclose(model.coef_, plain.coef_)


def test_a_formula_model_pickles_as_plain_data_and_keeps_its_own_copy(data):
    model = PartiallyLinear.from_formula("lwage ~ scale(hours) + C(region) * union | exper", data)
    new = data[:5].copy()
    expected = model.predict(new)
    data.loc[:, "hours"] = 0.0
    stored = pickle.dumps(model)
    assert_array_equal(pickle.loads(stored).predict(new), expected)
    texts = [arg for _, arg, _ in pickletools.genops(stored) if isinstance(arg, str)]
    assert not [text for text in texts if text.startswith(("formulaic", "pandas"))]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("lwage ~ educ + exper", r"after \|"),
        ("educ | exper", "pass a response"),
        ("lwage ~ 1 | exper", "linear terms"),
        ("lwage ~ educ | exper:hours", "without interactions"),
        ("lwage ~ educ + exper | exper", "both sides"),
        ("lwage ~ schooling | exper", "schooling"),
        ("lwage ~ educ | tenure", "tenure"),
        ("lwage + wage ~ educ | exper", "one numeric"),
        ("lwage ~ (educ | exper", "cannot be read"),
        ("lwage ~ gaps | exper", "'gaps' has 1 missing"),
        ("lwage ~ mass | exper", "'mass' is text that holds numbers"),
        ("lwage ~ educ | C(exper > 9)", "is 2 columns"),
        ("lwage ~ day | exper", "cannot be evaluated"),
        (None, "formula is None"),
    ],
)
def test_bad_formulas_are_explained(formula, message, data):
    data = data.assign(gaps=data.hours.shift(), mass=data.educ.astype(str) + " kg")
    data["day"] = pd.date_range("2020", periods=len(data))
    with pytest.raises(ValueError, match=message):
        PartiallyLinear.from_formula(formula, data, bandwidth=4.0)


def test_a_formula_refuses_rows_that_it_would_misread(data):
    model = PartiallyLinear.from_formula("lwage ~ educ + C(code) | exper", data, bandwidth=4.0)
    with pytest.raises(ValueError, match="'code' has the unseen level 5"):
        model.predict(data.assign(code=5))
    with pytest.raises(ValueError, match="lacks the column 'educ'"):
        model.predict(data.drop(columns="educ"))
    with pytest.raises(ValueError, match="'educ' holds text"):
        model.predict(data.assign(educ="long"))


def test_the_summary_holds_the_fit(data):
    data.loc[0, "exper"] = 90.0
    model = PartiallyLinear("exper", 4.0).fit(data[["educ", "exper", "region"]], data.lwage)
    summary = model.summary(0.9)
    assert summary.facts == {
        "Response": "lwage",
        "Smoother": "gaussian kernel, degree 1, leave-one-out",
        "Bandwidth": "4 (exper)",
        "Rows used": "239",
        "Rows trimmed": "1",
        "Standard errors": "HC1; t with 236 degrees of freedom",
    }
    line = next(line for line in str(summary).splitlines() if line.startswith("region[south]"))
    shown = [float(cell.rstrip("%")) for cell in line.split()[1:]]
    frame = summary.to_frame()
    assert_allclose(shown, frame.loc["region[south]"] * [1, 1, 1, 1, 1, 1, 100], 5e-3, 1e-4)
    assert_array_equal(frame[["lower", "upper"]], model.conf_int(0.9))
    assert_array_equal(frame.surviving_share, model.surviving_share_)
    assert summary.to_frame("polars")["name"].to_list() == model.coef_names_


def test_names_stay_text_in_the_summary(data):
    X = pd.DataFrame({"<b>$a$\n</b>": data.educ, "<i>": data.exper})
    summary = PartiallyLinear("<i>", 4.0).fit(X, data.lwage.rename("<u>")).summary()
    html = summary._repr_html_()
    assert not any(markup in html for markup in ("<b>", "<i>", "<u>", "$a$"))
    assert all(text in html for text in ("&lt;b&gt;", "&lt;i&gt;", "&lt;u&gt;"))
    assert r"<b>$a$\n</b>" in str(summary)


def test_plots_draw_on_the_axes_given(data):
    model = PartiallyLinear.from_formula("lwage ~ educ + region | exper", data)
    left, right = Figure().subplots(1, 2)
    assert model.plot(left) is left
    assert left.get_xlabel() == "exper"
    assert model.plot_selection(right) is right
    assert right.lines
