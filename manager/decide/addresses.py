"""Where a job's mail may go."""

import re
from dataclasses import dataclass

from fallow.errors import FallowError
from fallow.macros.errors import quoted

MOST_RECIPIENTS = 5
LONGEST = 1000
_ATOM = r"[A-Za-z0-9#$&'*+=?^_`{}~-]+"
"""Without % and !, by which old servers relay to another domain, and | and /, by which they reach programs."""
_ADDRESS = re.compile(rf"(?=.{{1,64}}@)(?!.*=\?){_ATOM}(\.{_ATOM})*@(?=.{{1,189}}\Z)[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)*")


def is_address(text: str) -> bool:
    return bool(_ADDRESS.fullmatch(text))


@dataclass(frozen=True)
class Addressing:
    has_server: bool = False
    domain: str = ""
    allowed: tuple[str, ...] = ()

    def recipients(self, user: str, notify_user: str) -> tuple[str, ...]:
        """Raises FallowError with the reason if the pool will not write to all of them."""
        if not self.has_server:
            raise FallowError("this pool has no mail server. Its admin can set SMTP_SERVER.")
        names = re.findall(r'[^\s,;"]+', notify_user[: LONGEST + 1]) or [user]
        if len(names) > MOST_RECIPIENTS or len(notify_user) > LONGEST:
            raise FallowError(
                f"`notify_user` takes up to {MOST_RECIPIENTS} plain addresses, such as ada@{self.domain}."
            )
        return tuple(dict.fromkeys(self._address(name, is_own=name == user) for name in names))

    def _address(self, name: str, *, is_own: bool) -> str:
        """The admin chose the user's name, so it needs no leave."""
        address = name if "@" in name else f"{name}@{self.domain}"
        if not is_address(address):
            raise FallowError(
                f"{quoted(address)} is not a plain address. Set `notify_user` to one like ada@{self.domain}."
            )
        allowed = {each.lower() for each in self.allowed}
        if not (is_own or allowed & {"*", address.rpartition("@")[2].lower()}):
            where = f"addresses at {', '.join(self.allowed)}" if allowed else "each user's own address"
            raise FallowError(f"this pool writes only to {where} (MAIL_ALLOWED_DOMAINS), and not to {quoted(address)}.")
        return address
