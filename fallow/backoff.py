"""Pauses that grow while something keeps failing."""


class Backoff:
    def __init__(self, first: float, longest: float, growth: float = 1.5) -> None:
        self._first = self._next = first
        self._longest, self._growth = longest, growth

    def pause(self) -> float:
        pause, self._next = self._next, min(self._next * self._growth, self._longest)
        return pause

    def reset(self) -> None:
        self._next = self._first
