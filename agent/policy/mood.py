"""What the machine is doing and why, in the owner's words."""

from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

from agent.policy.choices import Choices, Limits
from agent.policy.owner import Verdict, recent_use
from fallow.classad import ClassAd
from fallow.policy.machine import Presence
from fallow.wire.jobs import Activity

_LONG_IDLE = 10**7
_LEAST_DISK = 1024
"""KiB. A job cannot be expected to start in less."""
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
    chosen = verdict.reason if verdict.pauses else ""  # letting jobs finish is not what freezes them
    if chosen or presence.why:
        return presence.why if presence.why and "this computer" in chosen else chosen or presence.why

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


def obstacle(ad: ClassAd, choices: Choices, limits: Limits, why: str, now: float) -> str:
    """What keeps a new job from starting, if anything does."""
    if ad["State"] == "Owner" or ad.evaluate("Start", now=now) is False:
        return why
    if ad["TotalDisk"] >= _LEAST_DISK:
        return ""
    if choices.free_disk > limits.free_disk:
        return "the disk has no more space than you chose to leave free"
    return "the disk is too full for jobs"


class Snoozed(NamedTuple):
    until: str
    after_jobs: bool = False


def mood_of(
    jobs: Sequence[tuple[str, Activity | None]],
    snooze: Snoozed | None,
    obstacle: str,
    in_contact: bool,
    why: str,
    closed: str = "",
) -> tuple[Mood, str]:
    """`jobs` has each one's owner. `why` is what would freeze a job, and `obstacle` what keeps a new one away.

    `closed` is the admin's order against new jobs, if there is one.
    """
    obstacle = closed or obstacle
    if working := [owner for owner, activity in jobs if activity in _AT_WORK]:
        people = sorted(set(working))
        whom = " and ".join(people) if len(people) < 3 else f"{len(people)} people"
        then = f", then no more: {closed}" if closed else ", then pausing" if snooze else ""
        return Mood.WORKING, f"Working: {len(working)} job{'s' * (len(working) > 1)} for {whom}{then}"
    frozen = sum(activity is Activity.SUSPENDED for _, activity in jobs)
    if snooze and not (frozen and snooze.after_jobs):
        return Mood.SNOOZED, f"Snoozed {snooze.until}"
    if frozen:
        left = f"; {frozen} job{'s' * (frozen > 1)} still to finish" if snooze else ""
        return Mood.PAUSED, f"Paused: {why}{left}"
    if jobs and obstacle:
        return Mood.YOURS, f"Jobs are leaving: {obstacle}"
    if not in_contact:
        return Mood.OUT_OF_CONTACT, "Out of contact: the pool's manager cannot be reached"
    return (Mood.YOURS, f"Yours: {obstacle}") if obstacle else (Mood.AVAILABLE, "Available: waiting for a job")
