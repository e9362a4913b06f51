"""Counts primes on a block that Parsl starts as a job. Everything stays on loopback."""

import json
import os

import parsl
from parsl.executors import HighThroughputExecutor
from parsl.providers import CondorProvider


@parsl.python_app
def count_primes(start):
    import os

    primes = [n for n in range(max(start, 2), start + 10_000) if all(n % d for d in range(2, int(n**0.5) + 1))]
    return len(primes), os.environ["_CONDOR_SLOT"]


if __name__ == "__main__":
    provider = CondorProvider(cores_per_slot=1, mem_per_slot=1.0, environment={"PATH": os.environ["PATH"]})
    executor = HighThroughputExecutor(address="127.0.0.1", provider=provider, max_workers_per_node=1)
    with parsl.load(parsl.Config([executor], usage_tracking=0, strategy_period=0.2)):
        counts, slots = zip(
            *[each.result() for each in list(map(count_primes, range(0, 100_000, 10_000)))], strict=True
        )
        states = [status.state.name for status in provider.status(list(provider.resources))]
    ends = [job["status"].state.name for job in provider.resources.values()]
    print(json.dumps({"primes": sum(counts), "slots": sorted(set(slots)), "states": states + ends}))
