"""Why a job waits."""

from manager.server.hub import Hub
from manager.server.routing import Endpoint


def endpoints(hub: Hub) -> list[Endpoint]:
    return []
