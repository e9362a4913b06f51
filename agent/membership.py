"""Joining a pool, and what the agent keeps from it: its key, its certificate and the manager's address."""

import http
import ssl
from pathlib import Path

import aiohttp
import msgspec

from fallow.errors import FallowError
from fallow.storage import load, private_folder, save, write_private
from fallow.wire import api, tls
from fallow.wire.tickets import Address, Ticket

_MEMBERSHIP = "membership"
_KEY = "machine.pem"


class Membership(msgspec.Struct, frozen=True):
    address: Address
    authority: str


def membership(folder: Path) -> Membership | None:
    return load(folder / _MEMBERSHIP, Membership)


def credentials(folder: Path, member: Membership) -> ssl.SSLContext:
    context = tls.trusting(member.authority)
    context.load_cert_chain(folder / _KEY)
    return context


async def join(folder: Path, ticket: Ticket, name: str) -> Membership:
    from fallow.wire import keys  # only joining needs cryptography, which is large

    member = Membership(ticket.address, tls.fetch_authority(ticket))
    # A machine's identity comes from its key, so one that joins again keeps its jobs.
    key = keys.read_private_pem((folder / _KEY).read_bytes()) if (folder / _KEY).exists() else keys.new_key()
    private_folder(folder).chmod(0o700)
    request = msgspec.msgpack.encode(api.Join(ticket.secret, name[:255], keys.public_der(key)))
    try:
        async with aiohttp.request(
            "POST",
            f"https://{ticket.address}{api.JOIN.path}",
            data=request,
            ssl=tls.trusting(member.authority),
            server_hostname=tls.MANAGER_NAME,
        ) as response:
            if response.status != http.HTTPStatus.OK:
                raise FallowError(await response.text())
            certificate = msgspec.msgpack.decode(await response.read(), type=bytes)
    except (aiohttp.ClientError, TimeoutError) as error:
        raise FallowError(f"Cannot join the pool at {ticket.address}: {error}.") from error
    write_private(folder / _KEY, keys.private_pem(key) + certificate)
    save(folder / _MEMBERSHIP, member)
    return member
