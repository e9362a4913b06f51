"""What the machine is doing and why, in the owner's words."""

from collections.abc import Sequence
from enum import Enum

from agent.policy.owner import Verdict, recent_use
from fallow.classad import ClassAd
from fallow.policy.machine import Presence
from fallow.wire.jobs import Activity

_LONG_IDLE = 10**7
_AT_WORK = (None, Activity.BUSY, Activity.RETIRING)


class Mood(Enum):
    YOURS = "yours"
    AVAILABLE = "available"
    WORKING = "working"
    PAUSED = "paused"
    SNOOZED = "snoozed"
    OUT_OF_CONTACT = "out of contact"


def why_not(ad: ClassAd, verdict: Verdict, presence: Presence, now: float) -> str:
    """Why jobs may not run. For the admin's policy, that is whatever START would say yes without."""
    if verdict.reason or presence.why:
        return presence.why if presence.why and "this computer" in verdict.reason else verdict.reason or presence.why

    def would_start(**changes: object) -> bool:
        trial = ad.copy()
        trial.update(changes)
        return trial.evaluate("Start", now=now) is not False

    quiet = dict.fromkeys(("KeyboardIdle", "ConsoleIdle"), _LONG_IDLE)
    calm = {"LoadAvg": ad["CondorLoadAvg"], "TotalLoadAvg": ad["CondorLoadAvg"], "CpuIsBusy": False, "CpuBusyTime": 0}
    if not would_start(**quiet, **calm):
        return "the pool's policy does not allow jobs now"
    if not would_start(**calm) or (ad["KeyboardIdle"] < 60 and would_start(**quiet)):
        return recent_use(ad["KeyboardIdle"])
    if not would_start() or ad["CpuIsBusy"]:
        return "your programs are busy"
    return "the pool's policy does not allow jobs now"


def mood_of(
    jobs: Sequence[tuple[str, Activity | None]], snooze: str | None, is_free: bool, in_contact: bool, why: str
) -> tuple[Mood, str]:
    """`jobs` has each one's owner. `snooze` says until when, if the owner has called a break."""
    if working := [owner for owner, activity in jobs if activity in _AT_WORK]:
        people = sorted(set(working))
        whom = " and ".join(people) if len(people) < 3 else f"{len(people)} people"
        then = ", then pausing" if snooze else ""
        return Mood.WORKING, f"Working: {len(working)} job{'s' * (len(working) > 1)} for {whom}{then}"
    if snooze:
        return Mood.SNOOZED, f"Snoozed {snooze}"
    if any(activity is Activity.SUSPENDED for _, activity in jobs):
        return Mood.PAUSED, f"Paused: {why}"
    if jobs and not is_free:
        return Mood.YOURS, f"Jobs are leaving: {why}"
    if not in_contact:
        return Mood.OUT_OF_CONTACT, "Out of contact: the pool's manager cannot be reached"
    return (Mood.AVAILABLE, "Available: waiting for a job") if is_free else (Mood.YOURS, f"Yours: {why}")
