"""Orders for machines and for running jobs, and running jobs' output."""

from manager.server.hub import Hub
from manager.server.routing import Endpoint


def endpoints(hub: Hub) -> list[Endpoint]:
    return []
