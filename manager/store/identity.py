"""Invitations, tokens, sessions of the dashboard and joined machines. Secrets are stored only as hashes."""

import hashlib
import re
import secrets
import sqlite3

from fallow.errors import FallowError

_MOST_SESSIONS = 50
"""For each user, and as many links. Those that would end first make way."""


def _hashed(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


class IdentityTables:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def invite(self, expires: float) -> str:
        secret = secrets.token_hex(24)
        self._database.execute("INSERT INTO invitations VALUES (?, ?)", (_hashed(secret), expires))
        return secret

    def invitation_expiry(self, secret: str) -> float | None:
        row = self._database.execute("SELECT expires FROM invitations WHERE secret = ?", (_hashed(secret),)).fetchone()
        return float(row[0]) if row else None

    def revoke_invitation(self, secret: str) -> bool:
        return self._database.execute("DELETE FROM invitations WHERE secret = ?", (_hashed(secret),)).rowcount > 0

    def issue_token(self, user: str, now: float) -> str:
        if not re.fullmatch(r"\w[\w.@$-]{0,127}", user):
            raise FallowError(f"{user!r} cannot be a user's name. Use letters, digits and . _ - @, as in a login name.")
        secret = secrets.token_hex(24)
        self._database.execute("INSERT INTO tokens VALUES (?, ?, ?)", (_hashed(secret), user, now))
        return secret

    def user_of(self, token: str) -> str | None:
        row = self._database.execute("SELECT user FROM tokens WHERE secret = ?", (_hashed(token),)).fetchone()
        return str(row[0]) if row else None

    def has_user(self, user: str) -> bool:
        return self._database.execute("SELECT 1 FROM tokens WHERE user = ?", (user,)).fetchone() is not None

    def revoke_tokens(self, user: str) -> int:
        self._database.execute("DELETE FROM sessions WHERE user = ?", (user,))
        return self._database.execute("DELETE FROM tokens WHERE user = ?", (user,)).rowcount

    def open_session(self, user: str, expires: float, *, is_link: bool = False) -> str:
        """A link is good only for opening a session. Neither is made for a user who has just been revoked."""
        secret = secrets.token_hex(24)
        self._database.execute(
            "INSERT INTO sessions SELECT ?, user, ?, ? FROM tokens WHERE user = ? LIMIT 1",
            (_hashed(secret), is_link, expires, user),
        )
        surplus = "SELECT secret FROM sessions WHERE user = ? AND is_link = ? ORDER BY expires DESC LIMIT -1 OFFSET ?"
        self._database.execute(f"DELETE FROM sessions WHERE secret IN ({surplus})", (user, is_link, _MOST_SESSIONS))
        return secret

    def user_of_session(self, secret: str, now: float, *, is_link: bool = False) -> str | None:
        query = "SELECT user FROM sessions WHERE secret = ? AND is_link = ? AND expires > ?"
        row = self._database.execute(query, (_hashed(secret), is_link, now)).fetchone()
        return str(row[0]) if row else None

    def end_session(self, secret: str) -> None:
        self._database.execute("DELETE FROM sessions WHERE secret = ?", (_hashed(secret),))

    def add_machine(self, identity: str, name: str, now: float) -> None:
        self._database.execute("INSERT OR IGNORE INTO machines VALUES (?, ?, ?)", (identity, name, now))

    def has_machine(self, identity: str) -> bool:
        return self._database.execute("SELECT 1 FROM machines WHERE id = ?", (identity,)).fetchone() is not None
