"""The pages that may be public. They are given numbers only, and no name of a user, job, machine or room."""

from datetime import date
from http import HTTPStatus

from fallow.wire.jobs import State
from manager.dashboard.census import take_census
from manager.dashboard.charts import SUBJECTS, UTILISATION, draw, read_record
from manager.dashboard.periods import Scale, period_of, week_to
from manager.dashboard.rendering import Page
from manager.dashboard.visit import Visit
from manager.refusal import Refusal
from manager.views import Steps

_YEARS = range(2000, 3000)


def overview(visit: Visit) -> Steps[Page]:
    census = yield from take_census(visit.pool, visit.now)
    record = yield from read_record(visit.store.samples, week_to(date.fromtimestamp(visit.now.wall)), visit.now.wall)
    facts = {
        "conditions": census.conditions,
        "cpus": census.cpus,
        "jobs": {state.value: census.jobs[state] for state in State},
        "record": record,
        "chart": draw(UTILISATION, record),
        "ever": visit.store.spending.total(),
    }
    return Page("overview", facts)


def charts(visit: Visit) -> Steps[Page]:
    today = date.fromtimestamp(visit.now.wall)
    day = _day_in(visit.text("on")) if visit.text("on") else today
    period = period_of(visit.choice("by", Scale) or Scale.WEEK, day, visit.term_starts)
    record = yield from read_record(visit.store.samples, period, visit.now.wall)
    drawn = []
    for subject in SUBJECTS:
        drawn.append(draw(subject, record))
        yield
    earliest = visit.store.samples.earliest()
    facts = {
        "record": record,
        "charts": drawn,
        "scales": list(Scale),
        "day": None if day == today else day,
        "earlier": period.before if earliest is not None and earliest < period.start else None,
        "later": period.after if period.last < today else None,
    }
    return Page("charts", facts)


def _day_in(text: str) -> date:
    try:
        if (day := date.fromisoformat(text)).year in _YEARS:
            return day
    except ValueError:
        pass
    raise Refusal(HTTPStatus.BAD_REQUEST, "In this address, “on” must be a day such as 2027-03-01.")
