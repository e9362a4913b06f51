"""Counts primes on two Dask workers that dask-jobqueue starts as jobs. Everything stays on loopback."""

import json
import os

from dask.distributed import Client
from dask_jobqueue import HTCondorCluster


def count_primes(start):
    primes = [n for n in range(max(start, 2), start + 1000) if all(n % d for d in range(2, int(n**0.5) + 1))]
    return len(primes), os.environ["_CONDOR_SLOT"]


if __name__ == "__main__":
    cluster = HTCondorCluster(
        cores=1,
        memory="1GB",
        disk="100MB",
        nanny=False,
        log_directory="logs",
        scheduler_options={"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"},
        worker_extra_args=["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
    )
    with cluster, Client(cluster) as client:
        cluster.scale(jobs=2)
        client.wait_for_workers(2, timeout=120)
        counts, slots = zip(*client.gather(client.map(count_primes, range(0, 100_000, 1000))), strict=True)
        print(json.dumps({"primes": sum(counts), "slots": sorted(set(slots))}))
