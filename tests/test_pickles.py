"""The pickle format, and the stored models that later versions must still load."""

import copy
import io
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kernfit import KernelDensity, KernelRegression, Neighbors, PartiallyLinear
from kernfit.estimators.base import PICKLE_FORMAT

rng = np.random.default_rng(6)
NUMBERS = rng.uniform(size=(150, 2))
Y = np.sin(5 * NUMBERS[:, 0]) + NUMBERS[:, 1] + rng.normal(0, 0.2, 150)
FRAME = pd.DataFrame(
    {
        "x": NUMBERS[:, 0],
        "when": pd.Timestamp("2024-01-01", tz="Europe/Paris")
        + pd.to_timedelta(np.round(NUMBERS[:, 1] * 1e6), "s"),
        "band": pd.cut(rng.uniform(size=150), [0, 0.3, 0.6, 1]),
        "side": rng.choice(["left", "right"], 150),
    }
)
MATRIX = [[0.2, 0.1], [0.0, 0.3]]


class PlainUnpickler(pickle.Unpickler):
    """Knows numpy, and no class of kernfit but the estimators."""

    def find_class(self, module, name):
        estimators = ("KernelRegression", "KernelDensity", "PartiallyLinear")
        assert module.partition(".")[0] == "numpy" or name in estimators, (module, name)
        return super().find_class(module, name)


def results(model, X):
    values = model.predict(X) if hasattr(model, "predict") else model.pdf(X)
    return values, model.interval(X).upper


@pytest.mark.parametrize(
    ("model", "X"),
    [
        (KernelRegression(), FRAME),
        (KernelRegression(Neighbors()), NUMBERS),
        (KernelRegression(MATRIX, degree=1), NUMBERS),
        (KernelDensity(bounds={"x": (0, 1)}, adaptive=True), FRAME),
        (KernelDensity(MATRIX), NUMBERS),
        (PartiallyLinear(["x", "side"]), FRAME),
        (PartiallyLinear([0], Neighbors(30)), NUMBERS),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_pickle_is_plain_data_and_gives_identical_bits(model, X):
    before = results(model.fit(X, Y, 1 + NUMBERS[:, 1]), X)
    loaded = PlainUnpickler(io.BytesIO(pickle.dumps(model))).load()
    assert_array_equal(results(loaded, X), before)
    assert_array_equal(loaded.bandwidth_, model.bandwidth_)
    assert vars(loaded).keys() == vars(model).keys()


def test_an_unfitted_model_keeps_its_parameters():
    model = KernelRegression(Neighbors(), degree=2)
    assert copy.deepcopy(model).get_params() == model.get_params()


def test_a_newer_format_is_refused():
    state = KernelRegression(0.2).fit(NUMBERS, Y).__getstate__() | {"format": PICKLE_FORMAT + 1}
    with pytest.raises(ValueError, match=f"format {PICKLE_FORMAT + 1}.*upgrade kernfit"):
        KernelRegression().__setstate__(state)


@pytest.mark.parametrize("version", range(1, PICKLE_FORMAT + 1))
@pytest.mark.parametrize("name", ["KernelRegression", "KernelDensity", "PartiallyLinear"])
def test_stored_models_give_their_stored_predictions(name, version):
    path = Path(__file__).parent / "pickles" / f"{name}-{version}.pickle"
    model, queries, stored = pickle.loads(path.read_bytes())
    assert type(model).__name__ == name
    values, upper = results(model, queries)
    assert_allclose(values, stored, rtol=1e-7)
    assert np.isfinite(upper).all()
