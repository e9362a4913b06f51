"""The owner's choices, on a fake clock."""

from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.cli.owner import seconds_in
from agent.policy import owner
from agent.policy.choices import ALWAYS, Choices, Limits
from agent.policy.mood import Snoozed, mood_of, obstacle, why_not
from agent.policy.owner import Break, Kind, Scene
from fallow.classad import ClassAd
from fallow.errors import FallowError
from fallow.policy.machine import Presence
from fallow.policy.slot import Cause, Slot
from fallow.wire.jobs import Activity, Resources
from tests.desk import Desk

LIMITS = Limits(cores=4, memory=8000, free_disk=1024)
DRAINING = Snoozed("until you resume", after_jobs=True)
DEDICATED = {"START": True, "WANT_SUSPEND": False, "PREEMPT": False, "CONTINUE": True, "MAXJOBRETIREMENTTIME": 9999}


def under(desk, choices=None, current=None, limits=LIMITS, hour=0, **more):
    """From now on the desk is under these wishes."""

    def wishes():
        scene = Scene(desk.now.wall, hour, desk.now.steady - desk.touched, **more)
        desk.verdict = owner.judge(choices or Choices(), current, limits, scene)
        return desk.verdict.attributes()

    desk.extra = wishes
    return desk.look()


def test_a_short_snooze_freezes_jobs_and_ends_by_itself():
    desk = Desk(**DEDICATED)
    assert (under(desk, current=Break(Kind.SNOOZE, desk.now.wall, 300)), desk.machine.state) == ("Suspended", "Owner")
    assert (desk.wait(299), desk.wait(1), desk.machine.state) == ("Suspended", "Busy", "Unclaimed")


@pytest.mark.parametrize(("saves", "grace"), [(False, 10), (True, 60)])
def test_a_long_snooze_sends_jobs_away_without_retirement(saves, grace):
    desk = Desk(**DEDICATED)
    desk.slot.saves = saves
    assert under(desk, current=Break(Kind.SNOOZE, desk.now.wall, None)) == "Vacating"
    assert (desk.wait(grace - 1), desk.wait(1)) == ("Vacating", "Killing")


def test_draining_lets_jobs_finish_and_takes_no_more():
    desk = Desk(**DEDICATED)
    under(desk, current=Break(Kind.DRAIN, desk.now.wall, None))
    assert (desk.wait(1000), desk.machine.state) == ("Busy", "Owner")


def test_the_admin_can_cap_a_snooze_or_forbid_it_even_after_it_began():
    desk = Desk(**DEDICATED)
    snooze = Break(Kind.SNOOZE, desk.now.wall, None)
    under(desk, current=snooze, limits=Limits(cores=1, memory=1, free_disk=0, longest_snooze=60))
    assert (desk.wait(59), desk.wait(1)) == ("Suspended", "Busy")
    assert under(desk, current=snooze, limits=Limits(cores=1, memory=1, free_disk=0, locked={"snooze"})) == "Busy"


@pytest.mark.parametrize(
    ("wishes", "activity"),
    [
        ({"on_battery": True}, "Vacating"),
        ({"on_battery": True, "choices": Choices(not_on_battery=False)}, "Busy"),
        ({"hour": 33, "choices": Choices(schedule=ALWAYS[:33] + "0" + ALWAYS[34:])}, "Vacating"),
        ({"hour": 34, "choices": Choices(schedule=ALWAYS[:33] + "0" + ALWAYS[34:])}, "Busy"),
        ({"busy_program": "matlab"}, "Suspended"),
        ({"choices": Choices(idle_minutes=61)}, "Suspended"),
        ({"choices": Choices(idle_minutes=59)}, "Busy"),
    ],
)
def test_each_choice_narrows_a_dedicated_machine(wishes, activity):
    desk = Desk(**DEDICATED)
    assert (under(desk, **wishes), desk.machine.state) == (activity, "Unclaimed" if activity == "Busy" else "Owner")


def test_a_job_that_a_choice_keeps_frozen_leaves_after_ten_minutes():
    desk = Desk(**DEDICATED)
    under(desk, busy_program="matlab")
    assert (desk.wait(600), desk.wait(1)) == ("Suspended", "Vacating")


CHOICES = st.builds(
    Choices,
    idle_minutes=st.integers(0, 100),
    cores=st.none() | st.integers(1, 99),
    memory=st.none() | st.integers(128, 10**6),
    free_disk=st.integers(0, 10**5),
    not_on_battery=st.booleans(),
)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(CHOICES)
def test_no_choice_widens_the_admins_policy(choices):
    assert owner.offer(Choices(), LIMITS, 10**7).holds(owner.offer(choices, LIMITS, 10**7))
    desk = Desk()
    under(desk, choices)
    assert (desk.touch(), desk.wait(5), desk.machine.state) == ("Suspended", "Suspended", "Owner")


def test_a_locked_choice_stays_at_its_default():
    limits = Limits(cores=4, memory=1, free_disk=0, locked=frozenset({"cores", "snooze"}))
    assert owner.allowed(Choices(cores=1, cpu_share=50), limits) == Choices(cpu_share=50)


def slots(*activities):
    return [Slot(ClassAd(), {}, float(age), False, activity) for age, activity in enumerate(activities)]


def test_with_fewer_cores_the_youngest_jobs_leave():
    three = slots(*[Activity.BUSY] * 3)
    owner.make_room([(slot, Resources(1, 100, 1), 0) for slot in reversed(three)], Resources(2, 8000, 0), True)
    assert [slot.cause for slot in three] == [None, None, Cause.OWNER]


def test_when_the_owner_needs_memory_the_largest_paused_job_leaves_and_only_that():
    three = slots(Activity.SUSPENDED, Activity.SUSPENDED, Activity.BUSY)
    for needs_memory, causes in (
        (False, [None] * 3),
        (True, [None, Cause.MEMORY, None]),
        (True, [None, Cause.MEMORY, None]),
    ):
        held = zip(three, [Resources(1, 1, 1)] * 3, (10, 20, 30), strict=True)
        owner.make_room(held, Resources(3, 8000, 0), needs_memory)
        assert [slot.cause for slot in three] == causes


def reason(desk, why=""):
    return why_not(desk.machine.ad, owner.Verdict(), Presence(0, 0, why=why), desk.now.wall)


def test_the_reason_is_what_the_policy_really_objects_to():
    desk = Desk()
    desk.touch()
    assert (reason(desk), reason(desk, "a film is playing")) == ("you are using this computer", "a film is playing")
    desk.wait(150)
    assert reason(desk) == "you used this computer 2 minutes ago"
    desk.wait(900, owners_load=1)
    assert reason(desk) == "your programs are busy"
    nights = Desk(START="KeyboardIdle > 60 && False")
    nights.touch()
    assert reason(nights) == "the pool's policy does not allow jobs now"


def test_jobs_that_may_finish_are_paused_for_the_owners_input_and_not_for_that_request():
    (desk := Desk()).touch()
    verdict = owner.judge(Choices(), Break(Kind.DRAIN, 0, None), LIMITS, Scene(1, 0, 0))
    assert why_not(desk.machine.ad, verdict, Presence(0, 0), desk.now.wall) == "you are using this computer"


@pytest.mark.parametrize(
    ("facts", "free_disk", "words"),
    [
        ({}, 9999, ""),
        ({"Start": False}, 0, "why"),
        ({"TotalDisk": 0}, 0, "the disk is too full for jobs"),
        ({"TotalDisk": 0}, 9999, "the disk has no more space than you chose to leave free"),
    ],
)
def test_a_machine_on_which_no_job_can_start_says_why(facts, free_disk, words):
    ad = ClassAd({"State": "Unclaimed", "Start": True, "TotalDisk": 10**6, **facts})
    assert obstacle(ad, Choices(free_disk=free_disk), LIMITS, "why", 0) == words


@pytest.mark.parametrize(
    ("jobs", "snooze", "is_free", "in_contact", "words"),
    [
        ([], None, True, True, "Available: waiting for a job"),
        ([], None, False, True, "Yours: why"),
        ([], None, True, False, "Out of contact: the pool's manager cannot be reached"),
        ([], Snoozed("until 15:00"), False, False, "Snoozed until 15:00"),
        ([("ada", Activity.SUSPENDED)], None, False, False, "Paused: why"),
        ([("bob", None), ("ada", Activity.BUSY)], None, True, False, "Working: 2 jobs for ada and bob"),
        ([("ada", Activity.BUSY)], DRAINING, False, True, "Working: 1 job for ada, then pausing"),
        ([("ada", Activity.SUSPENDED)] * 2, DRAINING, False, True, "Paused: why; 2 jobs still to finish"),
        ([("ada", Activity.SUSPENDED)], Snoozed("until 15:00"), False, True, "Snoozed until 15:00"),
        ([], DRAINING, False, True, "Snoozed until you resume"),
    ],
)
def test_every_mood_has_its_reason(jobs, snooze, is_free, in_contact, words):
    mood, said = mood_of(jobs, snooze, "" if is_free else "why", in_contact, "why")
    assert (said, words.lower().startswith(mood.value)) == (words, True)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("45m", 2700), ("1h30m", 5400), ("1.5 Hours", 5400), ("2 h 5 min", 7500), ("Tomorrow", 15 * 3600), ("", None)],
)
def test_a_snooze_is_read_as_people_write_it(text, seconds):
    assert seconds_in(text, datetime(2026, 12, 25, 15)) == seconds


@pytest.mark.parametrize("text", ["45", "1,5h", "0m", "2 months", "9999d", "soon"])
def test_an_unclear_snooze_is_refused(text):
    with pytest.raises(FallowError, match="Write it as 45m"):
        seconds_in(text, datetime.now())
