"""Prometheus metrics and health. No label is a name, so there are as many series in a large pool as in a small one."""

import tempfile
import time
from collections.abc import Iterator, Mapping
from http import HTTPStatus
from pathlib import Path
from typing import TYPE_CHECKING

from fallow import __version__
from fallow.wire.jobs import Spent
from manager.dashboard.census import Census, Condition
from manager.dashboard.sampling import Sampler
from manager.refusal import Refusal
from manager.server.hub import Hub

if TYPE_CHECKING:
    from prometheus_client import Metric

METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_ILL_FOR = 10.0
"""After any write has failed. Until then no other is tried, since each failure makes the manager rebuild itself."""
_WELL_FOR = 1.0


class _Totals:
    def __init__(self, census: Census, spent: Spent) -> None:
        self._census, self._spent = census, spent

    def collect(self) -> Iterator["Metric"]:
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, InfoMetricFamily

        def by_state(name: str, help: str, counts: Mapping[str, int]) -> "Metric":
            family = GaugeMetricFamily(f"fallow_{name}", help, labels=["state"])
            for state, count in sorted(counts.items()):
                family.add_metric([state], count)
            return family

        census, spent = self._census, self._spent
        yield InfoMetricFamily("fallow", "The manager's release.", {"version": __version__})
        yield by_state("machines", "Machines.", {each.value: census.conditions[each] for each in Condition})
        yield by_state("cpus", "The machines' CPUs.", census.cpus._asdict())
        yield by_state("jobs", "Jobs in the queue.", {state.value: count for state, count in census.jobs.items()})
        for name, help, value in (  # what was useful can be written off later, so it is no counter
            ("cpu_seconds", "CPU time that jobs have used.", spent.useful + spent.wasted),
            ("wasted_cpu_seconds", "The part of it whose work was thrown away.", spent.wasted),
            (
                "energy_joules",
                "The energy for that CPU time, estimated.",
                spent.useful_energy + spent.wasted_energy,
            ),
            ("wasted_energy_joules", "The part of it that was wasted.", spent.wasted_energy),
        ):
            yield CounterMetricFamily(f"fallow_{name}", help, round(value, 2))


def metrics(census: Census, spent: Spent) -> bytes:
    from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest

    registry = CollectorRegistry()
    registry.register(_Totals(census, spent))
    ProcessCollector(registry=registry)
    return generate_latest(registry)


async def check_health(hub: Hub, sampler: Sampler, folder: Path) -> None:
    """Raises `Refusal` unless the manager can write, which it finds out by writing."""
    ill = Refusal(HTTPStatus.SERVICE_UNAVAILABLE, "The manager cannot write to its data folder.\n")
    if hub.unwritable_at is not None and time.monotonic() - hub.unwritable_at < _ILL_FOR:
        raise ill
    try:
        with tempfile.TemporaryFile(dir=folder) as file:  # on a full disk, the database may still have room of its own
            file.write(bytes(8192))
        await sampler.take(unless_within=_WELL_FOR)
    except (OSError, Refusal) as error:
        raise ill from error
