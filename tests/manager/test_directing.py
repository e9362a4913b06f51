"""Which jobs and machines an order reaches."""

import pytest

from fallow.wire import api
from fallow.wire.control import Directive, Receipt, Steer, SwitchOn
from fallow.wire.jobs import State
from fallow.wire.machine import Suspend, Vacate
from manager.addressing import addressees
from manager.refusal import Refusal
from manager.steering import remind, steer
from tests.manager.conftest import finish

NEW = {"HasRemoteControl": "true"}


def order(stage, how, cluster, user="ada"):
    return steer(stage.pool, stage.store, user, how, [api.JobRange(cluster)])


def test_only_ones_own_running_jobs_are_steered_even_among_a_million(stage):
    stage.connect("new", **NEW)
    stage.connect("old")
    cluster = stage.submit(queue="queue 1000000")
    attempt = stage.started()["new"]
    assert order(stage, Steer.KILL, cluster, user="eve").effect == api.Effect(0, {}, 1_000_000)
    steered = order(stage, Steer.KILL, cluster)
    assert (steered.effect, steered.unreachable) == (api.Effect(1, {State.RUNNING: 1, State.IDLE: 999_998}, 0), 1)
    assert stage.sent(Vacate) == [("new", Vacate(attempt, "The job was vacated (by user ada).", fast=True))]


def test_a_suspension_is_said_again_after_a_restart_and_ends_with_its_attempt(stage):
    stage.connect("pc", **NEW)
    cluster = stage.submit()
    [(_, start)] = stage.sent()
    claim = start.claim
    assert [order(stage, how, cluster).effect.changed for how in (Steer.CONTINUE, Steer.SUSPEND, Steer.SUSPEND)] == [
        0,
        1,
        0,
    ]
    stage.restart()
    assert order(stage, Steer.CONTINUE, cluster).unreachable == 1
    stage.connect("pc", claims=[claim], **NEW)
    remind(stage.pool, stage.store, "pc", (claim,))
    assert stage.sent(Suspend) == [("pc", Suspend(claim.attempt, True))]
    stage.evict("pc", claim.attempt, 10)
    assert (stage.placed(), stage.jobs(cluster)[0].suspended) == ([f"{cluster}.0@pc"], False)


@pytest.fixture
def reached(stage):
    for name in ("ash.east", "ash.west", "Birch.east", "gone.east"):
        stage.connect(name, Room=f'"{name.partition(".")[2]}"', **NEW)
    stage.connect("old.west", Room='"west"')
    stage.wait(5)
    stage.pool.dispatch.disconnected("gone.east", stage.now)
    stage.wait(5)

    def reached(*names, **more):
        found = finish(addressees(stage.pool, Directive(SwitchOn(), names, **more), stage.now))
        return {each.name: each.problem if isinstance(each, Receipt) else "" for each in found}

    return reached


def test_a_machine_answers_to_its_short_name_in_any_case_unless_another_does(reached):
    assert reached("birch", "slot1@BIRCH.east", "ash.west") == {"Birch.east": "", "ash.west": ""}
    assert reached("ash") == {"ash": "That could be ash.east or ash.west. Give the whole name."}
    assert "no machine of that name" in reached("elm")["elm"]


def test_a_machine_that_cannot_be_told_is_named_with_the_cause(reached):
    problems = {name: problem for name, problem in reached().items() if problem}
    assert sorted(problems) == ["gone.east", "old.west"]
    assert ("out of contact" in problems["gone.east"], "too old" in problems["old.west"]) == (True, True)


def test_a_constraint_picks_machines_and_a_check_fails_them(reached):
    assert sorted(reached(constraint='Room == "east"')) == ["Birch.east", "ash.east", "gone.east"]
    assert "is not true" in reached("birch", check='Room == "west"')["Birch.east"]
    with pytest.raises(Refusal, match="not an expression"):
        reached(constraint="(")
