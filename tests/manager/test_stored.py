"""What earlier releases stored still opens. tests/stored is never edited: a new format adds a folder."""

import contextlib
import sqlite3
from pathlib import Path

from agent.membership import membership
from agent.runner.sandbox import AttemptFolder, Record
from agent.wishes import Wishes
from fallow import storage
from fallow.client.courier import records
from fallow.client.courier.delivering import Journal
from fallow.client.places import Login
from fallow.wire.jobs import Spent
from fallow.wire.machine import Ended
from manager.store import DATABASE

FIRST, SECOND = (Path(__file__).parents[1] / "stored" / version for version in "12")


def reopen(stage, sample):
    (folder := stage.folder / "old").mkdir()
    with contextlib.closing(sqlite3.connect(folder / DATABASE)) as database:
        database.executescript((sample / "manager.sql").read_text())
    stage.folder, stage.platform = folder, {"Arch": "X86_64", "OpSys": "LINUX"}
    stage.restart()


def test_the_managers_first_format_opens_whole(stage):
    reopen(stage, FIRST)
    assert stage.states(1) == ["failed", "finished", "idle", "running", "held", "removed", "idle"]
    assert (stage.store.identity.user_of("0" * 48), stage.store.identity.has_machine("ash01")) == ("ada", True)
    [answer] = stage.deliver()[1].event.files
    assert (answer.name, stage.states(1)[1]) == ("answer", "succeeded")
    stage.connect("beech02", cpus=2)
    resumed, fresh = (start for _, start in stage.sent())
    assert (resumed.contents[resumed.saved[0].digest], fresh.spec.arguments) == (b"halfway\n", ("é", "6"))


def test_the_managers_second_format_opens_whole(stage):
    reopen(stage, SECOND)
    assert (stage.states(1), stage.states(2)) == (["succeeded"], ["idle", "held"])
    assert stage.pool.views.spending().users == {"ada": Spent(3660, 0, 54900, 0)}
    assert [spell.machine for spell in stage.store.spells.all()] == ["ash01"]
    assert [ad["Machine"] for _, ad in stage.pool.register.sightings(stage.now)] == ["ash01"]
    stage.connect("beech02", CheckpointPlatform='"Linux x86_64"')
    [(_, resumed)] = stage.sent()
    assert list(resumed.contents.values()) == [b"halfway"]
    stage.exit("beech02", resumed.claim.attempt)
    assert stage.placed() == ["2.1@beech02"]


def test_the_first_formats_of_the_courier_and_the_agent_open():
    charge = records.Charge(1, storage.load(FIRST / "submit", records.Record))
    assert list(charge.logs(6, 6)) == [(("/home/ada/log",), range(6, 7))]
    assert storage.load(FIRST / "journal", Journal).lengths == {"/home/ada/log": 120}
    assert storage.load(FIRST / "login", Login).address == membership(FIRST).address
    record, ended = AttemptFolder(FIRST).read(Record), AttemptFolder(FIRST).read(Ended)
    assert (record.start.spec.stdout, ended.attempt, ended.files[0].name) == (
        "d.out",
        record.start.claim.attempt,
        "answer",
    )


def test_the_first_format_of_the_owners_wishes_opens():
    wishes = Wishes(FIRST)
    assert (wishes.choices.cores, wishes.choices.busy_programs, wishes.current.seconds) == (2, ("matlab",), None)
