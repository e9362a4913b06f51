"""How a person who has logged in signs in to the dashboard."""

from msgspec import Struct

from fallow.wire.api import Nothing, Route


class Link(Struct, frozen=True):
    path: str
    """With its query, to which `to`, the page to go on to, may be added."""
    lasts: int
    """Seconds."""
    fingerprint: str | None
    """The SHA-256 of the certificate that browsers are shown, if it is one that they will warn of."""


LINK = Route("dashboard/link", Nothing, Link)
