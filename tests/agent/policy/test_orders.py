"""What people's orders do to a slot and to a machine, on a fake clock."""

import msgspec
import pytest

from agent.policy.standing import Standing
from fallow.classad import ClassAd
from fallow.errors import FallowError
from fallow.policy.slot import Dismissal
from fallow.wire.control import Afterwards, CancelDrain, Drain, Haste, SwitchOff, SwitchOn
from fallow.wire.jobs import Activity, Resources
from tests.desk import Desk


def ordered(haste, **policy):
    desk = Desk(MAXJOBRETIREMENTTIME=100, **policy)
    desk.slot.dismiss(Dismissal(haste, "asked"))
    return desk


@pytest.mark.parametrize(
    ("haste", "at_first", "after_retirement"),
    [
        (Haste.PEACEFUL, "Retiring", "Retiring"),
        (Haste.GRACEFUL, "Retiring", "Vacating"),
        (Haste.QUICK, "Vacating", "Vacating"),
        (Haste.FAST, "Killing", "Killing"),
    ],
)
def test_a_job_leaves_as_fast_as_it_was_told_to(haste, at_first, after_retirement):
    desk = ordered(haste)
    assert (desk.look(), desk.wait(100), desk.slot.reason) == (at_first, after_retirement, "asked")


def test_a_vacating_job_has_the_machines_vacate_time_unless_a_faster_order_comes():
    desk = ordered(Haste.QUICK, MACHINEMAXVACATETIME=30)
    assert (desk.look(), desk.wait(29), desk.wait(1)) == ("Vacating", "Vacating", "Killing")
    (desk := ordered(Haste.QUICK)).look()
    desk.slot.dismiss(Dismissal(Haste.FAST, "now"), Dismissal(Haste.GRACEFUL, "later"))
    assert (desk.look(), desk.slot.reason) == ("Killing", "now")


def test_a_withdrawn_order_spares_only_a_job_that_has_not_begun_to_leave():
    for haste, afterwards in ((Haste.GRACEFUL, "Busy"), (Haste.QUICK, "Vacating")):
        (desk := ordered(haste)).look()
        desk.slot.dismiss(None)
        assert (desk.look(), desk.slot.is_ordered_out) == (afterwards, afterwards == "Vacating")


def test_a_job_that_may_finish_still_makes_way_for_the_owner():
    desk = ordered(Haste.PEACEFUL)
    desk.wait(100)
    assert (desk.touch(), desk.wait(601, typing=True), desk.slot.is_ordered_out) == ("Suspended", "Vacating", False)


def test_a_users_suspension_outlasts_the_owners_visit_and_does_not_evict_by_itself():
    desk = Desk()
    desk.slot.is_held_still = True
    desk.touch()
    assert (desk.wait(2000, guests_load=0), desk.slot.shown) == ("Busy", Activity.SUSPENDED)


def test_a_user_can_neither_thaw_a_job_under_the_owner_nor_put_off_its_eviction():
    desk, shown = Desk(), set()
    desk.touch()
    for turn in range(6):
        desk.slot.is_held_still = turn % 2 == 1
        desk.wait(100, typing=True)
        shown.add(desk.slot.shown)
    assert (shown, desk.wait(1, typing=True), desk.slot.shown) == ({Activity.SUSPENDED}, "Vacating", Activity.VACATING)


def test_a_suspended_job_uses_up_its_retirement():
    desk = ordered(Haste.GRACEFUL)
    desk.slot.is_held_still = True
    assert (desk.wait(99), desk.wait(1)) == ("Retiring", "Vacating")


def test_a_drained_machine_takes_no_job():
    desk, one = Desk(), Resources(1, 1, 1)
    desk.extra = Standing().after(Drain(Haste.GRACEFUL), "boss", 5.0).attributes
    desk.look()
    assert (desk.machine.state, desk.machine.ad["DrainReason"]) == ("Drained", "by boss")
    assert not desk.machine.accepts(ClassAd(), one, one, desk.now)


def test_in_a_graceful_drain_jobs_stay_while_any_has_retirement_left():
    standing = Standing().after(Drain(Haste.GRACEFUL), "boss", 5.0)
    assert [standing.dismissal(all_retired=each).haste for each in (False, True)] == [Haste.PEACEFUL, Haste.GRACEFUL]


def test_a_drain_and_a_switch_end_apart():
    both = (
        Standing().after(Drain(Haste.QUICK, "disk"), "boss", 5.0).after(SwitchOff(Haste.PEACEFUL, "exam"), "boss", 6.0)
    )
    assert both.dismissal(all_retired=False).haste is Haste.QUICK
    assert both.after(SwitchOn(), "boss", 7.0).attributes()["DrainReason"] == "disk"
    assert both.after(CancelDrain("5"), "boss", 7.0).attributes()["SwitchedOff"] is True
    with pytest.raises(FallowError, match="no drain with the request id 6"):
        both.after(CancelDrain("6"), "boss", 7.0)


@pytest.mark.parametrize(
    ("afterwards", "is_off"), [(Afterwards.WAIT, False), (Afterwards.RESUME, None), (Afterwards.SWITCH_OFF, True)]
)
def test_a_drain_ends_as_it_was_told_to(afterwards, is_off):
    emptied = Standing().after(Drain(Haste.FAST, "", afterwards), "boss", 5.0).emptied()
    assert (emptied.attributes().get("SwitchedOff"), emptied.awaits_emptiness) == (is_off, False)


def test_the_first_stored_form_of_the_orders_opens():
    stored = {"drain": {"haste": 1, "reason": "disk", "since": 5.0, "afterwards": "resume"}, "off": None}
    expected = Standing().after(Drain(Haste.GRACEFUL, "disk", Afterwards.RESUME), "boss", 5.0)
    assert msgspec.msgpack.decode(msgspec.msgpack.encode(stored), type=Standing) == expected
