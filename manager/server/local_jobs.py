"""The route by which couriers run the jobs of the local and scheduler universes."""

import time

from fallow.wire.local_jobs import LOCAL_JOBS, Orders, Report
from manager.server.hub import Hub
from manager.server.routing import Endpoint, answering


def endpoints(hub: Hub) -> list[Endpoint]:
    async def report(user: str, request: Report) -> Orders:
        with hub.changing() as pool:
            return pool.local_jobs.answer(user, request, time.time())

    return [answering(LOCAL_JOBS, hub, report)]
