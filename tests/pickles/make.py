"""Stores a fitted model of each estimator with its predictions: python tests/pickles/make.py.

Run it once for each new pickle format. The files of earlier formats stay, and must still load.
"""

import datetime as dt
import pickle
from pathlib import Path

import numpy as np

from kernfit import KernelDensity, KernelRegression, PartiallyLinear
from kernfit.estimators.base import PICKLE_FORMAT


def cases():
    """Each fitted model, and queries for it."""
    rng = np.random.default_rng(0)
    X = {
        "age": rng.uniform(20, 60, 60),
        "day": np.datetime64("2024-01-01") + rng.integers(365, size=60).astype("m8[D]"),
        "region": rng.choice(["east", "north", "west"], 60),
        "children": rng.choice([0, 1, 3], 60),
    }
    y = np.sin(X["age"] / 8) + (X["region"] == "north") + rng.normal(0, 0.2, 60)
    weights, ordered = rng.uniform(0.5, 2, 60), {"children": "ordered"}
    bandwidth = [6.0, dt.timedelta(days=90), 0.2, 0.5]
    for model in (
        KernelRegression(bandwidth, degree=1, categorical=ordered),
        KernelDensity(bandwidth, bounds={"age": (20, 60)}, adaptive=True, categorical=ordered),
        PartiallyLinear(["age", "children"], categorical=ordered),
    ):
        yield model.fit(X, y, weights), {name: column[:8] for name, column in X.items()}


if __name__ == "__main__":
    for model, queries in cases():
        results = model.predict(queries) if hasattr(model, "predict") else model.pdf(queries)
        path = Path(__file__).with_name(f"{type(model).__name__}-{PICKLE_FORMAT}.pickle")
        path.write_bytes(pickle.dumps((model, queries, results), protocol=4))
