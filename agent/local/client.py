"""Calling the agent."""

import os
import socket
from pathlib import Path
from typing import TypeVar

import msgspec

from agent.local.messages import SOCKET, Ads, Diagnosis, Refused, Reply, Request, Status
from fallow.client.places import POOL_VARIABLE, LocalPool, personal_pool
from fallow.config import load, settings
from fallow.errors import FallowError
from fallow.host import host
from fallow.service import installed_config

Wanted = TypeVar("Wanted", Status, Ads, Diagnosis)
_REPLY: msgspec.json.Decoder[Reply] = msgspec.json.Decoder(Reply)


class NoAgentError(FallowError):
    pass


def socket_folder() -> Path:
    """Of the first agent among: the throwaway pool's, this user's own, the installed one and the personal pool's."""
    if throwaway := os.environ.get(POOL_VARIABLE):
        return LocalPool(Path(throwaway)).run
    installed = installed_config().get(settings.RUN)
    folders = (load("STARTD").get(settings.RUN), installed, personal_pool().run)
    return next((folder for folder in folders if os.path.exists(folder / SOCKET)), installed)


def connect() -> socket.socket:
    try:
        return host().connect(path := socket_folder() / SOCKET)
    except OSError as error:
        raise NoAgentError(f"The agent is not running ({path}: {error.strerror}). Start `fallow-agent run`.") from error


def encode(request: Request) -> bytes:
    return msgspec.json.encode(request) + b"\n"


def decode(line: bytes) -> Reply:
    return _REPLY.decode(line)


def ask(request: Request, wanted: type[Wanted]) -> Wanted:
    with connect() as line, line.makefile("rb") as replies:
        line.settimeout(30)
        line.sendall(encode(request))
        try:
            reply = decode(replies.readline())
        except (OSError, msgspec.DecodeError) as error:
            raise NoAgentError(f"The agent did not answer ({error}). Restart it.") from error
    if isinstance(reply, Refused):
        raise FallowError(reply.reason)
    assert isinstance(reply, wanted)
    return reply
