"""Fair share and preemption in a real pool. Ada has a million jobs, and bob is an admin."""

import json
import re

import pytest

from fallow.wire import api
from tests.lab import ALWAYS, until


@pytest.fixture(scope="module")
def pool(shared_lab):
    lab = shared_lab
    policy = "PREEMPTION_REQUIREMENTS = TARGET.Urgent && RemoteUserPrio > 1.2 * SubmitterUserPrio"
    lab.start_manager(f"QUEUE_SUPER_USERS = bob\n{policy}\n")
    lab.agent("ash", ALWAYS + "RANK = TARGET.Favourite\n")
    lab.ada, lab.bob = lab.student("ada"), lab.student("bob")
    lab.ada.write("job.sh", f"#!/bin/sh\n{lab.post('starts', 'ada')}; {lab.gate('ada.$1')}\n")
    lab.ada.write("job.sub", "executable = job.sh\narguments = $(Process)\nqueue 1000000\n")
    lab.ada.run("condor_submit", "job.sub")
    until(lambda: len(lab.posted("starts")) == 2)
    return lab


def shares(student, *words):
    return {each["user"]: each for each in json.loads(student.run("fallow", "share", "--json", *words).stdout)}


def test_five_jobs_all_run_before_the_next_of_a_million(pool):
    cluster = pool.bob.submit(pool.post("starts", "bob"), queue="queue 5")
    found = shares(pool.bob)
    assert [(found[user]["cpus"], found[user]["turn"]) for user in ("bob", "ada")] == [(0, 1), (2, 2)]
    assert "Your turn comes after bob." in pool.ada.run("fallow", "share").stdout
    pool.open("ada.0")
    pool.bob.run("fallow", "wait", cluster)
    until(lambda: len(pool.posted("starts")) == 8)
    assert pool.posted("starts")[2:] == ["bob"] * 5 + ["ada"]


@pytest.mark.parametrize(
    ("claim", "cause"),
    [("+Urgent = true", "who has the better priority"), ("+Favourite = 1", "which ash ranks higher")],
)
def test_a_job_is_preempted_and_runs_again(pool, claim, cause):
    pool.bob.run("condor_userprio", "-setprio", "ada", "5")
    starts = len(pool.posted("starts"))
    pool.bob.run("fallow", "wait", pool.bob.submit("true", claim))
    until(lambda: len(pool.posted("starts")) == starts + 1)
    running = pool.ada.ask(api.JOBS, api.Query(api.Selection((api.JobRange(1, 1, 2),)))).jobs
    assert [job.state.value for job in running] == ["running"] * 2
    assert f"It was preempted for a job of bob, {cause}." in [turn.reason for job in running for turn in job.story]


def test_userprio_prints_htcondors_table(pool):
    shown = pool.ada.run("condor_userprio", "ada@lab.example.org").stdout.splitlines()
    assert [re.sub(r"\d", "9", line) for line in shown[1:]] == [
        "                    Effective   Priority  Wghted Total Usage  Time Since Submitter",
        "User Name            Priority    Factor   In Use (wghted-hrs) Last Usage  Ceiling ",
        "------------------ ------------ --------- ------ ------------ ---------- ---------",
        re.sub(
            r"\d", "9", f"ada {float(shown[4].split()[1]):27.2f}   1000.00      2         0.00      <now>          "
        ),
        "------------------ ------------ --------- ------ ------------ ---------- ---------",
        "Number of users: 9                             9         9.99                     ",
    ]
    assert len(pool.ada.run("condor_userprio", "-all").stdout.splitlines()[2].split()) == 15
    assert pool.ada.run("condor_userprio", "-af", "Name", "-const", "ResourcesUsed == 2").stdout == "ada\n"
    assert pool.ada.run("condor_userprio", "-getreslist", "ada").stdout.endswith("Number of Resources Used: 2\n")


def test_only_an_admin_changes_a_factor_and_it_outlives_a_crash(pool):
    assert "QUEUE_SUPER_USERS" in pool.ada.run("condor_userprio", "-setfactor", "ada", "1", status=1).stderr
    done = pool.bob.run("condor_userprio", "-setfactor", "ada@lab.example.org", "2000")
    assert (done.stdout, done.stderr) == ("The priority factor of ada@lab.example.org was set to 2000.000000\n", "")
    assert "Nobody called cy" in pool.bob.run("fallow", "share", "--set-factor", "cy", "10").stderr
    for factor, complaint in (("0.5", "from 1 to"), ("nan", "from 1 to"), ("1,5", "needs a number")):
        assert complaint in pool.bob.run("condor_userprio", "-setfactor", "ada", factor, status=1).stderr
    pool.manager.crash()
    pool.manager.start()
    until(lambda: pool.manager.said.count("Serving the pool") == 2)
    found = shares(pool.bob, "--all")
    assert (found["ada"]["factor"], found["ada"]["cpus"], found["cy"]["factor"]) == (2000, 2, 10)
    assert found["ada"]["cpu_hours"] > 0
