"""What the commands print and return. The condor_* layouts are HTCondor's."""

import json
import os
import pty
import re
import socket
import subprocess

import pytest

from fallow.wire import api
from tests.lab import ALWAYS, until


@pytest.fixture(scope="module")
def pool(shared_lab):
    shared_lab.start_manager("MAX_JOBS_PER_SUBMISSION = 2000000\nQUEUE_SUPER_USERS = admin\n")
    shared_lab.agent("lab01.example.org", ALWAYS + "MEMORY = 24102\n")
    shared_lab.user = shared_lab.student("student")
    return shared_lab


@pytest.fixture
def student(pool):
    yield pool.user
    pool.user.ask(api.ACT, api.Action(api.Verb.REMOVE, api.Selection(), "the test is over"))
    until(lambda: len(pool.user.slots()) == 1)
    until(lambda: not any(each.undelivered for each in pool.user.ask(api.SUMMARY, api.Selection()).clusters))
    (pool.user.work / "log").unlink(missing_ok=True)


def said(student, command, status=0):
    """Standard output and error, with times and loads blanked."""
    done = student.run("sh", "-c", command, status=status)
    text = re.sub(r"[ 0-9]{2}/[ 0-9]{2} \d\d:\d\d", "MM/DD hh:mm", done.stdout + done.stderr)
    return re.sub(r"-- Schedd: .*", "-- Schedd", re.sub(r"\d\.\d{3} ", "L.LLL ", re.sub(r":\d\d:\d\d", ":mm:ss", text)))


def test_the_queue_and_the_slots_are_laid_out_as_in_htcondor(student):
    """The first test of the module, so its clusters are 1 and 2."""
    assert said(student, "condor_q").splitlines()[2:7] == [
        "-- Schedd",
        "OWNER BATCH_NAME      SUBMITTED   DONE   RUN    IDLE   HOLD  TOTAL JOB_IDS",
        "",
        "Total for query: 0 jobs; 0 completed, 0 removed, 0 idle, 0 running, 0 held, 0 suspended ",
        "Total for student: 0 jobs; 0 completed, 0 removed, 0 idle, 0 running, 0 held, 0 suspended ",
    ]
    student.write("nap.sub", "executable = /bin/sleep\narguments = 600\nlog = log\n")
    assert said(student, "condor_submit nap.sub -batch-name sweep -queue 3") == (
        "Submitting job(s)...\n3 job(s) submitted to cluster 1.\n"
    )
    assert "would exceed -maxjobs" in said(student, "condor_submit -maxjobs 2 nap.sub -queue 3", 1)
    assert said(student, "condor_submit -terse hold=true nap.sub -a priority=5 -queue 1") == "2.0 - 2.0\n"
    until(lambda: sum(1 in events for events in student.events().values()) == 2)
    totals = "4 jobs; 0 completed, 0 removed, 1 idle, 2 running, 1 held, 0 suspended"
    totals = f"Total for query: {totals} \nTotal for all users: {totals}\n\n"
    assert said(student, "condor_q -totals") == f"\n\n-- Schedd\n{totals}"
    assert said(student, "condor_q") == (
        "\n\n-- Schedd\n"
        "OWNER   BATCH_NAME    SUBMITTED   DONE   RUN    IDLE   HOLD  TOTAL JOB_IDS\n"
        "student sweep       MM/DD hh:mm      _      2      1      _      3 1.0-2\n"
        f"student ID: 2       MM/DD hh:mm      _      _      _      1      1 2.0\n\n{totals}"
    )
    assert said(student, "condor_q -nobatch 1.2 2").splitlines()[3:6] == [
        " ID      OWNER            SUBMITTED     RUN_TIME ST PRI SIZE CMD",
        "   1.2   student        MM/DD hh:mm   0+00:mm:ss I  0    0.0 sleep 600",
        "   2.0   student        MM/DD hh:mm   0+00:mm:ss H  5    0.0 sleep 600",
    ]
    assert said(student, "condor_status") == (
        "Name                      OpSys      Arch   State     Activity LoadAv Mem    ActvtyTime\n\n"
        "slot1@lab01.example.org   LINUX      X86_64 Unclaimed Idle      L.LLL 23846  0+00:mm:ss\n"
        "slot1_1@lab01.example.org LINUX      X86_64 Claimed   Busy      L.LLL   128  0+00:mm:ss\n"
        "slot1_2@lab01.example.org LINUX      X86_64 Claimed   Busy      L.LLL   128  0+00:mm:ss\n\n"
        "               Total Owner Claimed Unclaimed Matched Preempting  Drain Backfill BkIdle\n\n"
        "  X86_64/LINUX     3     0       2         1       0          0      0        0      0\n\n"
        "         Total     3     0       2         1       0          0      0        0      0\n"
    )


def answers(student, *rows):
    for command, status, expected in rows:
        assert said(student, command, status) == expected, command


def test_condor_q_fetches_all_that_it_prints(student):
    n = student.submit("", 'hold = true\n+Note = "a b"\n+Sum = Part + ProcId\n+Part = 2', "queue 2")
    answers(
        student,
        ("condor_q -af:j Sum NoSuch -format '%s' Note", 0, f"{n}.0 2 undefined a b\n{n}.1 3 undefined a b\n"),
        ('condor_q -af \'eval(strcat("No", "te"))\' -limit 1', 0, "a b\n"),
        ('condor_q -af ProcId -constraint \'eval(strcat("Proc", "Id")) == 1\'', 0, "1\n"),
        (f"condor_q {n}.1 -long -attributes Sum,procid", 0, "ProcId = 1\nSum = Part + ProcId\n\n"),
        ("condor_q -totals -af Held AllusersJobs", 0, "2 2\n"),
        ("condor_status -submitters -af Name HeldJobs", 0, "student 2\n"),
        ("condor_status -any -const 'TotalHeldJobs == 2 || HostsTotal == 1' -af MyType", 0, "Collector\nScheduler\n"),
    )
    assert [ad["Note"] for ad in json.loads(student.run("condor_q", "-json").stdout)] == ["a b"] * 2


def test_machines_and_the_pool_are_found_by_name(pool, student):
    answers(
        student,
        ("condor_status slot1@LAB01 -af Name", 0, "slot1@lab01.example.org\n"),
        ("condor_status -master lab01 -af MyType Name", 0, "DaemonMaster lab01.example.org\n"),
        ("condor_status slot1_9@lab01", 1, "ERROR: unknown host slot1_9@lab01\n"),
        ("condor_config_val -name lab01 -startd START NUM_CPUS FULL_HOSTNAME", 0, "true\n2\nlab01.example.org\n"),
        (f"condor_q -name submit.example.org -pool localhost:{pool.port} -af Owner", 0, ""),
    )
    assert f"student asks 127.0.0.1:{pool.port}/v1/slots" in student.run("condor_status", "-debug").stderr
    assert "is not UTF-8 text" in student.run("condor_q", os.fsdecode(b"caf\xe9"), status=1).stderr
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        refusal = said(student, f"condor_rm -all -pool 127.0.0.1:{closed.getsockname()[1]}", 1)
    assert "does not answer as the manager of your pool" in refusal


def test_naming_a_dag_names_its_nodes(student):
    student.write("node.sub", "executable = /bin/true\nhold = true\nqueue\n")
    student.write("two.dag", "JOB A node.sub\nJOB B node.sub\nPARENT A CHILD B\n")
    dag = int(re.search(r"cluster (\d+)", student.run("condor_submit_dag", "two.dag").stdout)[1])
    row = rf"student two\.dag\+{dag} +MM/DD hh:mm      _      _      _      1      2 {dag + 1}\.0\n"
    until(lambda: re.search(row + "\nTotal for query: 1 jobs", said(student, f"condor_q {dag}")))
    assert f"{dag + 1}.0    |-A " in said(student, f"condor_q {dag} -dag -nobatch")


def test_an_admin_sees_and_steers_everyones_jobs_and_a_student_only_their_own(pool, student):
    admin = pool.student("admin")
    own, other = (each.submit("", "hold = true") for each in (admin, student))
    forbidden = f"Couldn't set the priority of {own}: only a job's owner and the pool's admins may change it.\n"
    answers(
        student,
        ("condor_q -af Owner", 0, "student\n"),
        (f"condor_prio +1 {own}", 1, forbidden),
        ("condor_qedit -constraint true A 1", 0, 'Set attribute "A" for 1 matching jobs.\n'),
    )
    answers(
        admin,
        ("condor_q -af Owner A", 0, "admin undefined\nstudent 1\n"),
        (f"condor_qedit -dry-run {other} A 2", 0, 'Can Set attribute "A" for 1 matching jobs.\n'),
        ("condor_rm -all && condor_q -allusers -af:h Owner", 0, "All jobs have been marked for removal\n"),
    )


def test_jobs_are_edited_and_then_run(student):
    n = student.submit("", "request_memory = 1TB", "queue 3")
    done = 'Set attribute "{}" for {} matching jobs.\n'.format
    immutable = 'ERROR: Update of immutable attribute "ClusterId" is not allowed.\n'
    answers(
        student,
        (f"condor_prio -p 5 {n} && condor_prio -7 {n}.1 && condor_prio +2 {n}.1 {n}.2", 0, ""),
        ("condor_prio -p 5 999.0", 0, "Couldn't set the priority of 999.0: no job in the queue matches.\n"),
        (f"condor_qedit {n} Lost=1 ClusterId 5", 1, immutable),
        (f"condor_qedit -dry-run {n} Lost 1", 0, "Can " + done("Lost", 3)),
        (
            f"condor_qedit {n} -owner other Lost 1",
            1,
            'ERROR: Failed to set attribute "Lost": no job in the queue matches.\n',
        ),
        ("condor_qedit -const 'ProcId != 1 && A =?= B' A=1 B -2", 0, done("A", 2) + done("B", 2)),
        ("condor_q -af JobPrio Lost B", 0, "5 undefined -2\n0 undefined undefined\n7 undefined -2\n"),
        ("condor_qedit student RequestMemory 100", 0, done("RequestMemory", 3)),
    )
    student.run("fallow", "wait", n)
    assert "Give a plain number of MiB" in said(student, f"condor_qedit {n} RequestMemory 2GB", 1)


def test_the_history_has_what_left_the_queue_and_leave_in_queue_keeps_a_job_on_show(student):
    n = student.submit(
        "exit 3", "arguments = $(Process)\nleave_in_queue = ProcId == 1\nhold = $(Process) == 2", "queue 3"
    )
    student.wait_for(n, "failed", 2)
    program = student.work / "job.sh"
    answers(
        student,
        (f"condor_rm -forcex {n}.2", 1, f"\nJob {n}.2 not in `X' state to be forcibly removed\n"),
        (f"condor_rm {n}.2", 0, f"Job {n}.2 marked for removal\n"),
        ("condor_q -af:j JobStatus", 0, f"{n}.1 4\n"),
        (
            f"condor_history {n}.2 {n}.0",
            0,
            " ID     OWNER          SUBMITTED   RUN_TIME     ST COMPLETED   CMD            \n"
            f"{f'{n}.2':7} student        MM/DD hh:mm              X              {program} 2\n"
            f"{f'{n}.0':7} student        MM/DD hh:mm   0+00:mm:ss C  MM/DD hh:mm {program} 0\n",
        ),
        (f"condor_history {n} -forwards -match 1 -af ProcId ExitCode", 0, "0 3\n"),
        (f"condor_history -since {n}.1 -constraint 'ProcId > 0' -af ProcId", 0, "2\n"),
        ("condor_history -since 'ProcId == 0' -af ProcId", 0, "2\n1\n"),
        ("condor_history -completedsince 99999999999 -json", 0, "[\n]\n"),
        (f"condor_rm {n}.1 && condor_q -af ProcId", 0, f"Job {n}.1 marked for removal\n"),
    )
    until(lambda: 9 in student.events(f"{n}.2"))
    echoed = student.run("condor_wait", "-echo", "log", f"{n}.2").stdout
    assert re.findall(r"^(\d{3}) \(|^(All.*)", echoed, re.MULTILINE) == [
        ("000", ""),
        ("009", ""),
        ("", "All jobs done."),
    ]


def test_holding_releasing_and_removing_answer_as_in_htcondor(student):
    n = student.submit("sleep 600", "", "queue 3")
    until(lambda: 1 in student.events(f"{n}.0"))
    answers(
        student,
        (f"condor_hold -subcode 7 {n}.0", 0, f"Job {n}.0 held\n"),
        (f"condor_hold {n}.0", 1, f"\nJob {n}.0 already held\n"),
        (
            f"condor_q {n}.0 -af HoldReasonCode HoldReasonSubCode HoldReason",
            0,
            "1 7 via condor_hold (by user student)\n",
        ),
        (f"condor_release {n}.1", 1, f"\nJob {n}.1 not held to be released\n"),
        (f"condor_rm {n}.2 999.0", 1, f"Job {n}.2 marked for removal\n\nJob 999.0 not found\n"),
        ("condor_rm 999", 1, "\nCouldn't find/remove all jobs in cluster 999\n"),
        ("condor_wait -wait 1 log", 1, "Time expired.\n"),
        (f"condor_hold {n}", 0, f"All jobs in cluster {n} have been held\n"),
        ("condor_status nosuch", 1, "ERROR: unknown host nosuch\n"),
        ("condor_hold student", 0, 'All jobs of user "student" have been held\n'),
        (
            "condor_rm -const 'ProcId == 0'",
            0,
            "All jobs matching constraint (ProcId == 0) have been marked for removal\n",
        ),
        (f"condor_release {n}", 0, f"All jobs in cluster {n} have been released\n"),
        ("condor_rm -all", 0, "All jobs have been marked for removal\n"),
        ("condor_rm -all", 0, "condor_rm:0:There are no jobs in the queue\n"),
        ("condor_wait log", 0, "All jobs done.\n"),
        ("condor_wait nosuch.log", 1, "Couldn't open nosuch.log: No such file or directory\n"),
    )
    assert student.events(f"{n}.0") == [0, 1, 4, 12, 9]


def test_a_job_reads_its_own_ad_and_its_slots(student):
    script = "grep -E '^(JobStatus|Project) =' $_CONDOR_JOB_AD; grep -E '^(Memory|Name) =' $_CONDOR_MACHINE_AD; ls -A"
    student.wait_for(student.submit(script, 'output = ads\n+Project = "a b"\nrequest_memory = 300'), "succeeded")
    assert student.read("ads").splitlines() == [
        *("JobStatus = 2", 'Project = "a b"', "Memory = 300", 'Name = "slot1_1@lab01.example.org"', "job.sh")
    ]


def test_condor_wait_sees_a_new_submit_in_an_old_log(student):
    for round in ("first", "second"):
        cluster = student.submit(f"sleep 0.5; echo {round} > result")
        story = student.run("condor_wait", "-status", "log", cluster).stdout
        assert re.fullmatch(r"\S+ submitted\n\S+ executing on host <.*>\n\S+ completed\nAll jobs done.\n", story)
        assert student.read("result") == f"{round}\n"


def test_waiting_can_time_out_and_the_jobs_go_on(student):
    cluster = student.submit("", "requirements = false")
    assert (
        "1 idle (no available machine matches). The jobs go on."
        in student.run("fallow", "wait", "--timeout", "0.1", cluster, status=124).stderr
    )


def test_a_terminal_gets_a_progress_bar(student):
    student.write("nap.sub", "executable = /bin/sleep\narguments = 0.5\nqueue 4\n")
    screen, terminal = pty.openpty()
    environ = {**student.environ, "TERM": "xterm"}
    subprocess.run(
        ["fallow", "submit", "--wait", "nap.sub"], stderr=terminal, env=environ, cwd=student.work, check=True
    )
    shown = os.read(screen, 1 << 16).decode(errors="replace")
    assert "━" in shown
    assert "2 running, 2 idle" in shown


def test_a_users_text_cannot_drive_a_terminal_or_forge_an_event(student):
    cluster = student.submit("", "requirements = false")
    student.run("fallow", "hold", cluster, "--reason", "\x1b[2J[red]\n...\n005 (001.000.000) forged")
    until(lambda: 12 in student.events(f"{cluster}.0"))
    assert student.events() == {f"{cluster}.0": [0, 12]}
    for shown in (student.read("log"), said(student, "fallow queue"), said(student, "condor_q -hold")):
        assert "\\x1b[2J[red]\\n...\\n005" in shown


def test_a_million_jobs_are_queued_listed_held_and_removed_as_one(student):
    student.write("many.sub", "executable = /bin/true\narguments = $(Process)\nrequirements = false\nqueue $(n)\n")
    assert "MAX_JOBS_PER_SUBMISSION" in student.run("condor_submit", "n=2000001", "many.sub", status=1).stderr
    cluster = int(student.run("condor_submit", "-terse", "n=1000000", "many.sub").stdout.partition(".")[0])
    assert said(student, f"fallow hold {cluster}.500000-500009") == "Held 10 jobs.\n"
    assert "1,000,000 jobs: 999,990 idle, 10 held. 40 are shown" in said(student, "fallow queue")
    assert said(student, f"condor_q {cluster}.999999 -af Args") == "999999\n"
    assert said(student, "fallow rm --all") == "Removed 1,000,000 jobs.\n"
    assert json.loads(student.run("fallow", "queue", "--json").stdout) == []


def test_requirements_that_would_hold_up_the_pool_hold_the_job(student):
    cluster = student.submit("", f'requirements = regexp("(a|aa)+$", strcat("{"a" * 60}", TARGET.Machine))', "queue 50")
    student.wait_for(cluster, "held", 50)
    assert "Simplify its requirements" in student.jobs(cluster)[0].hold.reason


def test_a_constraint_narrows_the_jobs_that_are_named(student):
    first, second = (student.submit("", "requirements = false", "queue 2") for _ in range(2))
    student.run("condor_rm", first, "-constraint", "ProcId == 1")
    student.run("condor_rm", first, "-all", status=1)
    assert said(student, "condor_q -af:j JobStatus") == f"{first}.0 1\n{second}.0 1\n{second}.1 1\n"


def test_a_job_that_no_machine_matches_says_so(student):
    student.submit("sleep 600", "request_memory = $(size)", "queue size in 512GB 1GB 1GB 1GB")
    lines = said(student, "fallow queue").splitlines()[1:5]
    assert [line.endswith("no available machine matches") for line in lines] == [True, False, False, False]


def test_a_removed_job_does_not_get_the_time_that_a_held_one_has_to_save(pool, student):
    cluster = student.submit(
        f"trap '' TERM; {pool.post('deaf', 'x')}; sleep 600", "when_to_transfer_output = ON_EXIT_OR_EVICT"
    )
    until(lambda: pool.posted("deaf"))
    student.run("fallow", "hold", cluster)
    until(lambda: student.slots()[1]["Activity"] == "Vacating")
    student.run("fallow", "rm", cluster)
    until(lambda: len(student.slots()) == 1)
