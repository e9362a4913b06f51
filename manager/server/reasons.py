"""The route that says why jobs wait."""

from fallow import clock
from fallow.wire.why import WHY, Ask, Reasons
from manager.reasons import reasons
from manager.server.hub import Hub, in_steps
from manager.server.routing import Endpoint, answering


def endpoints(hub: Hub) -> list[Endpoint]:
    async def answer(user: str, ask: Ask) -> Reasons:
        return await in_steps(reasons(hub.pool, user, ask, clock.now()))

    return [answering(WHY, hub, answer)]
