"""Fair share: priorities and factors."""

import logging
from http import HTTPStatus

from msgspec.structs import replace

from fallow import clock
from fallow.wire.api import Nothing
from fallow.wire.shares import ADJUST, STANDINGS, Adjusted, Adjustment, Standings, user_named
from manager.refusal import Refusal
from manager.server.hub import Hub
from manager.server.routing import Endpoint, answering

log = logging.getLogger(__name__)


def endpoints(hub: Hub) -> list[Endpoint]:
    async def standings(user: str, request: Nothing) -> Standings:
        return hub.pool.dispatch.standings(clock.now())

    def is_known(user: str) -> bool:
        return hub.pool.dispatch.shares.knows(user) or hub.store.identity.has_user(user)

    async def adjust(admin: str, change: Adjustment) -> Adjusted:
        if problem := change.problem():
            raise Refusal(HTTPStatus.BAD_REQUEST, problem)
        user = user_named(change.user, is_known)
        reply = Adjusted(None if not user or is_known(user) else user)
        with hub.changing() as pool:
            pool.dispatch.adjust_share(replace(change, user=user), clock.now())
        log.info("%s changes fair share: %s", admin, change)
        return reply

    return [answering(STANDINGS, hub, standings), answering(ADJUST, hub, adjust)]
