"""Leases, numbered attempts and what survives a restart."""

import contextlib
import random
import sqlite3
from collections import Counter

import pytest

from fallow.errors import FallowError
from fallow.wire.events import Terminated
from fallow.wire.files import FileRef, digest_of
from fallow.wire.jobs import Activity, Usage
from fallow.wire.machine import Ended, Interrupted, Progress, Stop
from manager.store import DATABASE, Store


def running(stage, machine="a"):
    stage.submit()
    stage.connect(machine)
    [(_, start)] = stage.sent()
    stage.tell(machine, Progress(start.claim.attempt, Activity.BUSY, Usage()))
    return start.claim


def names(entries):
    return [type(entry.event).__name__ for entry in entries]


def result(text):
    return {"files": (FileRef("result", digest_of(text), len(text)),), "contents": {digest_of(text): text}}


def test_a_job_is_queued_again_when_its_lease_ends_and_the_old_attempt_is_ignored(stage):
    old = running(stage)
    stage.pool.dispatch.disconnected("a", stage.now)
    stage.connect("b")
    stage.wait(1195)
    assert stage.sent() == []
    stage.wait(5)
    [(machine, start)] = stage.sent()
    assert (machine, start.claim.attempt.number) == ("b", 2)
    stage.connect("a", claims=[old])
    assert stage.sent(Stop) == [("a", Stop(old.attempt))]
    stage.exit("a", old.attempt, **result(b"old"))
    stage.exit("a", start.claim.attempt, **result(b"forged"))
    stage.exit("b", start.claim.attempt, **result(b"new"))
    stage.exit("b", start.claim.attempt, **result(b"new"))
    entries = stage.deliver()
    assert names(entries) == ["Submitted", "Executing", "Evicted", "Executing", "Terminated"]
    assert entries[-1].event.files == result(b"new")["files"]


@pytest.mark.parametrize("jump", [3600, -3600, 400 * 86400])
def test_a_clock_that_jumps_ends_no_lease(stage, jump):
    running(stage)
    stage.pool.dispatch.disconnected("a", stage.now)
    stage.connect("b")
    stage.now = stage.now._replace(wall=stage.now.wall + jump)
    stage.wait(1195)
    assert stage.sent() == []


def test_the_managers_own_downtime_does_not_count(stage):
    claim = running(stage)
    stage.restart()
    stage.wait(7200, step=7200)
    stage.connect("a", claims=[claim])
    assert (stage.states(1), stage.sent(object)) == (["running"], [])


def test_a_machine_that_comes_back_without_a_job_loses_it_at_once(stage):
    running(stage)
    stage.connect("a")
    assert [start.claim.attempt.number for _, start in stage.sent()] == [2]


def test_a_machine_that_refuses_jobs_is_rested_and_nothing_is_logged(stage):
    stage.submit()
    stage.connect("a")
    [(_, start)] = stage.sent()
    stage.tell("a", Ended(start.claim.attempt, Interrupted("no", back_off=True)))
    assert stage.placed() == []
    stage.wait(5)
    assert (stage.placed(), names(stage.deliver())) == (["1.0@a"], ["Submitted"])


def test_a_job_leaves_the_queue_only_once_delivered_and_then_its_files_go(stage):
    stage.exit("a", running(stage).attempt, status=3, **result(b"x"))
    stage.restart()
    assert (stage.states(1), stage.store.files.content(digest_of(b"x"))) == (["finished"], b"x")
    stage.deliver()
    stage.restart()
    assert (stage.states(1), stage.store.files.content(digest_of(b"x"))) == (["failed"], None)


def test_a_result_whose_files_are_missing_is_not_delivered(stage):
    stage.exit("a", running(stage).attempt, files=result(b"x")["files"])
    assert stage.states(1) == ["idle"]


def test_a_newer_database_is_refused(tmp_path):
    Store(tmp_path).close()
    with contextlib.closing(sqlite3.connect(tmp_path / DATABASE)) as database:
        database.execute("PRAGMA user_version = 999")
    with pytest.raises(FallowError, match="newer Fallow"):
        Store(tmp_path)


@pytest.mark.parametrize("seed", range(12))
def test_whatever_happens_each_job_ends_once(stage, seed):
    dice, claims, entries, size = random.Random(seed), {"a": [], "b": []}, [], 25
    stage.submit("priority = $RANDOM_INTEGER(0, 2)" if seed % 2 else "", f"queue {size}")

    def settle():
        for machine, start in stage.sent():
            claims[machine].append(start.claim)
        assert all(len(held) <= 3 for held in claims.values())

    def reconnect():
        for machine, held in claims.items():
            stage.connect(machine, cpus=3, claims=held)

    reconnect()
    for _ in range(150):
        held, step = claims[machine := dice.choice("ab")], dice.random()
        if step < 0.3:
            first = dice.randrange(size)
            stage.act(dice.choice(["hold"] * 4 + ["release"] * 6 + ["remove"]), 1, first, first + dice.randrange(4))
        elif step < 0.35:
            stage.restart()
            reconnect()
        elif step < 0.45:
            entries += stage.deliver()
        elif held and step < 0.6:
            stage.exit(machine, held.pop(dice.randrange(len(held))).attempt)
        elif held:
            stage.tell(machine, Ended(held.pop().attempt, Interrupted("the owner"), started=True))
        settle()
    stage.act("release", 1)
    settle()
    while machine := next((name for name in claims if claims[name]), None):
        stage.exit(machine, claims[machine].pop().attempt)
        settle()
    entries += stage.deliver()
    ends = [entry for entry in entries if type(entry.event).__name__ in ("Terminated", "Removed")]
    assert Counter(proc for entry in ends for proc in range(entry.first, entry.last + 1)) == Counter(range(size))
    succeeded = {entry.first for entry in ends if isinstance(entry.event, Terminated)}
    assert stage.states(1) == ["succeeded" if proc in succeeded else "removed" for proc in range(size)]


@pytest.mark.parametrize("restarts", [False, True])
def test_a_released_job_waits_for_what_its_earlier_attempt_saves(stage, restarts):
    claim = running(stage)
    stage.act("hold", 1)
    stage.act("release", 1)
    if restarts:
        stage.restart()
        stage.connect("a", claims=[claim])
    stage.connect("b")
    assert stage.sent() == []
    stage.tell("a", Ended(claim.attempt, Interrupted("held"), started=True, **result(b"halfway")))
    [(_, start)] = stage.sent()
    assert start.saved == result(b"halfway")["files"]


def test_a_released_job_runs_although_its_earlier_machine_never_answers(stage):
    running(stage)
    stage.act("hold", 1)
    stage.restart()
    stage.act("release", 1)
    stage.connect("b")
    stage.wait(1200)
    assert stage.placed() == ["1.0@b"]


@pytest.mark.parametrize(("mishap", "state"), [(True, "held"), (False, "idle")])
def test_a_job_is_held_if_its_runs_keep_coming_to_nothing_but_never_for_evictions(stage, mishap, state):
    stage.submit()
    stage.connect("a")
    for _ in range(10):
        stage.wait(60)
        [(_, start)] = stage.sent()
        stage.tell("a", Ended(start.claim.attempt, Interrupted("gone", back_off=mishap), started=True))
    assert stage.states(1) == [state]


@pytest.mark.parametrize(("handed_out", "state"), [(False, "removed"), (True, "finished")])
def test_a_finished_job_can_be_removed_only_if_its_end_cannot_be_in_the_log(stage, handed_out, state):
    stage.exit("a", running(stage).attempt)
    if handed_out:
        stage.pool.deliveries.next_delivery(stage.pool.queue.open[1].courier)
    stage.wait(600)
    stage.act("remove", 1)
    assert stage.states(1) == [state]
    assert sum(name in ("Terminated", "Removed") for name in names(stage.deliver())) == 1
