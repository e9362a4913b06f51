"""Which checkpoint platforms the pool still has, counting machines that are switched off for a while."""

from collections.abc import Iterable

from fallow.classad import ClassAd
from manager.decide.fleet import Machine


class Platforms:
    def __init__(self, patience: float, now: float) -> None:
        self._patience, self._began = patience, now
        self._by_machine: dict[str, tuple[str, float]] = {}
        self._latest: dict[str, float] = {}
        self._upgraded: set[str] = set()

    def note(self, machines: Iterable[Machine], now: float) -> None:
        for machine in machines:
            if machine.lost_at is None and isinstance(platform := machine.ad.get("CheckpointPlatform"), str):
                if (before := self._by_machine.get(machine.id)) and before[0] != platform:
                    self._upgraded.add(before[0])
                self._by_machine[machine.id] = platform, now
        self._latest = dict(sorted(self._by_machine.values()))

    def has_gone(self, job: ClassAd, now: float) -> bool:
        """The one that the job needs, if any: its machines have all changed to another, or have long been away."""
        if not isinstance(platform := job.get("LastCheckpointPlatform"), str):
            return False
        if platform not in self._latest and platform in self._upgraded:
            return True
        return now - self._latest.get(platform, self._began) > self._patience
