"""`fallow share`."""

import click

from fallow.cli import words
from fallow.client import sharing
from fallow.client.pool import find_pool
from fallow.command import one_line, tell
from fallow.wire import api
from fallow.wire.shares import STANDINGS, Adjust, Adjustment, Standing, Standings

_HOUR = 3600


@click.command()
@click.argument("users", nargs=-1)
@click.option("--all", "everyone", is_flag=True, help="Also those who have no jobs now.")
@click.option("--set-factor", type=(str, float), metavar="USER N", help="For admins. A lower factor is better.")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON list.")
def share(users: tuple[str, ...], everyone: bool, set_factor: tuple[str, float] | None, as_json: bool) -> None:
    """Show how the pool is shared, and whose turn is next.

    CPUs go to users in inverse proportion to their priority, so a lower one is better. A priority is the user's recent
    use, in CPUs, times their factor.
    """
    pool = find_pool()
    if set_factor:
        sharing.adjust(pool, Adjustment(Adjust.FACTOR, *set_factor))
        users = (*users, set_factor[0])
    standings, me = pool.ask(STANDINGS, api.Nothing()), pool.login.user
    turns = {user: turn for turn, user in enumerate(standings.line, 1)}
    shown = sharing.named(standings, users)
    shown = [each for each in shown if users or everyone or each.in_use or each.is_waiting or each.user == me]
    if as_json:
        words.print_json(_as_data(each, turns.get(each.user)) for each in shown)
    elif shown:
        titles = "USER", "CPUS", "SHARE", "TURN", "PRIORITY", "RECENT USE", "FACTOR", "CPU-H"
        words.print_table(titles, (_cells(each, turns.get(each.user)) for each in shown))
        print("", one_line(_summary(standings, me)), sep="\n")
    elif not users:
        tell("Nobody has jobs in the pool." + " `fallow share --all` lists those who have had." * bool(standings.users))


def _cells(user: Standing, turn: int | None) -> tuple[object, ...]:
    cpus = f"{user.in_use:,}" + f" ({user.paused:,} paused)" * bool(user.paused)
    priority = f"{user.effective_priority:,.0f}" if user.effective_priority >= 100 else f"{user.effective_priority:.2f}"
    past = f"{user.real_priority:,.2f}", f"{user.factor:,.10g}", f"{user.usage / _HOUR:,.1f}"
    return user.user, cpus, f"{user.share:,.1f}", turn or "", priority, *past


def _summary(standings: Standings, me: str) -> str:
    used = sum(each.in_use for each in standings.users)
    text = (
        f"{used:,} of {standings.cpus:,} CPUs are in use. Past use counts half after {words.span(standings.half_life)}."
    )
    if me not in standings.line:
        return text
    if ahead := standings.line[: standings.line.index(me)]:
        return f"{text} Your turn comes after {ahead[0]}" + f" and {len(ahead) - 1:,} more" * (len(ahead) > 1) + "."
    return f"{text} You are first in line."


def _as_data(user: Standing, turn: int | None) -> dict[str, object]:
    return {
        "user": user.user,
        "cpus": user.in_use,
        "paused_cpus": user.paused,
        "share": user.share,
        "turn": turn,
        "effective_priority": user.effective_priority,
        "real_priority": user.real_priority,
        "factor": user.factor,
        "cpu_hours": user.usage / _HOUR,
        "counted_since": user.began,
        "last_used": user.last_used,
    }


COMMANDS: tuple[click.Command, ...] = (share,)
