"""What the manager does with checkpoints, and what it makes of the time that they save."""

import pytest

from fallow.cli.spending import sentence
from fallow.wire.files import FileRef, digest_of
from fallow.wire.jobs import Activity, Exit, Spent, Usage
from fallow.wire.machine import Ended, Exited, Interrupted, Kept, Progress, Saved

HOUR = 3600


def files(*contents):
    return tuple(FileRef(data.decode(), digest_of(data), len(data)) for data in contents)


def checkpoint(*contents, platform="old", sent=None):
    inside = {digest_of(data): data for data in (contents if sent is None else sent)}
    return {"files": files(*contents), "contents": inside, "platform": platform}


def save(stage, attempt, number, hours, *contents, **more):
    stage.tell("a", Saved(attempt, number, Usage(hours * HOUR, hours * HOUR), **checkpoint(*contents, **more)))
    [(_, kept)] = stage.sent(Kept)
    return kept.whole


def stored(stage, *contents):
    return [data for data in contents if stage.store.files.content(digest_of(data))]


@pytest.fixture
def attempt(stage):
    stage.submit("when_to_transfer_output = ON_EXIT_OR_EVICT")
    stage.connect("a", CheckpointPlatform='"old"')
    return stage.started()["a"]


def test_the_last_good_checkpoint_stays_until_the_next_is_whole(stage, attempt):
    assert save(stage, attempt, 1, 1, b"one", b"same")
    assert not save(stage, attempt, 2, 2, b"two", b"same", sent=[])
    assert stored(stage, b"one", b"two") == [b"one"]
    assert save(stage, attempt, 3, 3, b"three", b"same", sent=[b"three"])
    assert save(stage, attempt, 1, 1, b"one", b"same")
    assert stored(stage, b"one", b"three", b"same") == [b"three", b"same"]
    stage.restart()
    stage.connect("a", CheckpointPlatform='"old"')
    [(_, start)] = stage.sent()
    assert (start.saved, len(start.contents)) == (files(b"three", b"same"), 2)
    assert [type(entry.event).__name__ for entry in stage.deliver()].count("Checkpointed") == 2


def test_a_later_attempt_need_not_send_what_has_not_changed(stage, attempt):
    stage.evict("a", attempt, HOUR, **checkpoint(b"one", b"same"))
    stage.evict("a", stage.started()["a"], HOUR, **checkpoint(b"two", b"same", sent=[b"two"]))
    assert stored(stage, b"one", b"two", b"same") == [b"two", b"same"]
    stage.evict("a", stage.started()["a"], HOUR)
    stage.exit("a", last := stage.started()["a"], files=files(b"same"))
    assert (last.number, stored(stage, b"two", b"same")) == (4, [b"same"])
    stage.deliver()
    assert stored(stage, b"same") == []


def test_a_job_resumes_only_where_it_can_be_restored(stage, attempt):
    stage.evict("a", attempt, HOUR, **checkpoint(b"one"))
    stage.pool.dispatch.disconnected("a", stage.now)
    stage.connect("b", CheckpointPlatform='"new"')
    stage.connect("c")
    stage.wait(3 * 86400, step=HOUR)
    assert (stage.placed(), stage.states(1), stage.jobs(1)[0].unmatched) == ([], ["idle"], True)
    stage.connect("d", CheckpointPlatform='"old"')
    assert stage.placed() == ["1.0@d"]


@pytest.mark.parametrize("how", ["upgraded", "gone"])
def test_with_no_such_machine_left_the_student_is_told_and_can_start_from_scratch(stage, attempt, how):
    stage.wait(10)
    stage.evict("a", attempt, HOUR, **checkpoint(b"one"))
    stage.pool.dispatch.disconnected("a", stage.now)
    stage.connect(name := "a" if how == "upgraded" else "b", CheckpointPlatform='"new"')
    assert stage.placed() == []
    stage.wait(*((200,) if how == "upgraded" else (5 * 86400, HOUR)))
    assert "--from-scratch" in stage.jobs(1)[0].hold.reason
    stage.act("restart", 1)
    [(machine, start)] = stage.sent()
    assert (machine, start.saved, stored(stage, b"one")) == (name, (), [])
    assert stage.jobs(1)[0].spent == Spent(0, HOUR, 0, 15 * HOUR)


def test_a_machine_must_have_room_for_the_checkpoint(stage, attempt):
    large = {**checkpoint(b"one"), "files": (FileRef("one", digest_of(b"one"), 2 << 30),)}
    stage.evict("a", attempt, HOUR, **large)
    assert (stage.placed(), stage.jobs(1)[0].unmatched) == ([], True)


def test_a_checkpoint_that_never_restores_holds_the_job(stage, attempt):
    stage.evict("a", attempt, HOUR, **checkpoint(b"one"))
    for _ in range(3):
        stage.tell("a", Ended(stage.started()["a"], Interrupted("It is damaged.", cannot_resume=True), True))
    assert stage.jobs(1)[0].hold.reason.endswith("It is damaged.")
    assert stored(stage, b"one")


def test_only_what_came_after_the_last_checkpoint_is_waste(stage, attempt):
    save(stage, attempt, 1, 2, b"one")
    stage.evict("a", attempt, 3 * HOUR)
    stage.connect("a", Start="false")
    stage.connect("b", CheckpointPlatform='"old"', WattsPerCpu="40")
    stage.exit("b", stage.started()["b"], usage=Usage(5 * HOUR, 4 * HOUR, HOUR, saving=HOUR))
    on_a, on_b = Spent(2 * HOUR, HOUR, 30 * HOUR, 15 * HOUR), Spent(4 * HOUR, HOUR, 160 * HOUR, 40 * HOUR)
    stage.restart()
    spending = stage.pool.views.spending()
    assert (spending.machines, spending.users) == ({"a": on_a, "b": on_b}, {"ada": on_a + on_b})
    assert stage.jobs(1)[0].spent == on_a + on_b


def test_a_held_job_keeps_what_it_saves_and_a_removed_one_wasted_it_all(stage, attempt):
    stage.act("hold", 1)
    stage.evict("a", attempt, HOUR, **checkpoint(b"one"))
    assert stage.pool.views.spending().users["ada"].useful == HOUR
    assert (
        sentence("Ada", stage.jobs(1)[0].spent)
        == "Ada: 1.00 useful CPU hours and 0.00 wasted; about 0.01 kWh, of which 0.00 wasted."
    )
    assert type(stage.deliver()[-1].event).__name__ == "Checkpointed"
    stage.act("remove", 1)
    assert stage.pool.views.spending().machines["a"] == Spent(0, HOUR, 0, 15 * HOUR)


@pytest.mark.parametrize("outcome", [Interrupted("It crashed.", cannot_resume=True), Exited(Exit(127))])
def test_a_machine_that_cannot_resume_a_job_does_not_cost_it_its_checkpoint(stage, attempt, outcome):
    stage.evict("a", attempt, 60 * HOUR, **checkpoint(b"one"))
    attempt = stage.started()["a"]
    stage.connect("b", CheckpointPlatform='"old"')
    stage.tell("a", Ended(attempt, outcome, True))
    [(machine, start)] = stage.sent()
    assert (machine, start.saved) == ("b", files(b"one"))


def test_saving_the_same_again_is_no_progress(stage, attempt):
    stage.evict("a", attempt, HOUR, **checkpoint(b"one"))
    for _ in range(5):
        stage.evict("a", stage.started()["a"], 14 * HOUR, **checkpoint(b"one"))
    [job] = stage.jobs(1)
    assert (job.state.value, job.spent.wasted, stored(stage, b"one")) == ("held", 70 * HOUR, [b"one"])


def test_a_job_that_waits_in_line_for_a_platform_hears_when_that_goes_but_not_of_a_machine_that_is_off(stage, attempt):
    stage.evict("a", attempt, HOUR, **checkpoint(b"one"))
    stage.submit("priority = 9")
    assert stage.placed() == ["2.0@a"]
    stage.wait(10)
    stage.restart()
    stage.connect("b", CheckpointPlatform='"new"')
    stage.placed()
    stage.wait(86400, HOUR)
    assert stage.states(1) == ["idle"]
    stage.wait(4 * 86400, HOUR)
    assert stage.states(1) == ["held"]


@pytest.mark.parametrize("verb", ["remove", "restart"])
def test_the_time_of_a_held_job_that_has_yet_to_leave_is_not_forgotten(stage, attempt, verb):
    stage.tell("a", Progress(attempt, Activity.BUSY, Usage(HOUR, HOUR)))
    stage.act("hold", 1)
    stage.act(verb, 1)
    stage.evict("a", attempt, HOUR)
    assert stage.pool.views.spending().users["ada"].wasted == HOUR


@pytest.mark.parametrize("watts", ["true", '"many"', "-1", "1e300", "undefined"])
def test_a_machines_watts_that_are_no_figure_are_passed_over(stage, watts):
    stage.submit()
    stage.connect("a", WattsPerCpu=watts)
    stage.exit("a", stage.started()["a"], usage=Usage(1, 1))
    assert stage.jobs(1)[0].spent.useful_energy == 15
