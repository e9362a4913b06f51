"""Judges what a policy does in an empty week, when the owner touches a key, and when the owner stays for hours."""

from collections.abc import Iterator
from typing import NamedTuple

from agent.advice.model import DAY, HOUR, MINUTE, RUNNING, Flap, Model
from agent.advice.problem import Problem, Severity, blame
from agent.advice.vocabulary import attribute_of
from agent.advice.worlds import Worlds
from fallow.classad import ClassAd, Expression
from fallow.config import Config
from fallow.durations import span
from fallow.wire.jobs import Activity

_VISITS = (DAY + 10 * HOUR, 2 * DAY + 2 * HOUR, 3 * DAY + 19 * HOUR, 6 * DAY + 12 * HOUR)
_STAY, _PATIENCE = 4 * HOUR, MINUTE
_DAYS = ("Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday")
_INPUT = frozenset({"keyboardidle", "consoleidle"})
_LOAD = frozenset({"loadavg", "totalloadavg", "cpuisbusy", "cpubusytime"})


class _Stay(NamedTuple):
    began: int
    waited: int
    """Seconds until the job stopped running."""
    left: Activity | None
    """The job that was there at first, when the owner went."""


def misbehaviour(config: Config, ad: ClassAd) -> list[Problem]:
    """Only what goes wrong in every world in which a job starts."""
    worlds, judge = Worlds(config, ad), _Judge(config, ad)
    found: list[Problem] | None = None
    start_was_true = False
    for world in worlds:
        week = Model(world, 0)
        week.live(7 * DAY + HOUR)
        start_was_true |= week.start_was_true
        if week.starts:
            problems = list(judge.problems(world, week))
            found = problems if found is None else _in_both(found, problems)
            if not found:
                break
    return [judge.never_starts(start_was_true, is_sure=worlds.are_all)] if found is None else found


def _in_both(these: list[Problem], those: list[Problem]) -> list[Problem]:
    """Each in its milder form."""
    pairs = ((this, that) for this in these for that in those if this.code == that.code)
    return [max(pair, key=lambda problem: list(Severity).index(problem.severity)) for pair in pairs]


class _Judge:
    def __init__(self, config: Config, ad: ClassAd) -> None:
        self._config, self._ad = config, ad
        meant = ["START", "IS_OWNER", *(name for name in ("SUSPEND", "PREEMPT") if config.sources(name))]
        self._heeds = _reads(ad, [attribute_of(name) for name in meant]) & (_INPUT | _LOAD)
        """The signs of the owner that the admin meant the policy to notice."""

    def never_starts(self, start_was_true: bool, *, is_sure: bool) -> Problem:
        name = "IS_OWNER" if start_was_true else "START"
        if self._ad["Start"] is False:
            return self._problem(
                Severity.NOTE, "never-starts", "START", "START is False, so no job ever runs here.", ""
            )
        text = f"No job starts in a whole week with nobody at the machine: {name} is {_always(start_was_true)}."
        fix = "Check the direction of each comparison, and that times are in seconds."
        return self._problem(Severity.FAULT if is_sure else Severity.WARNING, "never-starts", name, text, fix)

    def problems(self, world: ClassAd, week: Model) -> Iterator[Problem]:
        if week.flap:
            yield self._flaps(week.flap, "with nobody at the machine")
            return
        # The first start is there for a policy whose hours the usual visits all miss.
        times = [time for time in _VISITS if _with_job(world, time)] or week.starts[:1]
        stays = []
        for time in times:
            if model := _with_job(world, time):
                stays.append(self._stay(model))
                model.live(2 * HOUR, precision=0.05)
                if model.flap:
                    yield self._flaps(model.flap, f"when KeyboardIdle is {model.flap.idle}")
                    return
        yield from self._about_stays(stays)
        yield from self._about_touches(world, times)
        model = Model(world, times[0])
        model.live(2 * _STAY, load=1.0)
        if model.flap:
            yield self._flaps(model.flap, "while a program of the owner's keeps a CPU busy", Severity.WARNING)

    def _stay(self, model: Model) -> _Stay:
        began, load = model.now, 0.0 if self._heeds & _INPUT else 1.0
        waited = model.live(_STAY, typing=True, load=load, until=lambda activity: activity not in RUNNING)
        model.live(_STAY - waited, typing=True, load=load, until=lambda activity: activity is None)
        left = model.activity
        model.live(10 * MINUTE, typing=True, load=load)
        return _Stay(began, waited, left)

    def _about_stays(self, stays: list[_Stay]) -> Iterator[Problem]:
        if not stays:
            return
        best, worst = (pick(stays, key=lambda stay: stay.waited) for pick in (min, max))
        blamed = "SUSPEND WANT_SUSPEND PREEMPT MAXJOBRETIREMENTTIME"
        fix = "SUSPEND needs WANT_SUSPEND to be true. PREEMPT needs it to be false, and waits for MAXJOBRETIREMENTTIME."
        if not self._heeds:
            text, fix = "Jobs take no notice of the owner.", "That is fine if nobody uses the machine while they run."
            yield self._problem(Severity.NOTE, "ignores-owner", "START", text, fix)
        elif best.waited >= _STAY:
            text = f"The machine is never freed: a job still runs after the owner has worked for {span(_STAY)}."
            yield self._problem(Severity.FAULT, "never-frees", blamed, text, fix)
        elif self._heeds & _INPUT and best.waited > _PATIENCE:
            text = f"A job runs on for about {span(best.waited)} after the owner comes back."
            yield self._problem(Severity.WARNING, "slow-to-free", blamed, text, fix)
        elif self._heeds & _INPUT and worst.waited > _PATIENCE:
            text = f"At some times, such as {_when(worst.began)}, jobs go on while the owner types."
            yield self._problem(Severity.NOTE, "ignores-owner", blamed, text, "Check that nobody works then.")
        if all(stay.left is Activity.SUSPENDED for stay in stays):
            text = f"A frozen job still holds its memory after the owner has worked for {span(_STAY)}."
            fix = 'Have PREEMPT include (Activity == "Suspended" && $(ActivityTimer) > $(MaxSuspendTime)).'
            yield self._problem(Severity.WARNING, "never-evicts", "PREEMPT MAXJOBRETIREMENTTIME", text, fix)
        elif all(stay.left is Activity.VACATING for stay in stays):
            text = f"The machine is never freed of a job that ignores its signal: it still runs after {span(_STAY)}."
            fix = "Lower MACHINEMAXVACATETIME, or have KILL become true."
            yield self._problem(Severity.FAULT, "never-kills", "MACHINEMAXVACATETIME KILL", text, fix)

    def _about_touches(self, world: ClassAd, times: list[int]) -> Iterator[Problem]:
        fates = set()
        for time in times:
            if model := _with_job(world, time):
                model.live(_PATIENCE, typing=True, until=lambda activity: activity not in RUNNING)
                if model.activity is Activity.SUSPENDED:
                    model.live(DAY, until=lambda activity: activity is not Activity.SUSPENDED, precision=0.01)
                    fates.add(model.activity)
        if fates and fates.isdisjoint(RUNNING):
            fate = "it is still frozen a day later" if Activity.SUSPENDED in fates else "it is preempted first"
            text = f"A job that one touch has frozen never continues: {fate}."
            fix = "Once the owner has gone, CONTINUE must become true and SUSPEND false, before PREEMPT is true."
            yield self._problem(Severity.FAULT, "never-continues", "CONTINUE PREEMPT SUSPEND", text, fix)

    def _flaps(self, flap: Flap, when: str, severity: Severity = Severity.FAULT) -> Problem:
        name, fate = ("SUSPEND", "frozen") if flap.activity is Activity.SUSPENDED else ("PREEMPT", "preempted")
        how = f"after running for about {span(flap.ran)}, over and over" if flap.ran else "as soon as it starts"
        text = f"The policy flaps: {when}, a job is {fate} {how} (first on {_when(flap.at)})."
        fix = f"START and CONTINUE must be false whenever {name} is true, or soon will be."
        if flap.ran and flap.idle >= DAY and severity is Severity.FAULT and _reads(self._ad, [name]) & _LOAD:
            fix += " LoadAvg includes the job's own load: use $(NonCondorLoadAvg)."
        return self._problem(severity, "flaps", f"{name} START CONTINUE", text, fix)

    def _problem(self, severity: Severity, code: str, blamed: str, text: str, fix: str) -> Problem:
        return Problem.at(blame(self._config, *blamed.split()), severity, code, text, fix)


def _with_job(world: ClassAd, time: int) -> Model | None:
    """A machine whose job has settled in, if one would run at this time."""
    model = Model(world, time)
    model.live(5 * MINUTE)
    return model if model.activity in RUNNING else None


def _reads(ad: ClassAd, names: list[str]) -> set[str]:
    """In lower case, directly or through other attributes."""
    found: set[str] = set()
    while names:
        if (name := names.pop().lower()) not in found:
            found.add(name)
            if isinstance(value := ad.get(name), Expression):
                names += [reference.name for reference in value.references]
    return found


def _always(value: bool) -> str:
    return "always true" if value else "never true"


def _when(time: int) -> str:
    return f"{_DAYS[time // DAY % 7]} at {time % DAY // HOUR:02}:{time % HOUR // MINUTE:02}"
