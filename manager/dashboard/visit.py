"""What a page is made from. Like the pool, pages are given the time and have no sockets."""

import re
from collections.abc import Mapping
from enum import Enum
from http import HTTPStatus
from typing import NamedTuple, TypeVar

from fallow.moment import Moment
from manager.pool import Pool
from manager.refusal import Refusal
from manager.store import Store

Choice = TypeVar("Choice", bound=Enum)


class Visit(NamedTuple):
    pool: Pool
    store: Store
    now: Moment
    term_starts: list[tuple[int, int]]
    user: str
    """Empty for the public."""
    asked: Mapping[str, str]
    """The query, and the variable parts of the path."""

    def text(self, name: str) -> str:
        return self.asked.get(name, "").strip().encode(errors="replace").decode()

    def number(self, name: str) -> int | None:
        if not (text := self.text(name)):
            return None
        if not re.fullmatch("[0-9]{1,15}", text):
            raise Refusal(HTTPStatus.BAD_REQUEST, f"In this address, “{name}” must be a number.")
        return int(text)

    def choice(self, name: str, kind: type[Choice]) -> Choice | None:
        try:
            return kind(text) if (text := self.text(name).lower()) else None
        except ValueError:
            choices = ", ".join(each.value for each in kind)
            raise Refusal(HTTPStatus.BAD_REQUEST, f"In this address, “{name}” must be one of {choices}.") from None
