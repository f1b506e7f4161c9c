"""The picture of the plots in docs/intervals.md."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bench.studies.common import save_figure
from kernfit import KernelRegression


def run(scale):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"dose": rng.random(500), "arm": rng.choice(["control", "treated"], 500)})
    y = (np.sin(2 * np.pi * X.dose) + (0.2 + 0.4 * X.dose) * rng.normal(size=500)).rename("outcome")
    figure = Figure((10, 3.2), layout="constrained")
    left, middle, right = figure.subplots(1, 3)
    model = KernelRegression().fit(X[["dose"]], y)
    model.plot(left)
    KernelRegression().fit(X, y.mask(X.arm == "treated", y + 1.5)).plot(middle)
    model.plot_selection(right)
    save_figure(figure, "plots")
