"""The `fallow-manager` command."""

import asyncio
import logging
import socket
from pathlib import Path

import click

from fallow.command import run_group, tell
from fallow.config import Config, load, settings
from fallow.errors import FallowError
from fallow.service import start_logging
from fallow.wire.tickets import Address, Purpose, Ticket
from manager import admin
from manager.simulator.command import simulate

log = logging.getLogger(__name__)


@click.group()
@click.version_option(package_name="fallow")
def manager() -> None:
    """Keep a pool's queue and match its jobs to machines. The data folder is the setting SPOOL."""


def _configured() -> tuple[Config, Path]:
    config = load("MANAGER")
    return config, config.get(settings.SPOOL)


def _address(config: Config) -> Address:
    """Where others find this manager."""
    interface = config.get(settings.NETWORK_INTERFACE)
    own = config.get(settings.FULL_HOSTNAME) if interface in ("*", "0.0.0.0", "::") else interface
    return Address(own, config.get(settings.COLLECTOR_PORT)).moved_to(config.get(settings.CONDOR_HOST))


@manager.command()
def init() -> None:
    """Make a new pool: its certificate authority and its database."""
    _, folder = _configured()
    admin.create_pool(folder)
    tell(f"Made a pool in {folder}. Next: `fallow-manager run`, `invite` for machines and `token USER` for people.")


@manager.command()
def run() -> None:
    """Serve the pool until stopped."""
    from manager.server.app import reserve_folder, serve

    config, folder = _configured()
    reserve_folder(admin.require_pool(folder))
    start_logging("manager", config)
    for notice in config.notices():
        log.warning("%s", notice)
    listener = _listen(config.get(settings.NETWORK_INTERFACE), _address(config).port)
    log.info("Serving the pool in %s at %s", folder, _address(config))
    asyncio.run(serve(folder, listener, config))


def _listen(interface: str, port: int) -> socket.socket:
    both = interface == "*" and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both or ":" in interface else socket.AF_INET
    try:
        return socket.create_server((interface.strip("*"), port), family=family, dualstack_ipv6=both)
    except OSError as error:
        raise FallowError(
            f"Cannot listen on port {port} of {interface}: {error.strerror}. See COLLECTOR_PORT and NETWORK_INTERFACE."
        ) from error


@manager.command()
@click.option("--days", type=click.FloatRange(0, 3650, min_open=True), default=7, help="How long it works (7).")
@click.option("--revoke", metavar="STRING", help="Stop a join string from working. Machines that used it stay.")
def invite(days: float, revoke: str | None) -> None:
    """Print a string with which any number of machines can join."""
    config, folder = _configured()
    if revoke is None:
        print(admin.invitation(folder, _address(config), days * 86400))
        return
    with admin.identities(folder) as tables:
        if not tables.revoke_invitation(Ticket.parse(revoke, Purpose.JOIN).secret):
            raise FallowError("This pool has no such invitation.")
    tell("The invitation is revoked.")


@manager.command()
@click.argument("user")
@click.option("--revoke", is_flag=True, help="Stop all of the user's tokens from working, at once.")
def token(user: str, revoke: bool) -> None:
    """Print a string with which USER can log in."""
    config, folder = _configured()
    if not revoke:
        print(admin.token(folder, _address(config), user))
        return
    with admin.identities(folder) as tables:
        if not tables.revoke_tokens(user):
            raise FallowError(f"{user} has no token.")
    tell(f"The tokens of {user} are revoked.")


manager.add_command(simulate)


def main() -> int:
    return run_group(manager)
