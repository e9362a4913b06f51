"""What `fallow share` and `condor_userprio` have in common."""

from collections.abc import Sequence

from fallow.client.pool import Pool
from fallow.command import tell
from fallow.errors import FallowError
from fallow.wire.shares import ADJUST, Adjustment, Standing, Standings, user_named


def named(standings: Standings, names: Sequence[str]) -> list[Standing]:
    """Everyone, if nobody is named."""
    known = {each.user for each in standings.users}
    wanted = {user_named(name, known.__contains__) for name in names}
    if unknown := wanted - known:
        tell(f"The pool has no account of {', '.join(sorted(unknown))}. Everyone starts with the best real priority.")
    return [each for each in standings.users if not names or each.user in wanted]


def adjust(pool: Pool, change: Adjustment) -> None:
    if problem := change.problem():
        raise FallowError(problem)
    if stranger := pool.ask(ADJUST, change).stranger:
        tell(f"Nobody called {stranger} has a login or has used the pool. Check the spelling.")
