"""Puts many rows onto a grid with Dask, on two worker processes of limited memory.

Prints the time, each worker's peak memory, and the error at some nodes against direct numpy sums.
The rows are generated inside the graph, so the times include generating them once per pass.
"""

import argparse
import resource
import sys
import time

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import kernfit

CHECKED_NODES = 8


def peak_megabytes():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (1e6 if sys.platform == "darwin" else 1e3)


def load_kernfit():
    import kernfit.dask.methods  # noqa: F401


def direct_sums(block, nodes, h):
    return np.array(
        [[np.exp(-(((block - node) / h) ** 2).sum(axis=1) / 2).sum() for node in nodes]]
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=float, default=1e8)
    parser.add_argument("--columns", type=int, default=2, choices=(1, 2, 3))
    parser.add_argument("--partition", type=float, default=2e6, help="rows in a partition")
    parser.add_argument("--memory", default="1GB", help="the limit of each worker")
    args = parser.parse_args()
    n, d = int(args.rows), args.columns
    h = n ** (-1 / (d + 4))
    grid = kernfit.Grid(*[np.linspace(-4, 4, {1: 1024, 2: 256, 3: 64}[d])] * d)
    points = da.random.default_rng(0).standard_normal((n, d), chunks=(int(args.partition), d))

    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": args.memory}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        load_kernfit()
        workers = set(client.run(load_kernfit))
        start = time.perf_counter()
        model = kernfit.KernelDensity(h).fit(points)
        fitted = time.perf_counter()
        density = model.pdf(grid).ravel()
        done = time.perf_counter()
        peaks = client.run(peak_megabytes)

        by_density = np.argsort(density)
        checked = by_density[np.linspace(0, grid.size - 1, CHECKED_NODES).astype(int)]
        sums = points.map_blocks(
            direct_sums, grid.nodes()[checked], h, chunks=(1, CHECKED_NODES), dtype=float
        )
        sums = sums.sum(axis=0).compute()

    one_peak = 1 / (n * (h * np.sqrt(2 * np.pi)) ** d)
    error = np.abs(density[checked] / one_peak - sums) / (sums + 1)
    print(f"{n:,} rows of {d} columns in {points.npartitions} partitions onto {grid.shape} nodes")
    print(f"fit {fitted - start:.2f} s, pdf {done - fitted:.2f} s, h = {h:.4g}")
    shown = ", ".join(f"{peak:.0f} MB" for peak in peaks.values())
    print(f"peak memory of the workers: {shown} (limit {args.memory})")
    print(f"workers restarted: {len(workers - set(peaks))}")
    print(
        f"largest error at {CHECKED_NODES} nodes, over pdf plus one row's peak: {error.max():.1e}"
    )


if __name__ == "__main__":
    main()
