"""Who gets how much of the pool."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from fallow.moment import Moment
from fallow.wire.jobs import Activity, State, Usage
from fallow.wire.machine import Progress
from fallow.wire.shares import Adjust, Adjustment
from manager.decide.lifecycle import Change
from manager.decide.shares import Shares
from tests.effort import Effort

HOUR, DAY = 3600, 86400


def standing(stage, user):
    return next(each for each in stage.pool.dispatch.standings(stage.now).users if each.user == user)


def adjust(stage, what, user="", value=0.0):
    stage.pool.dispatch.adjust_share(Adjustment(what, user, value), stage.now)


def owners(stage):
    return Counter(start.owner for _, start in stage.sent())


def test_real_priority_moves_half_way_to_the_cpus_in_use_in_each_half_life(stage):
    stage.submit("request_cpus = 10")
    stage.connect("a", cpus=10)
    attempt = stage.started()["a"]
    stage.wait(DAY, HOUR)
    ada = standing(stage, "ada")
    assert (ada.real_priority, ada.effective_priority, ada.usage) == pytest.approx((5.25, 5250, 10 * DAY))
    assert (ada.in_use, ada.last_used - ada.began) == (10, DAY)
    stage.exit("a", attempt)
    stage.wait(2 * DAY, DAY)
    assert standing(stage, "ada").real_priority == pytest.approx(5.25 / 4)
    stage.wait(9 * DAY, DAY)
    assert (standing(stage, "ada").real_priority, standing(stage, "ada").usage) == (0.5, pytest.approx(10 * DAY))


def test_a_job_that_is_paused_for_the_owner_keeps_its_place_and_costs_nothing(stage):
    stage.submit("request_cpus = 2")
    stage.connect("a", cpus=2)
    attempt = stage.started()["a"]
    for activity in (Activity.BUSY, Activity.SUSPENDED, Activity.BUSY, Activity.SUSPENDED):
        stage.tell("a", Progress(attempt, activity, Usage()))
        stage.wait(100)
    ada = standing(stage, "ada")
    assert (ada.in_use, ada.paused, ada.usage) == (2, 2, 400)
    stage.restart()
    assert standing(stage, "ada").paused == 2
    stage.evict("a", attempt, 400)
    assert (standing(stage, "ada").in_use, standing(stage, "ada").paused) == (0, 0)


def test_a_job_that_a_user_has_suspended_is_charged(stage):
    stage.submit()
    stage.connect("a")
    attempt = stage.started()["a"]
    stage.tell("a", Progress(attempt, Activity.BUSY, Usage()))
    [run] = stage.pool.queue.runs(cluster := stage.pool.queue.open[1], State.RUNNING)
    stage.pool.queue.apply(cluster, run, Change(replace(run.job, suspended=True)))
    stage.tell("a", Progress(attempt, Activity.SUSPENDED, Usage()))
    stage.wait(100)
    assert standing(stage, "ada").usage == 100


def test_cpus_go_in_inverse_proportion_to_effective_priority(stage):
    adjust(stage, Adjust.FACTOR, "bob", 2000)
    adjust(stage, Adjust.PRIORITY, "cy", 2)
    for user in ("cy", "bob", "ada"):
        stage.submit("request_memory = 1", "queue 1000", user=user)
    stage.connect("a", cpus=70)
    assert owners(stage) == {"ada": 40, "bob": 20, "cy": 10}
    assert [standing(stage, user).share for user in ("ada", "bob", "cy")] == pytest.approx([40, 20, 10])


def test_what_one_user_cannot_use_goes_to_the_others(stage):
    stage.submit("request_memory = 1", "queue 1000")
    stage.submit("request_memory = 1\nrequest_cpus = 2", "queue 2", user="bob")
    stage.submit("request_cpus = 99", "queue 50", user="cy")
    stage.connect("a", cpus=20)
    assert owners(stage) == {"ada": 16, "bob": 2}
    standings = stage.pool.dispatch.standings(stage.now)
    assert ({each.user: each.share for each in standings.users}, standings.line) == ({"ada": 16, "bob": 4}, ["ada"])


@given(st.integers(0, 5000), st.lists(st.tuples(st.floats(1, 1e15), st.integers(1, 10**6)), min_size=1, max_size=8))
def test_dues_use_the_pool_up_and_are_level_among_those_who_want_more(cpus, users):
    shares = Shares((), DAY, 1000, now := Moment(0, 0))
    for index, (factor, _) in enumerate(users):
        shares.adjust(Adjustment(Adjust.FACTOR, str(index), factor), now)
    dues = shares.dues(cpus, wanted := {str(index): count for index, (_, count) in enumerate(users)})
    assert sum(dues.values()) == pytest.approx(min(cpus, sum(wanted.values())))
    assert all(0 <= dues[user] <= wanted[user] for user in wanted)
    levels = [dues[user] * shares.priority(user) for user in wanted if 1e-3 < dues[user] < wanted[user] - 1e-3]
    assert levels == pytest.approx(levels[:1] * len(levels), rel=1e-3)


@pytest.mark.parametrize("differing", ["", "requirements = TARGET.Data =!= $(Process)"])
def test_five_jobs_take_the_next_five_cpus_beside_a_million(stage, differing):
    stage.submit(f"request_memory = 1\n{differing}", "queue 1000000")
    stage.connect("a", cpus=8)
    stage.pool.dispatch.place(stage.now)
    running = [start.claim.attempt for start in stage.pool.dispatch.outbox.pop("a")]
    stage.wait(DAY, HOUR)
    stage.submit("request_memory = 1", "queue 5", user="bob")
    with Effort() as effort:
        for _ in range(2):
            stage.pool.dispatch.place(stage.now)
        assert stage.pool.dispatch.standings(stage.now).line == ["bob", "ada"]
        for attempt in running[:6]:
            stage.exit("a", attempt)
            stage.pool.dispatch.place(stage.now)
        served = [message.owner for message in stage.pool.dispatch.outbox["a"] if hasattr(message, "owner")]
        assert served == ["bob"] * 5 + ["ada"]
    assert effort.calls < 2_000_000


def test_a_user_who_has_had_more_lately_gets_less_until_the_other_has_caught_up(stage):
    adjust(stage, Adjust.PRIORITY, "ada", 10)
    for user in ("ada", "bob"):
        stage.submit("request_memory = 1", "queue 10000", user=user)
    stage.connect("a", cpus=10)
    had = []
    for _ in range(24):
        starts = [start for _, start in stage.sent()]
        had.append(sum(start.owner == "ada" for start in starts))
        stage.wait(4 * HOUR, HOUR)
        for start in starts:
            stage.exit("a", start.claim.attempt)
    assert (had[0], had[-1]) == (0, 5)
    assert had == sorted(had)


def test_accounts_outlive_the_manager_and_age_while_it_is_away(stage):
    adjust(stage, Adjust.FACTOR, "ada", 20)
    stage.submit("request_cpus = 10")
    stage.connect("a", cpus=10)
    stage.started()
    stage.wait(DAY, HOUR)
    stage.now = Moment(stage.now.wall + DAY, 5.0)
    stage.restart()
    ada = standing(stage, "ada")
    assert (ada.real_priority, ada.factor, ada.usage, ada.in_use) == pytest.approx((5.25 / 2, 20, 10 * DAY, 10))


def test_accounts_are_not_written_for_each_job_nor_while_nothing_runs(stage):
    stage.submit(queue="queue 50")
    stage.connect("a")
    statements = []
    stage.store._database.set_trace_callback(statements.append)
    for _ in range(50):
        stage.exit("a", stage.started()["a"])
    stage.wait(600)
    assert sum("INTO shares" in statement for statement in statements) == 1


@pytest.mark.parametrize("jump", [-30 * DAY, 30 * DAY])
def test_a_clock_that_jumps_changes_nobodys_priority(stage, jump):
    stage.submit()
    stage.connect("a")
    stage.started()
    stage.now = Moment(stage.now.wall + jump, stage.now.steady)
    stage.wait(10)
    assert standing(stage, "ada").usage == 10


def test_an_admin_resets_usage_and_deletes_accounts(stage):
    stage.submit()
    stage.connect("a")
    stage.started()
    for user in ("ada", "bob"):
        adjust(stage, Adjust.PRIORITY, user, 7)
        adjust(stage, Adjust.USAGE, user, 100)
    adjust(stage, Adjust.RESET_ALL)
    assert (standing(stage, "bob").usage, standing(stage, "bob").real_priority) == (0, 7)
    for user in ("ada", "bob", "nobody"):
        adjust(stage, Adjust.DELETE, user)
    stage.restart()
    [ada] = stage.pool.dispatch.standings(stage.now).users
    assert (ada.user, ada.real_priority, ada.in_use) == ("ada", 0.5, 1)


class TestSavingUp:
    """Ada's small jobs fill two machines of four CPUs, and she has any number more."""

    @pytest.fixture(autouse=True)
    def _busy(self, stage):
        stage.submit("request_memory = 1000", "queue 1000000")
        stage.connect("a", cpus=4)
        stage.connect("b", cpus=4)
        self.stage, self.running = stage, {"a": [], "b": []}
        self.end()

    def end(self, *machines):
        """End the oldest job of each in turn. Returns whose jobs start."""
        started = []
        for name in machines or [None]:
            if name:
                self.stage.exit(name, self.running[name].pop(0))
            for machine, start in self.stage.sent():
                self.running[machine].append(start.claim.attempt)
                started.append(f"{start.owner}@{machine}")
        return started

    @pytest.mark.parametrize("large", ["request_cpus = 3", "request_memory = 3000"])
    def test_a_large_job_gets_its_turn_and_only_one_machine_stands_idle_for_it(self, stage, large):
        stage.submit(large, user="bob")
        assert self.end("a", "b", "a", "b", "a", "a") == ["ada@b", "ada@b", "bob@a", "ada@a"]

    def test_another_machine_is_tried_if_the_first_has_long_jobs_left(self, stage):
        stage.submit("request_cpus = 2", user="bob")
        assert self.end("a", "b") == ["ada@b"]
        stage.wait(600)
        assert self.end("b", "b", None) == ["bob@b", "ada@a"]

    def test_the_room_is_given_up_with_the_job(self, stage):
        cluster = stage.submit("request_cpus = 4", user="bob")
        assert self.end("a", "a") == []
        stage.act("remove", cluster, user="bob")
        assert self.end() == ["ada@a", "ada@a"]

    def test_the_room_is_given_up_when_the_machine_no_longer_suits(self, stage):
        stage.submit("request_cpus = 4\nrequirements = TARGET.Data =!= false", user="bob")
        assert self.end("a") == []
        stage.connect(
            "a", 4, [each.claim for each in stage.pool.dispatch.fleet.machines["a"].slots.values()], Data="false"
        )
        assert self.end() == ["ada@a"]

    def test_a_small_job_whose_turn_comes_first_may_use_the_room(self, stage):
        stage.submit("request_cpus = 4", user="bob")
        assert self.end("a") == []
        stage.submit("request_memory = 1", user="cy")
        assert self.end() == ["cy@a"]

    def test_nothing_is_saved_up_beyond_a_users_share(self, stage):
        adjust(stage, Adjust.FACTOR, "bob", 5000)
        stage.submit("request_cpus = 4", user="bob")
        assert self.end("a", "a") == ["ada@a", "ada@a"]
