"""Forks, threads, Ctrl-C, stated limits and running out of memory."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl
from numpy.testing import assert_allclose

from kernfit import KernelIndex, KernelRegression, reference
from kernfit._engine import serial_blas

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")
capped = pytest.mark.skipif(
    sys.platform != "linux" or "KERNFIT_SANITIZED" in os.environ,
    reason="needs Linux's address-space limit, which sanitizers exceed",
)

PRELUDE = """
import os, resource, signal, sys, threading
import numpy as np
import kernfit

rng = np.random.default_rng(0)

def memory(field):
    with open("/proc/self/statm") as file:
        return int(file.read().split()[field]) * resource.getpagesize()

def cap_memory(extra):
    hard = resource.getrlimit(resource.RLIMIT_AS)[1]
    resource.setrlimit(resource.RLIMIT_AS, (hard if extra is None else memory(0) + extra, hard))
"""


def run(script):
    """The lines that a script prints, in a process of its own."""
    command = [sys.executable, "-c", PRELUDE + script]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()


@posix
def test_a_forked_child_predicts_the_same_values():
    lines = run("""
x = rng.normal(size=(2000, 4))
model = kernfit.KernelRegression(0.5, n_threads=2).fit(x, x[:, 0])
before = model.predict(x)
child = os.fork()
if child == 0:
    signal.alarm(120)
    fresh = kernfit.KernelRegression(0.5, n_threads=2).fit(x, x[:, 0])
    os._exit(int((model.predict(x) != before).any() or (fresh.predict(x) != before).any()))
print(os.waitpid(child, 0)[1], (model.predict(x) == before).all())
""")
    assert lines == ["0 True"]


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
@pytest.mark.parametrize("d", [1, 2])
def test_many_python_threads_share_a_model_and_an_index(engine, kernel, d):
    rng = np.random.default_rng(0)
    x, y, queries = rng.normal(size=(2000, d)), rng.random(2000), rng.uniform(-1, 1, (6, 50, d))
    model = KernelRegression(0.5, kernel=kernel, degree=1, n_threads=2).fit(x, y)
    index = KernelIndex(x)

    def work(job):
        sums = index.sums(queries[job], y, bandwidth=0.3 + job / 10, kernel=kernel)
        return model.predict(queries[job]), sums

    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(work, range(6)))
    for job, (values, sums) in enumerate(results):
        at = queries[job, :2]
        expected = reference.regression(x, y, at, bandwidth=0.5, kernel=kernel, degree=1)
        assert_allclose(values[:2], expected, rtol=1e-8)
        expected = reference.kernel_sums(x, at, y, bandwidth=0.3 + job / 10, kernel=kernel)
        assert_allclose(sums[:2], expected, rtol=1e-9)


def test_searches_on_many_threads_leave_blas_its_own():
    def blas_threads():
        pools = threadpoolctl.threadpool_info()
        return {pool["num_threads"] for pool in pools if pool["user_api"] == "blas"}

    x = np.random.default_rng(0).normal(size=(1500, 2))
    with ThreadPoolExecutor(4) as pool:
        before = blas_threads()
        list(pool.map(lambda _: KernelRegression().fit(x, x[:, 0] ** 2), range(12)))
        with serial_blas():
            assert blas_threads() <= {1}
        assert blas_threads() == before


@posix
def test_ctrl_c_stops_a_long_sum_and_leaves_the_model_usable():
    # Left alone, each call would visit 1e11 pairs. That the timer's thread gets to run also shows
    # that the interpreter's lock is released.
    lines = run("""
signal.signal(signal.SIGINT, signal.default_int_handler)
x = rng.normal(size=(100_000, 8))
queries = np.tile(x, (10, 1))
for n_threads, degree in [(1, 0), (2, 1)]:
    model = kernfit.KernelRegression(2.0, degree=degree, n_threads=n_threads).fit(x, x[:, 0] ** 2)
    before = model.predict(x[:3])
    threading.Timer(0.6, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        model.predict(queries)
    except KeyboardInterrupt:
        print("interrupted", np.allclose(model.predict(x[:3]), before, rtol=1e-8, atol=0))
""")
    assert lines == ["interrupted True"] * 2


@capped
def test_stated_limits_are_refused_without_allocating():
    grid, terms, levels, weights = run("""
Regression = kernfit.KernelRegression
axis, wide, x = np.arange(2000.0), rng.normal(size=(50, 12)), rng.random(100_000)
labelled = np.column_stack([x, np.arange(len(x)) // 2])
by_level = Regression([0.1, 0.5], categorical={1: "unordered"}, n_threads=1)
Regression(1, n_threads=1).fit(x, x).weights(x[:1])
cap_memory(400 << 20)
for call in [
    lambda: kernfit.kernel_sums(wide[:, :3], kernfit.Grid(axis, axis, axis), bandwidth=1),
    lambda: Regression(1, degree=3, n_threads=1).fit(wide, wide[:, 0]).predict(wide),
    lambda: by_level.fit(labelled, x).predict(labelled),
    lambda: Regression(1, n_threads=1).fit(x, x).weights(x),
]:
    try:
        call()
    except ValueError as error:
        print(error)
""")
    assert "limit of 1,073,741,824" in grid
    assert "terms" in terms
    assert "2000" in terms.replace(",", "")
    assert "levels" in levels
    assert "entries" in weights


@capped
@pytest.mark.parametrize(
    "setting",
    [("tree", "epanechnikov", 2), ("sweep", "biweight", 1), ("gauss_transform", "gaussian", 2)],
)
def test_running_out_of_memory_is_a_memory_error(setting):
    lines = run(f"""
engine, kernel, d = {setting}
kernfit._core.force_engine(engine)
x = rng.uniform(size=(300_000, d))
options = dict(bandwidth=0.002, kernel=kernel, n_threads=2)
index, failures = kernfit.KernelIndex(x), 0
for megabytes in (0, 1, 2, 4, 8, 16):
    cap_memory(megabytes << 20)
    try:
        index.sums(**options)
    except MemoryError:
        failures += 1
    cap_memory(None)
expected = kernfit.kernel_sums(x, x[:5], **options)
print(failures > 0, np.allclose(index.sums(x[:5], **options), expected, rtol=1e-8, atol=0))
""")
    assert lines == ["True True"]


@capped
def test_repeated_calls_leak_no_memory():
    (growth,) = run("""
x = rng.normal(size=(200, 2))
def work(rounds):
    for turn in range(rounds):
        kernel, z = ("gaussian", "biweight")[turn % 2], x[:, : 1 + turn // 2 % 2]
        kernfit.kernel_sums(z, x[:20, : z.shape[1]], bandwidth=1, kernel=kernel)
        kernfit.partial_out(z[:50], x[:50], bandwidth=9, kernel=kernel, degree=1)
work(200)
before = memory(1)
work(3000)
print(memory(1) - before)
""")
    assert int(growth) < 1 << 20
