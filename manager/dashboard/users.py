"""The page on fair share."""

from manager.dashboard.rendering import Page
from manager.dashboard.visit import Visit
from manager.views import Steps

_SHOWN = 100


def share(visit: Visit) -> Steps[Page]:
    """Those who use the pool or wait for it come first, and then those who have used it most of late."""
    standings, skipped = visit.pool.dispatch.standings(visit.now), visit.number("from") or 0
    yield
    active = [each for each in standings.users if each.in_use or each.is_waiting]
    resting = [each for each in reversed(standings.users) if not (each.in_use or each.is_waiting)]
    facts = {
        "standings": standings,
        "active": len(active),
        "users": (active + resting)[skipped : skipped + _SHOWN],
        "places": {user: place for place, user in enumerate(standings.line, 1)},
        "most": max((max(each.in_use, each.share) for each in active), default=0),
        "spent": visit.store.spending.by("user"),
        "following": skipped + _SHOWN if skipped + _SHOWN < len(standings.users) else None,
    }
    return Page("share", facts)
