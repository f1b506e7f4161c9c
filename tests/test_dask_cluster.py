"""Fits on a cluster of two worker processes, one of which may die."""

import os

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

from kernfit import Grid, KernelDensity, KernelRegression, PartiallyLinear, kernel_sums

RNG = np.random.default_rng(0)
X = RNG.normal(size=(1200, 2))
Y = np.sin(2 * X[:, 0]) + X[:, 1] + RNG.normal(size=len(X))


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


def test_results_match_those_in_memory(client):
    points, y = da.from_array(X, (400, 2)), da.from_array(Y, 500)
    assert_allclose(
        kernel_sums(points, bandwidth=0.2, leave_one_out=True).compute(),
        kernel_sums(X, bandwidth=0.2, leave_one_out=True),
        rtol=2e-9,
    )
    density = KernelDensity(0.2)
    expected = density.fit(X).score_samples(X)
    assert_allclose(density.score_samples(points).compute(), expected, atol=2e-9)
    assert_allclose(density.fit(points).score_samples(points).compute(), expected, atol=2e-9)
    memory, spread = (PartiallyLinear(0, 0.2).fit(*data) for data in ((X, Y), (points, y)))
    assert_allclose([spread.coef_, spread.se_], [memory.coef_, memory.se_], rtol=1e-7)


def test_a_worker_dies_in_mid_run(client, tmp_path):
    fuse = tmp_path / "fuse"

    def load(block, block_id=None):
        """Ends its own worker once, part-way through a pass."""
        if block_id[0] == 3 and fuse.exists():
            fuse.unlink()
            os._exit(1)
        return block

    points = da.from_array(X, (200, 2)).map_blocks(load, meta=X[:0])
    grid = Grid(np.linspace(-5, 5, 9), np.linspace(-2, 2, 5))
    model = KernelRegression(0.4, degree=2).fit(points, da.from_array(Y, 200))
    before = set(client.run(os.getpid).values())
    fuse.touch()
    got = model.predict(grid)
    assert not fuse.exists()
    client.wait_for_workers(2, timeout=120)
    assert len(before - set(client.run(os.getpid).values())) == 1
    assert_allclose(got, model.fit(X, Y).predict(grid), rtol=1e-7, atol=1e-8)
