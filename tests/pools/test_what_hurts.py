"""What hurts in HTCondor, and must not here. Each row of the table in docs/from-htcondor.md is a test.

These rows are tested beside the code that they concern:

- Output written into a subfolder comes back:
  test_files.py::test_new_and_changed_files_come_back_from_subfolders_too
- A missing input file refuses the submit:
  test_files.py::test_a_mistake_names_its_line_and_queues_nothing
- A crash is told before the output that it left missing:
  test_files.py::test_a_crash_is_told_before_the_missing_output_and_frees_the_slot
- Jobs get HOME and PATH:
  test_files.py::test_arguments_and_environment_stay_text
- A restart of the manager or an agent does not kill jobs:
  test_crashes.py::test_no_job_is_lost_or_restarted_and_each_end_is_logged_once
"""

import json
import re
from pathlib import Path

import pytest

from fallow.wire import api
from tests.lab import ALWAYS, kill, until


@pytest.fixture(scope="module")
def pool(shared_lab):
    shared_lab.start_manager()
    shared_lab.machine = shared_lab.agent("ash", ALWAYS + "MEMORY = 4096\n", cpus=1)
    shared_lab.ada = shared_lab.student("ada")
    return shared_lab


@pytest.fixture
def ada(pool):
    yield pool.ada
    pool.ada.ask(api.ACT, api.Action(api.Verb.REMOVE, api.Selection(), "the test is over"))


def warnings(student, commands):
    student.write("job.sub", f"executable = /bin/true\nlog = log\n{commands}\nqueue\n")
    return student.run("condor_submit", "job.sub").stderr


def test_the_rows_that_are_tested_elsewhere_still_are():
    listed = re.findall(r"(test_\w+\.py)::(\w+)", __doc__)
    assert len(listed) == 5
    for file, name in listed:
        assert f"\ndef {name}(" in Path(__file__).with_name(file).read_text()


def test_a_misspelt_command_gets_a_warning_with_the_nearest_name(ada):
    said = warnings(ada, "request_memroy = 4096")
    assert "line 3: `request_memroy` is not a command" in said
    assert "Did you mean `request_memory`?" in said


def test_a_request_that_no_machine_can_meet_gets_a_warning_with_the_largest_on_offer(ada):
    said = warnings(ada, "request_memory = 512GB")
    assert "line 3: no machine of the pool has the 524,288 MiB" in said
    assert "The most is 4,096 MiB" in said


def test_bare_requests_are_in_htcondors_units_with_a_warning_if_that_is_implausible(ada):
    said = warnings(ada, "request_memory = 4\nrequest_disk = 4\nhold = true")
    assert re.findall(r"line (\d): .*\[implausible-units\]", said) == ["3", "4"]
    assert ada.run("condor_q", "-af", "RequestMemory", "RequestDisk").stdout == "4 4\n"


def test_waiting_exits_non_zero_and_lists_what_failed(ada):
    ada.write("fail.sh", "#!/bin/sh\n[ $1 = 2 ] && kill -SEGV $$\nexit $1\n")
    ada.write("fail.sub", "executable = fail.sh\narguments = $(Process)\nlog = log\nqueue $(n)\n")
    done = ada.run("fallow", "submit", "--wait", "fail.sub", "n=3", status=1)
    n = int(re.match(r"Submitted 3 jobs as cluster (\d+)\.\n3 jobs: 1 succeeded, 2 failed\.\n", done.stdout)[1])
    assert done.stderr.splitlines()[-2:] == [
        f"{n}.1 failed: exited with status 1 on ash",
        f"{n}.2 failed: was ended by signal 11 on ash",
    ]
    ada.run("fallow", "wait", status=1)
    ada.run("fallow", "wait", f"{n}.0")
    assert "has no job" in ada.run("fallow", "wait", f"{n}.3", status=1).stderr
    listed = json.loads(ada.run("fallow", "history", "--json", n).stdout)
    assert [(job["state"], job["exit_code"], job["exit_signal"]) for job in listed] == [
        ("failed", None, 11),
        ("failed", 1, None),
        ("succeeded", 0, None),
    ]


def test_a_held_job_frees_its_slot_at_once(ada):
    """The machine has one CPU, and the first job is held because it makes no answer."""
    cluster = ada.submit(
        "[ $1 = 0 ] || touch answer", "arguments = $(Process)\ntransfer_output_files = answer", "queue 2"
    )
    until(lambda: [job.state.value for job in ada.jobs(cluster)] == ["held", "succeeded"], patience=15)


def test_after_its_agent_is_killed_a_job_is_out_of_contact_and_then_its_true_state_shows(pool, ada):
    cluster = ada.submit(f"{pool.post('pid', '$$')}; exec sleep 600")
    pid = int(*until(lambda: pool.posted("pid")))
    pool.machine.crash()
    until(lambda: ada.jobs(cluster)[0].out_of_contact_since, patience=10)
    assert "on ash, out of contact since " in ada.run("fallow", "queue").stdout
    kill(pid)
    pool.machine.start()
    ada.wait_for(cluster, "failed")
    assert ada.jobs(cluster)[0].exit.by_signal
