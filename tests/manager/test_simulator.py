"""`fallow-manager simulate`, on labs that are small enough to work out by hand."""

import json
import math

import pytest

from manager.simulator import history, lab
from manager.simulator.guest import Checkpoints
from manager.simulator.run import Trial, _Run, play
from manager.simulator.scenario import DAY, HOUR, WEEK, Arrival, Host, Scenario
from manager.store import Store
from tests.lab import Computer

BLIND = Trial("blind", overrides={"PLACEMENT_PATIENCE": "0"})
START = 1_799_020_800.0
SMALL = lab.CAMPUS.read_text().replace("= 120", "= 6").replace("= 60", "= 3").replace("count = 20", "count = 1")


@pytest.fixture(autouse=True)
def _no_configuration(monkeypatch):
    monkeypatch.setenv("FALLOW_CONFIG", "ONLY_ENV")


def office(hours, reboots=(), cpus=1, jobs=1):
    """Its owner is there from 9 to 17 every day. The jobs come at midnight, after two weeks."""
    visits = [(START + day * DAY + 9 * HOUR, START + day * DAY + 17 * HOUR) for day in range(28)]
    opens = START + 2 * WEEK
    host = Host("office", cpus, "", visits, [opens + hour * HOUR for hour in reboots])
    return Scenario([host], [Arrival(opens, "ada", hours * HOUR, [hours * HOUR] * jobs)], START, opens, opens + WEEK)


def result(scenario, trial):
    outcome = play(scenario, trial)
    last = outcome.samples[-1]
    return pytest.approx([last.wasted, last.saving, outcome.turnaround[0][1] or math.inf], abs=0.03)


def test_a_blind_job_is_evicted_in_the_morning_and_starts_again_a_quarter_of_an_hour_after_its_owner_leaves():
    assert result(office(10), BLIND) == [9, 0, 27.25]
    assert result(office(10, cpus=2, jobs=2), BLIND) == [18, 0, 27.25]


def test_a_placed_job_waits_for_the_evening():
    assert result(office(10), Trial("")) == [0, 0, 27.25]


def test_a_checkpointing_job_loses_only_what_a_reboot_takes():
    saving = Trial("", checkpoints=Checkpoints(HOUR, 60))
    assert result(office(10), saving) == [0, 11 / 60, 17.25 + 1 + 10 / 60]
    assert result(office(3, reboots=[1.5]), saving) == [29 / 60, 3 / 60, 1.75 + 2 + 2 / 60]


def test_a_job_that_can_never_finish_is_held():
    assert play(office(20), BLIND).held == 1


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ("MaxSuspendTime = 9 * $(HOUR)", [0, 0, 18 + 5 / 60]),
        ("use POLICY : Always_Run_Jobs", [0, 0, 10]),
        ("use POLICY : Desktop_Hours(6, 19)", [5.85, 0, 29.02]),
    ],
)
def test_the_policy_on_trial_is_what_decides(tmp_path, policy, expected):
    (path := tmp_path / "policy").write_text(policy)
    assert result(office(10), BLIND._replace(files=(path,))) == expected


@pytest.mark.parametrize(
    ("settings", "wasted", "waited"),
    [
        ({}, 0, 18),
        ({"PREEMPTION_REQUIREMENTS": "RemoteUserPrio > 1.2 * SubmitterUserPrio"}, 12, 0),
        ({"RANK": 'TARGET.Owner == "bob"'}, 12, 0),
        ({"RANK": 'TARGET.Owner == "bob"', "MAXJOBRETIREMENTTIME": "15 * 3600"}, 15, 3),
    ],
)
def test_preemption_trades_wasted_work_for_a_newcomers_wait(settings, wasted, waited):
    arrivals = [Arrival(START, "ada", None, [30 * HOUR]), Arrival(START + 12 * HOUR, "bob", None, [HOUR])]
    scenario = Scenario([Host("server", 1, "", [], [])], arrivals, START, START, START + WEEK)
    outcome = play(scenario, Trial("", overrides={"START": "true", "PREEMPT": "false", "SUSPEND": "false", **settings}))
    assert (outcome.samples[-1].wasted, outcome.turnaround[1][1] - 1) == pytest.approx((wasted, waited), abs=0.01)
    assert (outcome.preemptions, outcome.samples[-1].completed) == (bool(settings), 31)


def test_the_built_in_lab_has_the_free_hours_and_the_load_that_it_states():
    scenario = lab.draw(lab.read(lab.CAMPUS), 1)
    weekly = {
        kind: sum(end - start for host in scenario.hosts if kind in host.name for start, end in host.visits) / 8 / HOUR
        for kind in ("teaching", "office")
    }
    assert weekly == pytest.approx({"teaching": 120 * (24 + 1.25 + 0.32), "office": 60 * 4 * 8.5}, rel=0.02)
    asked = sum(sum(arrival.runtimes) for arrival in scenario.arrivals) / HOUR
    assert asked == pytest.approx(3 * (200 * 168 - sum(weekly.values())) / 2, rel=0.02)


def test_a_pools_history_replays_as_it_happened(tmp_path):
    store = Store(tmp_path)
    happened = _Run(office(10), BLIND, store).play()
    replayed = play(history.replay(store, 2), BLIND)
    store.close()
    assert replayed.samples[-1][1:3] == pytest.approx(happened.samples[-1][1:3], abs=0.05)
    assert replayed.turnaround[0][1] == pytest.approx(happened.turnaround[0][1], abs=0.3)


def test_the_command_compares_reports_and_plots(tmp_path):
    admin = Computer(tmp_path)
    assert admin.run("fallow-manager", "simulate", "--print-lab").stdout == lab.CAMPUS.read_text()
    (admin.work / "my lab.toml").write_bytes(b"\xef\xbb\xbf" + SMALL.replace("\n", "\r\n").encode())
    done = admin.run("fallow-manager", "simulate", "--lab", "my lab.toml", "--compare", "--json", "--plot", "a.svg")
    trials = {each["trial"]: each for each in json.loads(done.stdout)}
    assert trials["placed"]["wasted_cpu_hours"] < trials["blind"]["wasted_cpu_hours"] / 2
    assert 0.015 < trials["checkpoints"]["checkpoint_cpu_hours"] / trials["checkpoints"]["completed_cpu_hours"] < 0.03
    assert "Completed work" in admin.read("a.svg")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (("chance = 0.6", "chance = 60"), "hourly[0].chance"),
        (("count = 6", "cuont = 6"), "cuont"),
        (("[9, 17]", "[17, 9]"), "ends before it begins"),
        (("weeks = 3", "weeks = 5"), "the run lasts 4"),
        (("load = 0.5", "load = 0,5"), "line"),
        (("reboots = 90", "reboots = inf"), "days_between_reboots"),
        (("leaves = [16, 19]", "leaves = [6, 7]"), "`leaves` begins before"),
        (("POLICY : Dedicated", "POLICY : Dedicted"), "the lab's policy `use POLICY : Dedicted`"),
    ],
)
def test_a_mistake_in_a_lab_is_named(tmp_path, change, words):
    (admin := Computer(tmp_path)).write("lab.toml", SMALL.replace(*change))
    assert words in admin.run("fallow-manager", "simulate", "--lab", "lab.toml", status=1).stderr
