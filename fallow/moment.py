"""A reading of both clocks, for code that decides and reads none itself."""

from typing import NamedTuple


class Moment(NamedTuple):
    wall: float
    """Seconds since 1970: for people and for expressions. It can jump."""
    steady: float
    """Seconds on a clock that never jumps: for every duration."""
