"""Broken machines, hopeless jobs and trials."""

import pytest

from fallow.wire.ads import pack
from fallow.wire.jobs import Hold, HoldCode, Usage
from fallow.wire.machine import Advert, Broke, Ended, Interrupted

HOUR = 3600
FAILURES = {
    "exits": lambda stage, machine, attempt: stage.exit(machine, attempt, 127),
    "cannot start": lambda stage, machine, attempt: stage.tell(
        machine, Ended(attempt, Broke(Hold("No such file", HoldCode.CANNOT_START, 2)))
    ),
    "is lost": lambda stage, machine, attempt: stage.tell(machine, Ended(attempt, Interrupted("Lost.", True), True)),
}


def play(stage, broken, fail=FAILURES["exits"], seconds=300, bad_jobs=()):
    """Jobs take a minute, or fail at once. Returns the attempts that each machine was given."""
    given, running = {}, []
    for _ in range(seconds):
        for machine, start in stage.sent():
            given.setdefault(machine, []).append(attempt := start.claim.attempt)
            if machine in broken or attempt.proc in bad_jobs:
                fail(stage, machine, attempt)
            else:
                running.append((stage.now.wall + 60, machine, attempt))
        stage.wait(1, step=1)
        while running and running[0][0] <= stage.now.wall:
            stage.exit(*running.pop(0)[1:], usage=Usage(60))
    stage.deliver()
    return given


@pytest.mark.parametrize("failure", FAILURES)
@pytest.mark.parametrize("broken", [{"a"}, {"a", "b"}], ids=["one", "two"])
def test_a_machine_that_fails_every_job_is_benched_and_no_job_is_blamed(stage, failure, broken):
    stage.submit(queue="queue 8")
    for name in "abc":
        stage.connect(name)
    given = play(stage, broken, FAILURES[failure], seconds=500)
    assert stage.states(1) == ["succeeded"] * 8
    assert [len(given[name]) for name in broken] == [3] * len(broken)


def test_a_benched_machine_is_tried_again_ever_more_rarely_and_stays_once_it_is_mended(stage):
    stage.submit(queue="queue 200")
    stage.connect("a")
    stage.connect("b")
    assert len(play(stage, {"a"}, seconds=700)["a"]) == 4
    stage.connect("a")
    assert "BenchedUntil" in stage.pool.dispatch.fleet.machines["a"].ad
    assert "a" not in play(stage, {"a"}, seconds=1000)
    assert len(play(stage, set(), seconds=400)["a"]) > 3
    assert "failed" not in stage.states(1)


def test_a_program_that_fails_everywhere_benches_nobody_and_is_soon_believed(stage):
    stage.submit(queue="queue 100")
    for name in "abcd":
        stage.connect(name)
    given = play(stage, set("abcd"), seconds=60)
    assert stage.states(1) == ["failed"] * 100
    assert sum(map(len, given.values())) < 115
    assert not any(machine.benched for machine in stage.pool.dispatch.fleet.machines.values())


def test_a_few_bad_jobs_of_a_sweep_fail_after_a_second_opinion(stage):
    stage.submit(queue="queue 8")
    stage.connect("a")
    stage.connect("b")
    play(stage, set(), bad_jobs={2, 3, 4, 5})
    assert stage.states(1) == ["succeeded"] * 2 + ["failed"] * 4 + ["succeeded"] * 2
    assert not any(machine.benched for machine in stage.pool.dispatch.fleet.machines.values())


@pytest.mark.parametrize(("queue", "commands"), [("queue", ""), ("queue 2", 'requirements = Machine == "a"')])
def test_a_lone_job_and_one_that_can_run_nowhere_else_fail_at_once(stage, queue, commands):
    stage.submit(commands, queue)
    stage.connect("a")
    stage.connect("b")
    assert {attempt.number for attempt in play(stage, {"a"}, seconds=5)["a"]} == {1}
    assert set(stage.states(1)) == {"failed"}


@pytest.mark.parametrize(("hours", "evictions"), [(14, 5), (2, 12)])
def test_a_job_that_keeps_being_evicted_for_nothing_is_held_with_the_fix(stage, hours, evictions):
    stage.submit()
    stage.connect("a")
    for _ in range(evictions):
        stage.evict("a", stage.started()["a"], hours * HOUR)
    assert f"evicted {evictions} times" in (reason := stage.jobs(1)[0].hold.reason)
    assert "checkpoint = true" in reason
    stage.act("release", 1)
    stage.evict("a", stage.started()["a"], hours * HOUR)
    assert stage.states(1) == ["idle"]


def test_a_trial_releases_the_others_when_it_succeeds_but_not_those_held_by_their_file(stage):
    stage.submit("hold = $(h)", "queue h in true false false true false", trial=True, held=(0, 1, 3, 4))
    stage.connect("a", cpus=5)
    [(_, trial)] = stage.sent()
    assert stage.states(1) == ["held", "running", "held", "held", "held"]
    stage.restart()
    stage.connect("a", cpus=5, claims=[trial.claim])
    stage.exit("a", trial.claim.attempt)
    assert stage.placed() == ["1.2@a", "1.4@a"]


@pytest.mark.parametrize("end", ["exited with status 3", "was removed"])
def test_after_a_trial_that_fails_the_others_stay_held_and_say_why(stage, end):
    stage.submit(queue="queue 1000000", trial=True)
    stage.connect("a")
    attempt = stage.started()["a"]
    stage.exit("a", attempt, 3) if "3" in end else stage.act("remove", 1, 0, 0)
    assert stage.placed() == []
    assert f"The trial job 1.0 {end}" in stage.jobs(1)[1].hold.reason
    assert stage.act("release", 1).changed == 999_999


def busy_machine(stage, name="busy"):
    stage.submit(user="bob")
    stage.connect(name)
    attempt = stage.started()[name]
    stage.wait(120)
    return attempt


def test_broken_machines_do_not_vouch_for_each_other(stage):
    attempt, cluster = busy_machine(stage), stage.submit(queue="queue 20")
    for name in "abcd":
        stage.connect(name)
        play(stage, set("abcd"), seconds=5)
    assert set(stage.states(cluster)) == {"idle"}
    stage.exit("busy", attempt)
    play(stage, set("abcd"), seconds=70)
    assert [name for name, machine in stage.pool.dispatch.fleet.machines.items() if machine.benched] == list("abcd")


def test_one_persons_failing_program_costs_nobody_else_a_machine_and_is_believed_in_the_end(stage):
    busy_machine(stage)
    failing = stage.submit(queue="queue 10", user="eve")
    stage.connect("a")
    assert len(play(stage, {"a"}, seconds=5)["a"]) == 3
    sound = stage.submit()
    play(stage, set(), seconds=70)
    assert stage.states(sound) == ["succeeded"]
    stage.wait(HOUR, step=60)
    play(stage, {"a"}, seconds=15)
    assert set(stage.states(failing, "eve")) == {"finished"}


def test_the_only_free_machine_fails_only_two_jobs_while_the_others_have_their_owners(stage):
    stage.submit(queue="queue 20")
    stage.connect("taken", Start="false")
    taken = stage.pool.dispatch.fleet.machines["taken"]
    stage.tell("taken", Advert(pack(taken.ad), taken.total, available=False))
    stage.connect("a")
    play(stage, {"a"}, seconds=60)
    assert stage.states(1) == ["failed"] * 2 + ["idle"] * 18


def test_a_trial_that_fails_is_believed_at_once(stage):
    busy_machine(stage)
    cluster = stage.submit(queue="queue 2", trial=True)
    stage.connect("a")
    play(stage, {"a"}, seconds=2)
    assert stage.states(cluster) == ["failed", "held"]
