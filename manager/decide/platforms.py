"""Which checkpoint platforms the pool still has, counting machines that are switched off for a while."""

from collections.abc import Iterable

from fallow.classad import ClassAd
from fallow.moment import Moment

_GRACE = 120.0
"""An agent that has just started may not know its platform yet."""


class Platforms:
    def __init__(self, now: Moment) -> None:
        self._began = now.wall
        self._missing_since: dict[str, float] = {}

    def gone(
        self, needed: set[str], machines: Iterable[tuple[float, ClassAd]], patience: float, now: Moment
    ) -> set[str]:
        """`machines` has when each was last seen, and its last ad. The manager's own absence does not count."""
        recent = (ad for seen, ad in machines if now.wall - max(seen, self._began) <= patience)
        missing = needed and needed - {str(ad.evaluate("CheckpointPlatform", now=0)) for ad in recent}
        self._missing_since = {platform: self._missing_since.get(platform, now.steady) for platform in missing}
        return {platform for platform, since in self._missing_since.items() if now.steady - since >= _GRACE}
