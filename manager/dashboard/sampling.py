"""Notes the pool's totals every few seconds. Nothing is done for each job."""

import asyncio
import contextlib

from msgspec.structs import astuple

from fallow import clock
from fallow.moment import Moment
from fallow.wire.jobs import State
from manager.dashboard.census import Census, take_census
from manager.decide.forecast import DAY
from manager.refusal import Refusal
from manager.server.hub import Hub, in_steps
from manager.store import Store
from manager.store.samples import Sample

INTERVAL = 20.0


def record(store: Store, census: Census, seconds: float, now: Moment) -> None:
    """Take the census to have held for so long."""
    levels = (*census.cpus, census.jobs[State.IDLE])
    spent = store.samples.newly_spent(store.spending.total())
    store.samples.add(now.wall, Sample(seconds, *(level * seconds for level in levels), *astuple(spent)))
    if now.wall // DAY != (now.wall - seconds) // DAY:
        store.samples.trim()


class Sampler:
    def __init__(self, hub: Hub) -> None:
        self._hub, self._taken = hub, clock.now().steady

    async def run(self) -> None:
        while True:
            await asyncio.sleep(INTERVAL)
            with contextlib.suppress(Refusal):  # the hub has logged why
                await self.take()

    async def take(self, unless_within: float = 0.0) -> None:
        """Raises `Refusal` if the sample cannot be stored."""
        now = clock.now()
        if (elapsed := now.steady - self._taken) < unless_within:
            return
        self._taken = now.steady
        census = await in_steps(take_census(self._hub.pool, now))
        with self._hub.changing():
            record(self._hub.store, census, min(elapsed, 2 * INTERVAL), now)  # any longer, and the manager stood still
        await self._hub.committed()
