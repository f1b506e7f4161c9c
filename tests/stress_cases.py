"""Inputs that break the usual shortcuts, with answers from 80-digit arithmetic.

An answer's key names what is asked for: `nw`, `ll` and `lq` are fits of degree 0, 1 and 2, `pdf`
and `log_pdf` are densities, and `loo_` asks for the leave-one-out form at every observation.
"""

from typing import NamedTuple

import numpy as np

GAUSS, EPA = "gaussian", "epanechnikov"
DEGREES = {"nw": 0, "ll": 1, "lq": 2}


class Stress(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    kernel: str
    h: float
    query: np.ndarray
    answers: dict
    weights: np.ndarray | None
    rtol: float


def case(x, y, kernel, h, query, *, w=None, rtol=1e-9, **answers):
    return Stress(np.asarray(x), y, kernel, h, np.atleast_2d(query), answers, w, rtol)


def changed(array, index, value):
    array = array.copy()
    array[index] = value
    return array


i = np.arange(200.0)
wave = np.sin(i / 10)
NW, LL, PDF, GAUSS_FIT = -0.5476852544244, -0.5478728876765, 0.005005165289256, -0.5399719625144
LQ = -0.5646505353397
five, ten, many = np.arange(5.0), np.arange(10.0), np.arange(1e5)
lattice = np.column_stack([5e5 + i[:50] % 7, 4e9 + i[:50] // 7])
two_clumps = np.append(np.linspace(0, 1, 100), np.linspace(20, 21, 100))
one_far = np.append(np.linspace(0, 1, 999), 1e12)
far_y = changed(np.sin(6 * one_far), -1, 7)
cauchy = np.tan(np.pi * ((np.arange(2000) + 0.5) / 2000 - 0.5))
cloud = np.random.default_rng(0).normal(size=(500, 2))
halves = np.repeat([0.0, 1.0], 50_000)
narrow = np.array([0, 2.0**-20, 9])
H1 = {"nw": 1.30110269405, "pdf": 0.1793108051838}

# fmt: off
CASES = {
    "plain epanechnikov": case(i, wave, EPA, 5.5, 100.25, nw=NW, ll=LL, lq=LQ, pdf=PDF),
    "plain gaussian": case(i, wave, GAUSS, 3, 100.25, nw=GAUSS_FIT, ll=GAUSS_FIT, pdf=0.005),
    "offset epanechnikov": case(1.7e9 + i, wave, EPA, 5.5, 1.7e9 + 100.25,
                                nw=NW, ll=LL, lq=LQ, pdf=PDF),
    "offset gaussian": case(1.7e9 + i, wave, GAUSS, 3, 1.7e9 + 100.25,
                            nw=GAUSS_FIT, ll=GAUSS_FIT, pdf=0.005),
    "nanosecond stamps": case(1.7e18 + 2.0**30 * i, wave, GAUSS, 3 * 2.0**30,
                              1.7e18 + 100.25 * 2.0**30, ll=GAUSS_FIT),
    "tiny units": case(2.0**-40 * i, wave, GAUSS, 3 * 2.0**-40, 100.25 * 2.0**-40, ll=GAUSS_FIT),
    "long range": case(many, np.cos(many), "triweight", 2.5, 99990.25,
                       nw=0.6533804465572, ll=0.6520821242595, pdf=9.997990625e-6),
    "distant clusters": case(i + 1e12 * (i >= 100), wave, EPA, 5.5, 1e12 + 150.25,
                             nw=0.6122921735437, ll=0.6121161128456, pdf=PDF),
    "map coordinates": case(lattice, None, GAUSS, 0.5, [5e5 + 3.25, 4e9 + 2.5],
                            pdf=0.01971232466693),
    "squares overflow": case([-1e200, 0, 1e200], [1, 2, 6], GAUSS, 1e200, 0, nw=2.822205857184),

    **{f"huge y in row {row}": case(i, changed(wave, row, 1e18), EPA, 5.5, 100.25, nw=NW, ll=LL)
       for row in (0, 94, 199)},
    "huge weight": case(i, wave, EPA, 5.5, 100.25, w=changed(np.ones(200), 0, 1e18),
                        nw=NW, log_pdf=np.log(1.001033057851e-18), rtol=2e-11),
    "huge y in the tail": case(i, changed(wave, 0, 1e18), GAUSS, 3, 27, nw=0.7512332083453),

    "closed support": case(five, 2**five, "uniform", 1, 2, nw=14 / 3, pdf=0.3),
    "only a weight of 0": case(five, 2**five, EPA, 1, 5, nw=np.nan, pdf=0, log_pdf=-np.inf),
    "just inside": case(five, 2**five, "biweight", 1, 5 - 2.0**-30,
                        nw=16, log_pdf=np.log(6.505213028855e-19), rtol=2e-8),
    "membership by rounding": case([0.2, 0.3, 0.4], [1, 2, 6], "uniform", 0.1, 0.3, nw=1.5),

    "own term dominates": case([0, 0.5, 1, 11], [1, 2, 3, 100], GAUSS, 1, 0,
                               loo_nw=[2.40733340004593, 2, 1.59266659995407, 2.99403434708662],
                               loo_log_pdf=[-52.01159484019]),
    "neighbour at the edge": case([0, 1 - 2.0**-30, 5, 5.5], [1e6, 2, 3, 4], "biweight", 1, 0,
                                  loo_nw=[2, 1e6, 4, 3]),
    "ties stay in": case([0, 0, 0, 5], [1, 2, 6, 9], EPA, 1, 0, loo_nw=[4, 3.5, 1.5, np.nan]),
    "leverage near 1": case([0, 1, 2, 9], [1, 3, 2, 50], GAUSS, 1, 0,
                            loo_ll=[4, 1.5, 5.000000063024, -4.991458580254], rtol=1e-6),

    "all weights underflow": case(five, 2**five, GAUSS, 0.5, 50, nw=16, log_pdf=-4233.835229265),
    "between clumps": case(two_clumps, two_clumps, GAUSS, 0.5, 10.49,
                           nw=7.039374441869, log_pdf=-184.119285261),
    "away from a far point": case(one_far, far_y, GAUSS, 0.05, 0.3,
                                  ll=0.930995884091, pdf=0.9979999990749),
    "at a far point": case(one_far, far_y, GAUSS, 0.05, 1e12, nw=7, pdf=0.007978845608029),
    "heavy tails, centre": case(cauchy, np.arctan(cauchy), GAUSS, 0.1, 0.5,
                                ll=0.4605417328647, pdf=0.2542054232508),
    "heavy tails, gap": case(cauchy, None, GAUSS, 0.1, 800, log_pdf=-7053308.624422),
    "constant overflows": case([np.zeros(400), np.ones(400)], None, GAUSS, 0.01, np.zeros(400),
                               log_pdf=1473.799513933),
    "outside a cloud": case(cloud, None, GAUSS, 0.1, [-2, -5], log_pdf=-350.9245665326),
    "no wrap-around": case([0, 1, 3], None, GAUSS, 1, -3, pdf=0.001521894904529),

    "narrow window": case(narrow, 2 + 3 * narrow, EPA, 1, 0.5, ll=3.5, rtol=1e-6),
    "extrapolation": case(ten, 2 + 3 * ten, GAUSS, 0.5, 15, ll=47, rtol=1e-6),
    "collinear columns": case(np.column_stack([ten, 2 * ten]), 1 + ten, GAUSS, 2, [2.5, 5],
                              ll=3.5, pdf=0.008918723081675),

    "two values": case(halves, halves, EPA, 2, 0.25, nw=0.4661016949153, pdf=0.345703125),
    "two values and zeros": case(np.column_stack([halves, 0 * halves]), halves, EPA, 2, [0.25, 0],
                                 nw=0.4661016949153),
    "halving gaps": case(2.0 ** -np.arange(1000.0), None, EPA, 0.25, 0, pdf=2.99),
    "adjacent doubles": case(np.repeat([1, np.nextafter(1, 2)], 5000), None, EPA, 1, 1, pdf=0.75),
    **{f"{n} equal points": case(np.zeros(n), np.full(n, 3.0), EPA, 1, 0, pdf=0.75, nw=3)
       for n in (1, 7, 8, 9, 15, 17, 63, 65)},
    "constant column": case([7, 7, 7], None, GAUSS, 1, 7, pdf=0.3989422804014),

    **{f"weights times {factor}": case([0, 1, 3], [1, 2, 4], GAUSS, 1, 1,
                                       w=np.array([2, 0, 1]) * factor, **H1)
       for factor in (1, 1.0, 1e-300, 1e300)},
    "repeated rows": case([0, 0, 3], [1, 1, 4], GAUSS, 1, 1, **H1),
    "one weighted row": case(five[:4], None, GAUSS, 1, 1, w=[0, 0, 5, 0], pdf=0.2419707245191),
    "leading zero weights": case(i + 100 * (i >= 100), None, GAUSS, 2, 190, w=1.0 * (i >= 100),
                                 log_pdf=-18.64334357523),

    "mass in 2 columns": case(np.zeros((1, 2)), None, EPA, 2, [0, 0], pdf=0.1591549430919),
    "mass in 3 columns": case(np.zeros((1, 3)), None, EPA, 2, [0, 0, 0], pdf=0.07460387957433),
    "mass in 5 columns": case(np.zeros((1, 5)), None, "biweight", 2, np.full(5, 0.5),
                              pdf=0.02209772251813),
    "mass of the cosine": case(np.zeros((1, 2)), None, "cosine", 1, [0, 0],
                               log_pdf=-0.3739888272426),
}
# fmt: on

# Ten calls to a call centre.
LENGTH = np.array([0.66, 0.05, 0.27, 1.26, 1.51, 0.38, 1.79, 0.94, 0.48, 0.89])
SATISFACTION = np.array([3, 5, 4, 1, 1, 3, 2, 5, 4, 2])
HOUR = np.array([18, 19, 17, 13, 11, 19, 16, 12, 16, 10])


def assert_answer(stress, key, got):
    """Compare with the answer, which for a leave-one-out form may cover only the last rows."""
    expected = np.atleast_1d(stress.answers[key])
    np.testing.assert_allclose(np.ravel(got)[-len(expected) :], expected, stress.rtol, err_msg=key)
