"""The routes by which couriers run the jobs of the local and scheduler universes."""

from manager.server.hub import Hub
from manager.server.routing import Endpoint


def endpoints(hub: Hub) -> list[Endpoint]:
    return []
