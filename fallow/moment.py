"""A reading of both clocks, for code that decides and reads none itself."""

from typing import NamedTuple


class Moment(NamedTuple):
    wall: float
    """Seconds since 1970: for people and for expressions. It can jump."""
    steady: float
    """Seconds on a clock that never jumps: for every duration."""
    offset: int = 0
    """The seconds by which local time is ahead of UTC."""

    def date_of(self, steady: float) -> int:
        """An earlier moment in whole seconds since 1970, such that `time()` minus it is the time that has passed."""
        return int(self.wall) - int(self.steady - steady)
