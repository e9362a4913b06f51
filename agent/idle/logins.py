"""Who is logged on, and which of their desktops a helper speaks for."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from agent.idle.reports import Kind, Watched, server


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


def unwatched(logins: Sequence[Login], helpers: Iterable[tuple[int, Watched]]) -> list[Login]:
    """The desktops that none of the helpers, each given with its uid, speaks for.

    A helper speaks for one desktop, of its own user and its own kind: XWayland sees only part of a Wayland desktop's
    input. Desktops that start programs through a service manager tell them no session, or an earlier one. Such a
    helper is given one that fits, after the others have taken theirs.
    """
    desktops = [login for login in logins if login.desktop]
    current = {login.session for login in logins}
    distinct = {
        (uid, watched.kind, server(watched.display)): watched.session if watched.session in current else ""
        for uid, watched in helpers
    }
    for (uid, kind, display), session in sorted(distinct.items(), key=lambda helper: not helper[1]):
        fitting = [
            login
            for login in desktops
            if (login.uid, login.desktop) == (uid, kind)
            and session in ("", login.session)
            and (kind is Kind.WAYLAND or server(login.display) in ("", display))
        ]
        if fitting:
            desktops.remove(max(fitting, key=lambda login: bool(login.display)))
    return desktops
