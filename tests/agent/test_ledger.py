"""The week's contribution."""

from datetime import date, timedelta

from agent.ledger import Ledger
from agent.local.messages import Day


def test_cpu_time_is_entered_once_and_old_days_drop_out():
    days = [(date.today() - timedelta(ago)).isoformat() for ago in (7, 6, 0)]
    ledger = Ledger((Day(days[0], 9.0, 9), Day(days[1], 2.0, 1)))
    ledger.note("fresh", 1800, now=0)
    ledger.note("fresh", 3600, now=900)
    ledger.note("taken up", 7200, now=0, counted=True)
    ledger.note("taken up", 9000, now=3600)
    assert (ledger.rate("fresh"), ledger.rate("taken up")) == (2.0, 0.5)
    ledger.close("fresh", finished=True)
    ledger.close("taken up", finished=False)
    week = ledger.week()
    assert (len(week), week[0], week[-1]) == (7, Day(days[1], 2.0, 1), Day(days[2], 1.5, 1))
