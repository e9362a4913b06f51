"""Sends mail."""

from fallow.config import Config
from manager.server.hub import Hub


async def send_mail(hub: Hub, config: Config) -> None:
    """Until it is cancelled."""
