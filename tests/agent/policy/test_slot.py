"""A slot's states, driven by a fake clock."""

from hypothesis import given, settings
from hypothesis import strategies as st

from fallow.classad import ClassAd
from fallow.moment import Moment
from fallow.policy.slot import STOP_GRACE, Cause
from fallow.wire.jobs import Resources
from tests.desk import Desk

ONE = Resources(1, 1, 1)


def test_by_default_a_touch_suspends_and_five_quiet_minutes_continue():
    desk = Desk()
    assert (desk.wait(100), desk.touch(), desk.machine.state) == ("Busy", "Suspended", "Owner")
    assert (desk.wait(300), desk.wait(1)) == ("Suspended", "Busy")
    assert (desk.wait(599), desk.machine.state, desk.wait(1), desk.machine.state) == (
        "Busy",
        "Owner",
        "Busy",
        "Unclaimed",
    )


def test_by_default_ten_minutes_of_typing_vacate_and_ten_more_kill():
    desk = Desk()
    desk.touch()
    assert [desk.wait(seconds, typing=True) for seconds in (600, 1, 599, 1)] == [
        "Suspended",
        "Vacating",
        "Vacating",
        "Killing",
    ]


def test_a_short_burst_of_load_does_nothing_and_a_long_one_suspends():
    desk = Desk()
    desk.wait(100, guests_load=8)
    assert (desk.wait(2, owners_load=2), desk.machine.state) == ("Busy", "Unclaimed")
    assert desk.wait(200, owners_load=1) == "Suspended"


def test_preempt_is_asked_of_a_running_job_only_without_want_suspend():
    assert Desk(WANT_SUSPEND=True, SUSPEND=False, PREEMPT=True).wait(5) == "Busy"
    assert Desk(WANT_SUSPEND=False, SUSPEND=True, PREEMPT=False).wait(5) == "Busy"
    assert Desk(WANT_SUSPEND=False, PREEMPT=True).look() == "Vacating"
    assert Desk(WANT_SUSPEND=False, PREEMPT=True, WANT_VACATE=False).look() == "Killing"


def test_what_is_undefined_or_an_error_is_not_true():
    assert Desk(WANT_SUSPEND="Nonesuch", PREEMPT='1 / "x"').wait(5) == "Busy"


def test_a_job_retires_for_its_running_time_and_may_ask_for_less():
    policy = {"WANT_SUSPEND": "KeyboardIdle < 1", "SUSPEND": True, "CONTINUE": "KeyboardIdle > 9", "PREEMPT": True}
    desk = Desk(**policy, MAXJOBRETIREMENTTIME=100)
    assert (desk.wait(50), desk.touch(), desk.wait(10)) == ("Retiring", "Suspended", "Retiring")
    assert (desk.wait(49), desk.wait(1)) == ("Retiring", "Vacating")
    assert Desk({"MaxJobRetirementTime": 5}, **policy, MAXJOBRETIREMENTTIME=100).wait(5) == "Vacating"


def test_the_policy_can_read_the_job():
    policy = {"WANT_SUSPEND": True, "SUSPEND": 'TARGET.Department =!= "physics"', "CONTINUE": False}
    assert [Desk({"Department": name}, **policy).look() for name in ("physics", "art")] == ["Busy", "Suspended"]


def test_a_removed_job_has_only_a_short_grace():
    desk = Desk(MAXJOBRETIREMENTTIME=3600)
    desk.slot.cause = Cause.STOPPED
    assert (desk.look(), desk.wait(int(STOP_GRACE))) == ("Vacating", "Killing")


def test_a_clock_that_jumps_ends_no_timer_and_invents_no_idle_time():
    for jump in (3600, -3600):
        desk = Desk()
        desk.touch()
        desk.now = Moment(desk.now.wall + jump, desk.now.steady)
        assert (desk.wait(300), desk.machine.ad["KeyboardIdle"], desk.wait(1)) == ("Suspended", 300, "Busy")


def test_the_machine_has_the_last_word_on_start_and_on_room():
    desk = Desk(START='KeyboardIdle > 60 && TARGET.Owner == "ada"')

    def accepts(owner, free=ONE):
        return desk.machine.accepts(ClassAd({"Owner": owner}), ONE, free, desk.now)

    assert (accepts("ada"), accepts("bob"), accepts("ada", Resources(0, 1, 1))) == (True, False, False)
    desk.touch()
    assert not accepts("ada")


def test_the_manager_hears_of_a_change_at_once_and_of_typing_rarely():
    desk, told = Desk(), []
    for second in range(100):
        desk.wait(1, typing=second >= 50)
        if desk.machine.is_news(ONE, 300, desk.now):
            desk.machine.was_told(ONE, desk.now)
            told.append(second)
    assert told == [0, 50, 66, 82, 98]


NAMES = ("WANT_SUSPEND", "SUSPEND", "CONTINUE", "PREEMPT", "WANT_VACATE", "KILL")


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.fixed_dictionaries(dict.fromkeys(NAMES, st.booleans())), max_size=20))
def test_under_any_policy_a_job_that_is_leaving_never_comes_back(answers):
    desk, order = Desk(), {"Vacating": 1, "Killing": 2}
    stages = []
    for answer in answers:
        desk.machine.ad.update(answer)
        stages.append(order.get(desk.wait(1), 0))
    assert stages == sorted(stages)


def test_where_suspend_and_continue_are_both_true_the_job_stays_frozen():
    desk = Desk(WANT_SUSPEND=True, SUSPEND="KeyboardIdle < 60", CONTINUE=True)
    assert [desk.touch(), desk.look(), desk.wait(59), desk.wait(1)] == ["Suspended"] * 3 + ["Busy"]


def test_a_policy_can_alternate_on_a_timer():
    desk = Desk(WANT_SUSPEND=True, SUSPEND="$(ActivityTimer) >= 5", CONTINUE="$(ActivityTimer) >= 5")
    assert [desk.wait(5) for _ in range(3)] == ["Suspended", "Busy", "Suspended"]
