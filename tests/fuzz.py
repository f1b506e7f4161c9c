"""A differential fuzzer of the core against the reference.

    python tests/fuzz.py --cases 100000 --seed 0

Case i depends only on the seed and i. Each finding is one line, with the command that repeats it.
"""

import argparse
import sys
import warnings
from dataclasses import replace

import numpy as np
from oracle import EPS, Case, TrueFit, TrueSums, compare, forced

import kernfit
from kernfit import Grid, _core, kernels, reference
from kernfit._engine import Own, Rows

LARGE_SHARE = 0.005


def pick(rng, *options):
    return options[rng.integers(len(options))]


def draw_points(rng, n, d):
    """Points with a spread of about 1."""
    shape = pick(rng, "normal", "uniform", "tied", "decimal", "clustered", "cauchy", "line", "same")
    points = rng.normal(size=(n, d))
    if shape == "uniform":
        points = rng.uniform(-2, 2, (n, d))
    elif shape == "tied":
        points = np.round(2 * points) / 2
    elif shape == "decimal":
        points = np.round(points, 1)
    elif shape == "clustered":
        centres = rng.normal(size=(3, d)) * pick(rng, 1, 10, 1e6)
        points = centres[rng.integers(3, size=n)] + points * pick(rng, 0.3, 1e-3, 1e-9)
    elif shape == "cauchy":
        points = rng.standard_cauchy((n, d))
    elif shape == "line":
        points = np.round(8 * points[:, :1]) / 8 * rng.integers(0, 3, d)
    elif shape == "same":
        points[:] = points[0]
    if rng.random() < 0.1:
        points[rng.integers(n), rng.integers(d)] = pick(rng, 30, -1e4, 1e12)
    return np.sort(points, axis=0) if d == 1 and rng.random() < 0.2 else points


def draw_values(rng, points, columns):
    n = len(points)
    values = rng.normal(size=(n, columns))
    for column in values.T:
        shape = pick(rng, "normal", "ones", "smooth", "step", "sparse", "spike", "wild", "offset")
        if shape == "ones":
            column[:] = 1
        elif shape == "smooth":
            column[:] = np.sin(points.sum(axis=1))
        elif shape == "step":
            column[:] = points[:, 0] > np.median(points[:, 0])
        elif shape == "sparse":
            column *= rng.random(n) < 0.1
        elif shape == "spike":
            column[rng.integers(n)] = pick(rng, 1e8, -1e18, 1e100)
        elif shape == "wild":
            column *= 10 ** rng.uniform(-20, 20, n)
        elif shape == "offset":
            column += 1e8
        column *= pick(rng, 1, 1, 1, 1, 1e-150, 1e150)
    return values


def draw_weights(rng, n):
    shape = pick(rng, "none", "none", "none", "even", "zeros", "wild", "spike")
    if shape == "none":
        return None
    weights = 10 ** rng.uniform(-12, 12, n) if shape == "wild" else rng.uniform(0.1, 2, n)
    if shape == "zeros":
        weights *= rng.random(n) < 0.5
    weights[rng.integers(n)] = 1e18 if shape == "spike" else 1
    return weights


def draw_queries(rng, points, h):
    n, d = points.shape
    m = pick(rng, 0, 1, 2, 3, 5, 9, 17, 33, 70) if rng.random() < 0.98 else 1500
    queries = points[rng.integers(n, size=m)]
    steps = [
        np.zeros((m, d)),
        rng.normal(size=(m, d)) / 2,
        rng.integers(-1, 2, (m, d)),
        rng.integers(-1, 2, (m, d)) * (1 - 2.0 ** -rng.integers(10, 53, (m, 1))),
        rng.normal(size=(m, d)) * pick(rng, 3, 10, 40, 1e4),
    ]
    kinds = rng.choice(len(steps), size=m, p=[0.15, 0.5, 0.15, 0.05, 0.15])
    return queries + np.array(steps)[kinds, np.arange(m)] * h


def draw_grid(rng, rows, h):
    """Through the rows, or evenly spaced about the first, often with edges that coincide."""
    if rng.random() < 0.5:
        step = h * pick(rng, 1, 2, 0.5, 1 / 3, 0.1, rng.random(), 30)
        rows = rows[0] + step * (np.arange(len(rows)) - len(rows) // 2)[:, None]
    return Grid(*map(np.unique, rows.T))


def draw_case(rng, engine, *, plain=False):
    """A case, most often one that `engine` supports. A plain one suits the public functions."""
    kernel, product = pick(rng, "gaussian", *kernels.NAMES), rng.random() < 0.4
    d, place = pick(rng, 1, 1, 1, 2, 2, 3, 4, 7), pick(rng, "rows", "rows", "own", "out", "grid")
    if rng.random() < 0.9:
        if engine == "sweep":
            d = 1
        elif engine == "gauss_transform":
            kernel, d = "gaussian", pick(rng, 1, 1, 2, 2, 3)
        elif engine == "grid":
            d, place = pick(rng, 1, 1, 2, 3), "grid"
    n = pick(rng, 1, 2, 3, 4, 7, 8, 9, 17, 33, 65, 130, 300) if rng.random() < 0.98 else 2000
    # Past 20,000 points, the core answers a few queries from an index of their neighbours alone.
    is_large = not plain and d <= 3 and engine != "direct" and rng.random() < LARGE_SHARE
    n = 21_000 if is_large else n
    points = draw_points(rng, n, d)
    values = draw_values(rng, points, pick(rng, 1, 1, 1, 2, 3, 9))
    h = np.full(
        d, pick(rng, 0.1, 0.5, 1.0, 2.0, 10 ** rng.uniform(-2, 1), 10 ** rng.uniform(-6, 6))
    )
    if rng.random() < 0.4:
        h *= 10 ** rng.uniform(-0.5, 0.5, d)
    scale = pick(rng, 1, 1, 2.0 ** rng.integers(-498, 498), 10 ** rng.uniform(-150, 150, d))
    points, h = (points + pick(rng, 0, 0, 0, 1e3, -1.7e9, 1e15)) * scale, h * scale
    at = draw_queries(rng, points, h)

    options, codes = {}, None
    if not plain and place != "grid" and rng.random() < 0.15:
        k = pick(rng, 1, 2)
        options["codes"], codes = rng.integers(3, size=(n, k)), rng.integers(4, size=(len(at), k))
        options["lambdas"] = tuple(pick(rng, 0.0, 1e-30, 0.3, 1.0) for _ in range(k))
    queries, m = Rows(at, codes), len(at)
    if place == "grid" and m and d <= 3:
        # A generator of its own, so that the other draws of a numbered case do not depend on it.
        queries = draw_grid(rng.spawn(1)[0], at[: (1500, 12, 5)[d - 1]], h)
        m = queries.size
    elif place in ("own", "out"):
        rows = rng.permutation(n)[:m] if is_large or (not plain and rng.random() < 0.3) else None
        queries, m = Own(rows, place == "out"), n if rows is None else len(rows)
    if codes is None and rng.random() < 0.25:
        options["earlier"] = tuple(
            Rows(draw_queries(rng, points, h)) for _ in range(pick(rng, 1, 2))
        )
    options["checked"] = np.sort(rng.permutation(m)[: 8 if n < 1000 else 4])
    return Case(points, queries, values, h, kernel, product, draw_weights(rng, n), **options)


def draw_discrete_case(rng, engine, *, plain=False):
    """Columns of a few values, spaced so that some are barely within reach of others."""
    d, n = pick(rng, 1, 2, 2, 3), pick(rng, 17, 65, 130, 300)
    kernel = pick(rng, *["gaussian"] * 4, "epanechnikov", "exponential", "tricube", "uniform")
    points, h = rng.normal(size=(n, d)), np.full(d, pick(rng, 0.5, 1.0, 3.0))
    discrete = rng.permutation(d)[: pick(rng, 1, 1, 2)]
    for j in discrete:
        gaps = rng.uniform(*pick(rng, (1, 8), (4, 7.5), (2, 4)), rng.integers(2, 7))
        points[:, j] = rng.choice(np.cumsum(gaps), n, p=rng.dirichlet(np.full(len(gaps), 2)))
        h[j] = {"gaussian": 1, "exponential": 0.3}.get(kernel, 5)
    values = draw_values(rng, points, pick(rng, 1, 2))
    values[points[:, discrete[0]] == points[0, discrete[0]]] *= pick(rng, 1, 1, 1, 0, 1e-6, 1e6)
    at = points[rng.integers(n, size=20)]
    at += pick(rng, 0, 0.3) * rng.normal(size=at.shape) * ~np.isin(np.arange(d), discrete)
    queries = pick(rng, Rows(at), Rows(at), Own(), Own(None, True))
    product, weights = rng.random() < 0.4, draw_weights(rng, n)
    return Case(points, queries, values, h, kernel, product, weights, checked=np.arange(8))


def draw_far_case(rng, engine, *, plain=False):
    """Dense points under the Gaussian, and blocks of queries many bandwidths from them."""
    d, n = pick(rng, 1, 1, 2, 2, 2, 3), pick(rng, 40, 300, 2000, 2000)
    points = rng.exponential(size=(n, d)) if rng.random() < 0.3 else draw_points(rng, n, d)
    values = draw_values(rng, points, pick(rng, 1, 1, 2))
    h = pick(rng, 0.1, 0.5, 2.0, 10.0, 100.0) * 10 ** rng.uniform(-0.3, 0.3, d)
    direction = rng.normal(size=d)
    distance = pick(rng, 2, 5, 10, 20, 36, 60, 300, 1e4) * direction / np.linalg.norm(direction)
    steps = distance + pick(rng, 0.01, 1, 4, 20) * rng.uniform(-1, 1, (pick(rng, 3, 32, 100), d))
    at = points[np.argmax(points @ direction)] + steps * h
    # A second cluster, as far away on the queries' other side.
    points[: pick(rng, 0, 0, 1, n // 3)] += 2 * distance * h
    shift, scale = pick(rng, 0, 0, 0, 1e3, -1.7e9), pick(rng, 1, 1, 10 ** rng.uniform(-150, 150))
    points, at = (points + shift) * scale, (at + shift) * scale
    checked = np.sort(rng.permutation(len(at))[:4])
    return Case(points, Rows(at), values, h * scale, weights=draw_weights(rng, n), checked=checked)


FAMILIES = {"any": draw_case, "discrete": draw_discrete_case, "far": draw_far_case}


def draw_neighbors(rng, case):
    counted = case.n if case.weights is None else np.count_nonzero(case.weights)
    if counted < 2 or rng.random() > 0.1:
        return case
    return replace(case, neighbors=int(rng.integers(1, counted)))


def draw_smoother(rng, d):
    degree = min(pick(rng, 0, 0, 0, 1, 1, 1, 2, 2, 3, 4), (4, 4, 3, 2, 1, 1, 1)[d - 1])
    ridge = pick(rng, 0.0, 0.0, 0.2, 1e-12) if degree == 0 else 0.0
    return {"degree": degree, "ridge": ridge, "trim": pick(rng, None, None, None, 0.0, 0.01, 2.1)}


def with_suspects(case, engine, run):
    """Check, beside a few queries at random, those where `run` differs most on the direct path."""
    if len(case.checked) < 4 or engine == "direct" or case.n > 2000:
        return case
    got = run()
    _core.force_engine("direct")
    other = run()
    _core.force_engine(engine)
    with np.errstate(all="ignore"):
        gaps = np.abs(got - other) / (np.abs(got) + np.abs(other))
    gaps = np.where(np.isnan(got) != np.isnan(other), 2, np.nan_to_num(gaps)).max(axis=1)
    return replace(case, checked=np.union1d(case.checked[::2], np.argsort(gaps)[-3:]))


def try_sums(rng, draw, engine, rtol, threads):
    case = draw_neighbors(rng, draw(rng, engine))
    task = pick(rng, "plain", "plain", "log", "moments", "moments", "slope", "tail")
    if task in ("plain", "log") and case.neighbors is None and rng.random() < 0.15:
        case = replace(case, stretch=10 ** rng.uniform(-1, 1, case.n))
    case = with_suspects(case, engine, lambda: case.sums(rtol=rtol).at(case.queries))
    if task == "log":
        case = replace(case, values=np.abs(case.values[:, :1]))
        got = case.sums(threads, rtol=rtol).log_at(case.queries)
        return case, task, TrueSums(case).log_faults(got, rtol)
    options = {}
    if task == "moments":
        options["order"] = int(rng.integers(1, (9, 7, 5, 3, 3, 3, 3)[case.d - 1]))
    if task == "slope" or (task == "tail" and case.d == 1):
        options |= {"variant": task, "axis": int(rng.integers(case.d)) * (task == "slope")}
    return case, options, TrueSums(case, **options).faults(rtol, threads)


def try_fit(rng, draw, engine, rtol, threads):
    case = draw_neighbors(rng, draw(rng, engine))
    options = draw_smoother(rng, case.d)
    case = with_suspects(
        case, engine, lambda: case.local_fit(rtol=rtol, **options).at(case.queries).value
    )
    truth = TrueFit(case, **options)
    task = pick(rng, "value", "value", "details", "slopes", "variance", "weights")
    if task == "variance":
        noise = np.abs(draw_values(rng, rng.normal(size=(case.n, 1)), case.values.shape[1]))
        slope = pick(rng, None, int(rng.integers(case.d))) if options["degree"] else None
        fitter = case.local_fit(threads, rtol=rtol, **options)
        got = fitter.variance(case.queries, noise, slope=slope)
        return case, (task, slope, options), truth.variance_faults(got, noise, rtol, slope)
    if task == "weights" and case.n < 1000:
        got = case.local_fit(threads, rtol=rtol, **options).weights(case.queries, 10**7)
        return case, (task, options), truth.weight_faults(got, rtol)
    faults = truth.faults(rtol, threads, details=task == "details", slopes=task == "slopes")
    return case, (task, options), faults


def try_public_sums(rng, draw, engine, rtol, threads):
    case = replace(draw(rng, engine, plain=True), weights=None)
    own = isinstance(case.queries, Own)
    queries = None if own else getattr(case.queries, "points", case.queries)
    atol = pick(rng, 0.0, 0.0, 1e-6 * np.abs(case.values).mean())
    options = {"bandwidth": case.bandwidth, "kernel": case.kernel, "product": case.product}
    options |= {"leave_one_out": own and case.queries.leave_out, "rtol": rtol, "atol": atol}
    if rng.random() < 0.02:
        return case, "no points", no_points_faults(case, options)
    got = kernfit.kernel_sums(case.points, queries, case.values, n_threads=threads, **options)
    got = got.reshape(-1, case.values.shape[1])
    return case, f"kernel_sums {atol=}", TrueSums(case).raw_faults(got, rtol, atol)


def no_points_faults(case, options):
    """Without points, the sums are 0 or the call is refused by name."""
    arguments = case.points[:0], case.points[:3], case.values[:0]
    options = options | {"leave_one_out": False}
    try:
        got = kernfit.kernel_sums(*arguments, **options)
    except ValueError as error:
        return [] if "points" in str(error) else [f"refused without a name: {error}"]
    return compare("sum", got, reference.kernel_sums(*arguments, **options), 0.0, range(3))


def try_partial_out(rng, draw, engine, rtol, threads):
    case = draw(rng, engine, plain=True)
    checked = np.sort(rng.permutation(case.n)[:6])
    case = replace(case, queries=Own(None, rng.random() < 0.5), checked=checked)
    options = draw_smoother(rng, case.d)
    options = {"degree": min(options["degree"], 3), "ridge": options["ridge"]}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", kernfit.KernfitWarning)
        got = kernfit.partial_out(
            case.points,
            case.values,
            bandwidth=case.bandwidth,
            kernel=case.kernel,
            product=case.product,
            sample_weight=case.weights,
            leave_one_out=case.queries.leave_out,
            rtol=rtol,
            n_threads=threads,
            **options,
        )
    rounding = EPS * np.abs(case.values[checked]) / rtol
    faults = TrueFit(case, **options).value_faults(case.values - got, rtol, rounding)
    return case, ("partial_out", options), faults


def run_case(seed, index, family="any"):
    """A line that describes the case's first fault, or None."""
    rng = np.random.default_rng([seed, index])
    engine, threads = pick(rng, "", *_core.ENGINES), pick(rng, 1, 1, 2, 3)
    instruction_sets = _core.instruction_sets()
    instruction_set = instruction_sets[int(rng.random() * len(instruction_sets))]
    rtol = pick(rng, 1e-3, 1e-6, 1e-9, 1e-9, 1e-9, 1e-12)
    attempt = pick(rng, *[try_sums] * 3, *[try_fit] * 5, try_public_sums, try_partial_out)
    setting = f"python tests/fuzz.py --seed {seed} --start {index} --cases 1"
    setting += f" --family {family}  # "
    setting += f"{engine or 'planned'}, {instruction_set}, {rtol=}"
    with forced(engine, instruction_set), warnings.catch_warnings():
        warnings.simplefilter("error")
        try:
            case, task, faults = attempt(rng, FAMILIES[family], engine, rtol, threads)
        except Exception as error:
            return f"{setting}, {attempt.__name__}: {error!r}"
    if not faults:
        return None
    return f"{setting}, ran {_core.last_engine()}, {describe(case)}, {task}: {faults[0]}"


def describe(case):
    extras = [
        name
        for name in ("weights", "codes", "neighbors", "stretch")
        if getattr(case, name) is not None
    ]
    extras += ["called before"] * bool(case.earlier)
    extras += ["product"] * case.product + ["left out"] * any(s is not None for s in case.skips)
    words = [case.kernel, f"n={case.n}", f"d={case.d}", type(case.queries).__name__, *extras]
    return " ".join(words)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--start", type=int, default=0, help="the first case's number")
    parser.add_argument("--family", choices=FAMILIES, default="any", help="the kind of case")
    parser.add_argument("--trace", action="store_true", help="number each case, to find a crash")
    arguments = parser.parse_args()
    findings = 0
    for index in range(arguments.start, arguments.start + arguments.cases):
        if arguments.trace:
            print(index, file=sys.stderr, flush=True)
        if finding := run_case(arguments.seed, index, arguments.family):
            findings += 1
            print(finding, flush=True)
    print(f"{findings} findings in {arguments.cases} cases")
    return findings > 0


if __name__ == "__main__":
    sys.exit(main())
