"""Dask arrays persisted on two local workers."""

import tracemalloc

import dask.array as da
import numpy as np
from dask_ml.linear_model import LinearRegression
from distributed import Client, LocalCluster, wait

import fitline
from benchmarks.timing import header, race, seconds, shown


def persisted(rows):
    random = da.random.default_rng(0)
    X = random.normal(1, 1, (rows, 20), chunks=(250_000, 20)).persist()
    y = (X @ np.arange(1.0, 21) + random.normal(0, 5, rows, chunks=250_000)).persist()
    wait([X, y])
    return X, y


def moved(client):
    """The bytes that workers have sent to each other."""
    return sum(client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total).values())


def main():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        header()
        X, y = persisted(2_000_000)
        ours, plain = fitline.LinearRegression(fit_intercept=False), LinearRegression(fit_intercept=False, C=1e9)
        race(
            "2,000,000 × 20", lambda: ours.fit(X, y).coef_, "dask lstsq", lambda: da.linalg.lstsq(X, y)[0].compute(), 15
        )
        race("2,000,000 × 20", lambda: ours.fit(X, y).coef_, "dask-ml", lambda: plain.fit(X, y).coef_, 10, 1e-2)
        print("\n| rows | time | sent between workers | client's peak memory |\n|---|---|---|---|")
        for rows in (2_000_000, 20_000_000):
            X, y = persisted(rows)
            duration = seconds(lambda X=X, y=y: ours.fit(X, y))[0]
            before = moved(client)
            tracemalloc.start()
            ours.fit(X, y)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            print(f"| {rows:,} | {shown(duration)} | {(moved(client) - before) / 1e3:.0f} kB | {peak / 1e6:.1f} MB |")
