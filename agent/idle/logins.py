"""Who is logged on, and which of their desktops a helper speaks for."""

from collections.abc import Iterable
from typing import NamedTuple

from agent.idle.reports import Kind, Watched


class Login(NamedTuple):
    """A person's session. Login screens, timers and sessions that are closing are not among them."""

    session: str
    uid: int
    user: str
    desktop: Kind | None = None
    display: str = ""
    at_machine: bool = False

    def __str__(self) -> str:
        return f"{self.user}'s {'desktop' if self.desktop else 'terminal'} (session {self.session})"


def unwatched(logins: Iterable[Login], helpers: Iterable[tuple[int, Watched]]) -> list[Login]:
    """The desktops that none of the helpers, each given with its uid, speaks for.

    A helper speaks for one desktop, of its own user and its own kind: XWayland sees only part of a Wayland desktop's
    input. Desktops that start programs through a service manager do not tell them their session, so a helper that
    names none is given one that fits, after those that do have taken theirs.
    """
    desktops = [login for login in logins if login.desktop]
    distinct = {(uid, watched.kind, _server(watched.display)): watched.session for uid, watched in helpers}
    for (uid, kind, display), session in sorted(distinct.items(), key=lambda helper: not helper[1]):
        fitting = [
            login
            for login in desktops
            if (login.uid, login.desktop) == (uid, kind)
            and session in ("", login.session)
            and (kind is Kind.WAYLAND or _server(login.display) in ("", display))
        ]
        if fitting:
            desktops.remove(max(fitting, key=lambda login: bool(login.display)))
    return desktops


def _server(display: str) -> str:
    """`:0.1` is a screen of the server `:0`."""
    machine, colon, number = display.rpartition(":")
    return f"{machine}:{number.partition('.')[0]}" if colon else display
