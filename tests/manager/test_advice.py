"""Advice from what the pool knows of its machines and of each user's programs."""

import pytest

from fallow.client.advising import Adviser
from fallow.submit import read_submit
from fallow.wire.jobs import Usage
from tests.manager.conftest import finish

HOUR = 3600
PYTHON = "executable = /usr/bin/python3\narguments = -u "


@pytest.fixture
def stage(stage):
    stage.act("remove", stage.submit())  # which tells the stage its platform
    return stage


def advice(stage, commands="", queue="queue", user="ada"):
    (stage.folder / "ask.sub").write_text(f"executable = /bin/true\ntransfer_executable = false\n{commands}\n{queue}")
    inquiry = Adviser(read_submit("ask.sub", folder=stage.folder, environ={})).inquiry
    answer = finish(stage.pool.inquiries.answer(user, inquiry.question, stage.now))
    return {each.rule.name: f"{each.origin}: {each.problem} {each.fix}" for each in inquiry.advice(answer)}


def run(stage, commands="", status=0, user="ada", **used):
    stage.submit(commands, user=user)
    stage.connect("ash", cpus=8, PREEMPT="true")
    [(machine, start)] = stage.sent()
    stage.exit(machine, start.claim.attempt, status, usage=Usage(**{"wall": 100, **used}))
    stage.deliver(user)


def skip(stage, hours):
    for _ in range(hours):
        stage.now = stage.now._replace(wall=stage.now.wall + HOUR, steady=stage.now.steady + HOUR)
        stage.pool.tick(stage.now)


@pytest.mark.parametrize(
    ("commands", "words"),
    [
        ("request_memory = 8GB", "line 3: none of the 2 machines that the pool knows has the 8,192 MiB of memory"),
        ("request_cpus = 16", "The most is 8 CPUs"),
        ("request_gpus = 1", "Remove `request_gpus`"),
        ("requirements = HasMatlb && KeyboardIdle > 900", "Did you mean `HasMatlab`"),
        ('requirements = Room == "B13"', "They have Room = `B12`"),
        ("requirements = HasMatlab\nrequest_cpus = 2", "as well as the other requirements. The most is 1 CPU"),
        ("should_transfer_files = NO", "in place"),
    ],
)
def test_what_no_machine_has_is_named(stage, commands, words):
    stage.connect("ash", cpus=8, Room='"B12"')
    stage.connect("beech", HasMatlab="true")
    assert words in advice(stage, commands)["no-machine"]


def test_a_local_job_gets_no_advice_about_machines(stage):
    stage.connect("ash")
    assert advice(stage, "universe = local\nrequest_memory = 8GB\nexpected_runtime = 30h") == {}


def test_the_one_row_of_a_sweep_that_asks_too_much_is_found(stage):
    stage.connect("ash")
    rows = " ".join(map(str, [*range(100, 140), 9000, 200]))
    assert "job 40" in advice(stage, queue=f"queue request_memory in ({rows})")["no-machine"]


@pytest.mark.parametrize(
    "commands",
    [
        "request_cpus = 8\nrequest_memory = 4GB",
        'requirements = KeyboardIdle > 3600 && State == "Unclaimed" && IsNight',
        "+Later = time() > QDate + 60\nrequirements = Later",
        'requirements = Owner == "ada" && NumJobStarts == 0',
    ],
)
def test_machines_count_while_they_are_full_in_use_or_switched_off(stage, commands):
    assert advice(stage, commands) == {}
    stage.submit("request_cpus = 8")
    stage.connect("ash", cpus=8, State='"Owner"', ClockMin="600", IsNight="ClockMin > 1200")
    stage.connect("small", Start="false", HasFileTransfer="false")
    assert stage.placed()
    assert advice(stage, commands) == {}
    stage.pool.dispatch.disconnected("ash", stage.now)
    stage.wait(1500)
    stage.restart()
    assert advice(stage, commands) == {}
    assert "no-machine" in advice(stage, "request_cpus = 9")


def test_a_machine_that_has_been_gone_for_months_counts_no_more(stage):
    stage.connect("ash", cpus=8)
    stage.pool.dispatch.disconnected("ash", stage.now)
    skip(stage, 91 * 24)
    stage.connect("beech")
    assert "no-machine" in advice(stage, "request_cpus = 8")


def test_thousands_of_jobs_get_advice_until_their_program_has_succeeded_for_this_user(stage):
    run(stage, PYTHON + "fit.py 1", status=1)
    run(stage, PYTHON + "other.py")
    run(stage, PYTHON + "fit.py", user="bob")
    said = advice(stage, PYTHON + "fit.py $(Process)", "queue 5000")["untried-program"]
    assert "5,000 jobs of `fit.py`" in said
    assert "1 of its jobs failed" in said
    run(stage, PYTHON + "fit.py 2")
    stage.restart()
    assert advice(stage, PYTHON + "./fit.py $(Process)", "queue 5000") == {}
    assert advice(stage, "executable =\nshell = python3 fit.py $(Process)", "queue 5000") == {}


@pytest.mark.parametrize(
    ("commands", "program"),
    [
        ("executable = /bin/bash\narguments = -e run.sh 1", "run.sh"),
        ("executable = /usr/bin/env\narguments = A=1 nice -n 5 python3.11 -W ignore fit.py", "fit.py"),
        ("executable = /usr/bin/java\narguments = -Xmx2g -jar model.jar", "model.jar"),
        ("executable = /usr/bin/R\narguments = --no-save\ninput = fit.R", "fit.R"),
        ("executable = /usr/lib/condor/shim_dmtcp\narguments = --log x.log ./model 3", "model"),
        (PYTHON + "-m lab.fit $(Process)", "python -m lab.fit"),
        ("executable =\nshell = cd a && ./fit $(Process)", "sh -c cd a && ./fit 0"),
    ],
)
def test_the_program_is_found_behind_what_starts_it(stage, commands, program):
    assert f"jobs of `{program}`" in advice(stage, commands, "queue 1000")["untried-program"]


@pytest.mark.parametrize(
    ("commands", "queue"),
    [("", "queue 999"), ("hold = true", "queue 5000"), ("executable = test$(Process)", "queue 1000000")],
)
def test_few_jobs_held_jobs_and_a_sweep_over_programs_need_no_trial(stage, commands, queue):
    assert advice(stage, commands, queue) == {}


@pytest.mark.parametrize(
    ("request_", "fix"),
    [
        ("request_memory = 300MB", "request_memory = 640MB"),
        ("request_memory = 4GB", "request_memory = 640MB"),
        ("request_disk = 10MB", "request_disk = 200MB"),
        ("request_cpus = 8", "request_cpus = 1"),
        ("request_memory = 2GB\nrequest_disk = 900MB\nrequest_cpus = 2", None),
        ("", None),
    ],
)
def test_a_request_is_set_against_the_users_own_earlier_runs(stage, request_, fix):
    for memory in (400, 500):
        run(stage, "request_cpus = 8", memory=memory << 10, disk=100 << 10, user_cpu=99)
    said = advice(stage, request_)
    assert fix in said["unlike-earlier-runs"] if fix else said == {}
    assert advice(stage, request_, user="bob") == {}


def test_a_job_is_long_if_most_of_its_programs_runs_were(stage):
    run(stage, wall=20 * HOUR)
    assert "runs of `true` have taken 20 hours" in advice(stage)["long-job"]
    assert advice(stage, "expected_runtime = 1h") == advice(stage, user="bob") == {}
    assert advice(stage, "when_to_transfer_output = ON_EXIT_OR_EVICT") == {}
    run(stage, wall=60)
    assert advice(stage) == {}


def test_no_job_is_too_long_for_machines_that_never_evict(stage):
    stage.connect("server", PREEMPT="false")
    assert advice(stage, "expected_runtime = 70h") == {}
    stage.connect("ash", PREEMPT="true")
    assert "long-job" in advice(stage, "expected_runtime = 70h")
    assert advice(stage, 'expected_runtime = 70h\nrequirements = Machine == "server"') == {}


def test_a_long_job_is_set_against_how_long_the_machines_have_stayed_free(stage):
    for _ in range(28 * 3):
        stage.connect("ash", PREEMPT="true")
        skip(stage, 6)
        stage.pool.dispatch.disconnected("ash", stage.now)
        skip(stage, 2)
    said = advice(stage, "expected_runtime = 9h")["long-job"]
    assert "typically stays free for" in said
    assert "none of the 1 " in said
    assert "save its own state" in said
    assert "checkpoint = true" not in said
    assert advice(stage, "expected_runtime = 2h") == {}
