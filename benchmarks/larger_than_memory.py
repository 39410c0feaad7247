"""1e8 rows of Parquet on a LocalCluster whose workers may hold a quarter of them."""

import re
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import maxent

WIDTH, PARTITION = 8, 500_000


def partition(seed):
    values = np.random.default_rng(seed).normal(size=(WIDTH, PARTITION))
    return pd.DataFrame({f"c{at}": column + 0.5 * values[0] for at, column in enumerate(values)})


def peak_memory():
    """Linux only. `ru_maxrss` would include the parent's peak, which a child inherits."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024


def larger_than_memory(count=10**8):
    import dask.dataframe
    from distributed import Client, LocalCluster

    size = count * WIDTH * 8
    constraints = [f"E[c{at}] == {0.05 * at}" for at in range(WIDTH)]
    cluster = LocalCluster(
        host="127.0.0.1",
        n_workers=2,
        threads_per_worker=1,
        memory_limit=size // 8,
        dashboard_address=None,
    )
    with tempfile.TemporaryDirectory() as folder, cluster, Client(cluster) as client:
        rows = dask.dataframe.from_map(partition, range(count // PARTITION))
        rows.to_parquet(folder, write_index=False, compression=None, use_dictionary=False)
        start = time.perf_counter()
        solution = maxent.solve(folder, constraints)
        seconds, start = time.perf_counter() - start, time.perf_counter()
        dask.dataframe.read_parquet(folder).sum().compute()
        passes, peak = (
            seconds / (time.perf_counter() - start),
            sum(client.run(peak_memory).values()),
        )
    yield (
        f"Dask, {count:,} × {WIDTH} ({size / 1e9:.1f} GB of Parquet), two workers capped at a "
        f"quarter of that together: {seconds:.0f} s, or {passes:.0f} times Dask's own `sum()`; "
        f"residual {solution.certificate.residual:.0e}; the workers' peak {peak / size:.0%} of "
        "the data"
    )
