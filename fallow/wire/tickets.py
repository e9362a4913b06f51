"""The one-line strings that let a machine join a pool and a person log in to it."""

import re
from enum import Enum

from msgspec import Struct

from fallow.errors import FallowError

_ADDRESS = re.compile(r"(?P<host>\[[0-9A-Fa-f:.]+\]|[\w.-]+)(?::(?P<port>[0-9]{1,5}))?")
_TICKET = re.compile(r"fallow-(join|login):([^/]+)/([0-9a-f]{64})/([0-9a-f]{48})")


class Address(Struct, frozen=True):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str, default_port: int) -> "Address":
        found = _ADDRESS.fullmatch(text.strip())
        if not found or not 0 < (port := int(found["port"] or default_port)) < 65536:
            raise FallowError(f"{text!r} is not the address of a manager. Write HOST or HOST:PORT.")
        return cls(found["host"].strip("[]"), port)

    def moved_to(self, text: str | None) -> "Address":
        """The address that `CONDOR_HOST` gives, if it is set."""
        return Address.parse(text, self.port) if text else self

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class Purpose(Enum):
    JOIN = "join"
    LOGIN = "login"


_SOURCE = {Purpose.JOIN: "fallow-manager invite", Purpose.LOGIN: "fallow-manager token USER"}
_USE = {Purpose.JOIN: "fallow-agent join", Purpose.LOGIN: "fallow login"}


class Ticket(Struct, frozen=True):
    purpose: Purpose
    address: Address
    fingerprint: str
    """SHA-256 of the pool authority's certificate."""
    secret: str

    @classmethod
    def parse(cls, text: str, purpose: Purpose) -> "Ticket":
        found = _TICKET.fullmatch("".join(text.split()))  # mail programs fold long lines
        if not found:
            raise FallowError(
                f"That is not a whole {purpose.value} string. It starts with `fallow-{purpose.value}:`, "
                f"and the pool's admin gets it from `{_SOURCE[purpose]}`."
            )
        if (given := Purpose(found[1])) is not purpose:
            raise FallowError(f"That string is for `{_USE[given]}`. Ask for one from `{_SOURCE[purpose]}`.")
        return cls(purpose, Address.parse(found[2], 0), found[3], found[4])

    def __str__(self) -> str:
        return f"fallow-{self.purpose.value}:{self.address}/{self.fingerprint}/{self.secret}"
