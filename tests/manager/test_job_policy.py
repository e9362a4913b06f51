"""Retries, holds at exit, periodic expressions, leave_in_queue, max_failures, edits and $$()."""

import pytest

from fallow.wire import api, events
from fallow.wire.ads import unpack
from fallow.wire.files import FileRef, Place, digest_of
from fallow.wire.jobs import IN_QUEUE, Activity, Exit, Hold, HoldCode, State, SystemHold, Usage
from fallow.wire.local_jobs import MOST_AT_ONCE, Report
from fallow.wire.machine import Broke, Ended, Exited, Progress, Start, Stop, Vacate
from manager.refusal import Refusal
from tests.manager.conftest import COURIER, finish

SLOW = Usage(wall=100, user_cpu=100)


def run_once(stage, status, machine="pc", usage=SLOW):
    stage.exit(machine, stage.started()[machine], status, usage=usage)


def ad_of(stage, cluster, proc=0):
    query = api.Query(api.Selection((api.JobRange(cluster, proc, proc),)), ads=True)
    return unpack(finish(stage.pool.views.page("ada", query, stage.now)).jobs[0].ad)


def on_show(stage):
    query = api.Query(api.Selection(states=IN_QUEUE, lingering=True))
    return [job.id for job in finish(stage.pool.views.page("ada", query, stage.now)).jobs]


def edit(stage, attribute, text, *jobs, user="ada", relative=False):
    request = api.Edit(api.Selection((api.JobRange(*jobs),)), attribute, text, relative)
    return stage.pool.edit(user, request, finish(stage.pool.targets(user, request.selection, stage.now)), stage.now)


@pytest.mark.parametrize(
    ("commands", "statuses", "end"),
    [
        ("max_retries = 2", [3, 3, 3], "failed"),
        ("max_retries = 2", [3, 0], "succeeded"),
        ("max_retries = 0", [3], "failed"),
        ("max_retries = 9\nretry_until = 7", [3, 7], "failed"),
        ("retry_until = ExitCode > 5", [1, 6], "failed"),
        ("retry_until = 7", [1, 1, 1], "failed"),
        ("success_exit_code = 4", [0, 4], "succeeded"),
        ("success_exit_code = 4\nmax_retries = 0", [0], "failed"),
        ("on_exit_remove = ExitCode == 0", [1, 1, 1, 1, 0], "succeeded"),
        ("on_exit_remove = NumJobStarts >= 3", [0, 0, 0], "succeeded"),
        ("on_exit_remove = NoSuchAttribute", [1], "failed"),
        ("+OnExitRemove = ExitCode != 1", [1, 2], "failed"),
        ("max_retries = 5\non_exit_remove = ExitCode == 2", [1, 2], "failed"),
    ],
)
def test_a_job_runs_until_its_policy_lets_it_go(stage, commands, statuses, end):
    stage.connect("pc")
    cluster = stage.submit(commands)
    for status in statuses:
        run_once(stage, status)
    assert not stage.started()
    happened = [entry.event for entry in stage.deliver()]
    assert [event.exit.number for event in happened if isinstance(event, events.Evicted)] == statuses[:-1]
    assert [event.exit.number for event in happened if isinstance(event, events.Terminated)] == statuses[-1:]
    (job,) = stage.jobs(cluster)
    assert (job.state.value, job.retries) == (end, len(statuses) - 1)


@pytest.mark.parametrize(
    ("commands", "tries"),
    [("retry_until = ExitCode == 2", 3), ("retry_until = ExitBySignal", 1), ("max_retries = 1", 2)],
)
def test_a_signal_is_retried_unless_retry_until_is_true(stage, commands, tries):
    stage.connect("pc")
    stage.submit(commands)
    for _ in range(tries):
        stage.tell("pc", Ended(stage.started()["pc"], Exited(Exit(11, by_signal=True)), True, SLOW))
    assert not stage.started()


def test_a_failed_try_brings_back_only_its_streams_and_counts_as_waste(stage):
    stage.connect("pc")
    cluster = stage.submit("max_retries = 1\nerror = err")
    files = FileRef("", digest_of(b"oops"), 4, place=Place.STDERR), FileRef("half", digest_of(b"oops"), 4)
    stage.exit("pc", stage.started()["pc"], 1, usage=SLOW, files=files, contents={digest_of(b"oops"): b"oops"})
    assert stage.deliver()[-1].event.files == files[:1]
    run_once(stage, 0)
    spent = stage.jobs(cluster)[0].spent
    assert (spent.useful, spent.wasted) == (100, 100)
    assert [(turn.what, turn.machine, turn.reason) for turn in stage.jobs(cluster)[0].story] == [
        ("retried", "pc", "It exited with status 1.")
    ]


def test_a_crash_that_leaves_an_output_missing_is_retried_and_then_held(stage):
    stage.connect("pc")
    cluster = stage.submit("max_retries = 1")
    for state in ("idle", "held"):
        broke = Broke(Hold("no result", HoldCode.OUTPUT), Exit(11, by_signal=True))
        stage.tell("pc", Ended(stage.started()["pc"], broke, True, SLOW))
        assert stage.states(cluster) == [state]


def test_a_job_that_spins_without_a_bound_is_held(stage):
    stage.connect("pc")
    cluster = stage.submit("on_exit_remove = false")
    for _ in range(100):
        run_once(stage, 0, usage=Usage(wall=0.1))
    assert stage.jobs(cluster)[0].hold.subcode == SystemHold.SPINNING
    stage.act("release", cluster)
    run_once(stage, 0, usage=Usage(wall=0.1))
    assert stage.states(cluster) == ["idle"]


def test_on_exit_hold_and_periodic_release_make_a_slow_retry(stage):
    stage.connect("pc")
    cluster = stage.submit(
        'on_exit_hold = ExitCode != 0\non_exit_hold_reason = strcat("got ", ExitCode)\non_exit_hold_subcode = 42\n'
        "periodic_release = NumHolds < 2 && time() - EnteredCurrentStatus > 100"
    )
    run_once(stage, 5)
    assert stage.jobs(cluster)[0].hold == Hold("got 5", HoldCode.JOB_POLICY, 42)
    stage.wait(90)
    assert stage.states(cluster) == ["held"]
    stage.wait(60)
    run_once(stage, 6)
    stage.wait(300)
    assert stage.jobs(cluster)[0].hold.reason == "got 6"


def test_periodic_release_leaves_alone_what_a_person_held(stage):
    cluster = stage.submit("periodic_release = true", "queue 3", trial=True)
    stage.act("hold", cluster, 0, 0)
    stage.wait(120)
    assert stage.states(cluster) == ["held"] * 3


def test_periodic_expressions_see_what_a_running_job_uses(stage):
    stage.connect("pc", cpus=2)
    cluster = stage.submit("periodic_hold = MemoryUsage > 100\nperiodic_vacate = MemoryUsage == 1", "queue 2")
    for (_, start), memory in zip(stage.sent(), (200 << 10, 1), strict=True):
        stage.tell("pc", Progress(start.claim.attempt, Activity.BUSY, Usage(memory=memory)))
    stage.wait(60)
    assert [(type(order), order.attempt.proc) for _, order in stage.sent((Stop, Vacate))] == [(Stop, 0), (Vacate, 1)]
    reason = "The job attribute PeriodicHold expression 'MemoryUsage > 100' evaluated to TRUE"
    assert stage.jobs(cluster)[0].hold == Hold(reason, HoldCode.JOB_POLICY)


@pytest.mark.parametrize(("command", "code"), [("allowed_job_duration", 46), ("allowed_execute_duration", 47)])
def test_a_job_that_overruns_is_held(stage, command, code):
    stage.connect("pc")
    cluster = stage.submit(f"{command} = 5m")
    stage.tell("pc", Progress(stage.started()["pc"], Activity.BUSY, Usage()))
    stage.wait(240)
    assert stage.states(cluster) == ["running"]
    stage.wait(60)
    assert stage.jobs(cluster)[0].hold.code == code


def test_a_million_equal_jobs_are_judged_as_one_and_do_not_wait_behind_differing_ones(stage):
    differing = stage.submit("periodic_remove = ProcId < 0", "queue 1000000")
    equal = stage.submit("periodic_remove = time() - QDate > 30", "queue 1000000")
    stage.wait(60)
    assert list(stage.pool.queue.open) == [differing]
    assert ad_of(stage, equal, 999_999)["RemoveReason"].startswith("The job attribute PeriodicRemove expression")


def test_differing_jobs_are_all_reached_over_several_ticks(stage):
    cluster = stage.submit("periodic_hold = ProcId % 500 == 499", "queue 1500")
    stage.wait(90)
    assert stage.pool.queue.open[cluster].tally[State.HELD] == 3


def test_time_spent_paused_is_counted(stage):
    stage.connect("pc")
    cluster, attempt = stage.submit(), stage.started()["pc"]
    for activity in (Activity.SUSPENDED, Activity.BUSY, Activity.SUSPENDED):
        stage.tell("pc", Progress(attempt, activity, Usage()))
        stage.wait(10)
    stage.evict("pc", attempt, 30)
    assert ad_of(stage, cluster)["CumulativeSuspensionTime"] == 20


def test_completed_jobs_linger_until_they_are_removed_or_their_time_is_up(stage):
    stage.connect("pc")
    cluster = stage.submit("leave_in_queue = ProcId > 0 && time() - CompletionDate < 600", "queue 3")
    for _ in range(3):
        run_once(stage, 0)
    stage.deliver()
    stage.restart()
    assert on_show(stage) == ["1.1", "1.2"]
    assert not stage.pool.has_work or stage.deliver()
    assert ad_of(stage, cluster, 1)["JobStatus"] == 4
    assert stage.act("hold", cluster).changed == stage.act("remove", cluster, user="bob").changed == 0
    assert stage.act("remove", cluster, 1, 1).changed == 1
    stage.wait(540)
    assert on_show(stage) == ["1.2"]
    stage.wait(120)
    stage.restart()
    assert (on_show(stage), stage.states(cluster), stage.pool.queue.lingering) == ([], ["succeeded"] * 3, {})


def test_max_failures_holds_the_rest_and_counts_across_a_restart(stage):
    stage.connect("pc")
    cluster = stage.submit("max_failures = 2\nmax_retries = 1\nperiodic_release = true", "queue 1000000")
    for status in (1, 1, 0):
        run_once(stage, status)
    stage.restart()
    stage.connect("pc")
    for status in (1, 9):
        run_once(stage, status)
    stage.wait(60)
    assert stage.pool.queue.open[cluster].tally[State.HELD] == 999_997
    assert stage.jobs(cluster)[3].hold.reason.startswith("2 jobs of this cluster have failed, so max_failures holds")
    stage.act("release", cluster)
    assert stage.placed() == ["1.3@pc"]


def test_only_the_chosen_jobs_are_queued_and_keep_their_numbers(stage):
    cluster = stage.submit(queue="queue 10", only=(2, 4, 7, 8), held=(3, 9))
    assert [(job.proc, job.state.value) for job in stage.jobs(cluster)] == [(2, "idle"), (3, "held"), (7, "held")]
    assert finish(stage.pool.views.summary("ada", api.Selection(), stage.now)).clusters[0].size == 3
    assert stage.act("remove", cluster).changed == 3
    assert not stage.pool.queue.open
    with pytest.raises(Refusal, match="No job is chosen"):
        stage.submit(only=(0, 0))


def test_an_edit_takes_effect_in_matching_and_outlasts_a_restart(stage):
    cluster = stage.submit("request_memory = 9GB\nmax_retries = 1", "queue 1000000")
    stage.connect("pc")
    assert not stage.placed()
    assert edit(stage, "requestmemory", "1024 * 2", cluster).changed == 1_000_000
    assert edit(stage, "JobPrio", "5", cluster, 70, 70, relative=True).changed == 1
    assert edit(stage, "PeriodicRemove", "JobStatus == 1", cluster).changed == 1_000_000
    stage.restart()
    stage.connect("pc")
    ((_, start),) = stage.sent()
    assert (start.claim.attempt.proc, start.claim.resources.memory) == (70, 2048)
    stage.wait(60)
    assert stage.pool.queue.open[cluster].tally[State.REMOVED] == 999_999


def test_a_relative_edit_adds_to_each_jobs_own_value(stage):
    cluster = stage.submit("priority = $(Process)", "queue 3")
    edit(stage, "JobPrio", "-1", cluster, relative=True)
    assert [ad_of(stage, cluster, proc)["JobPrio"] for proc in range(3)] == [-1, 0, 1]


@pytest.mark.parametrize(
    ("attribute", "text", "complaint"),
    [
        ("Owner", '"bob"', "immutable"),
        ("jobstatus", "4", "immutable"),
        ("Out", '"/etc/passwd"', "immutable"),
        ("Args", '"x"', "immutable"),
        ("a b", "1", "not an attribute's name"),
        ("Note", "two words", "Put text in double quotes"),
    ],
)
def test_a_bad_edit_is_refused(stage, attribute, text, complaint):
    with pytest.raises(Refusal, match=complaint):
        edit(stage, attribute, text, stage.submit())


def test_edits_are_bounded_and_only_for_the_owner(stage):
    cluster = stage.submit()
    assert edit(stage, "Note", "1", cluster, user="bob") == api.Effect(0, {}, 1)
    for number in range(64):
        edit(stage, f"Note{number}", "1", cluster)
    with pytest.raises(Refusal, match="64 edited attributes"):
        edit(stage, "Another", "1", cluster)


def test_blanks_are_filled_in_from_the_machine(stage):
    stage.connect("pc", Room='"B 12"')
    cluster = stage.submit(
        "arguments = $$(Room) $$([TARGET.Cpus + 10 * (ProcId + 1)]) $$(Nope:none) "
        "$$(DOLLARDOLLAR)(Room) $$(ClusterId)\n"
        "environment = WHERE=$$(machine)"
    )
    ((_, start),) = stage.sent(Start)
    assert start.spec.arguments == ("B 12", "11", "none", "$$(Room)", "1")
    assert start.spec.environment == {"WHERE": "pc"}
    assert ad_of(stage, cluster)["MATCH_Room"] == "B 12"


def test_a_blank_without_a_value_holds_the_job(stage):
    stage.connect("pc")
    cluster = stage.submit("arguments = $$(Nope)")
    assert not stage.placed()
    assert stage.jobs(cluster)[0].hold.reason.startswith("$$(Nope) on pc has no value. Give a default")


def test_dags_that_fill_the_scheduler_universe_do_not_keep_their_sub_dags_from_starting(stage, monkeypatch):
    monkeypatch.setitem(MOST_AT_ONCE, "scheduler", 2)
    dags = [stage.submit("universe = scheduler") for _ in range(3)]

    def started(*clusters, running=()):
        report = Report(COURIER, "laptop", clusters, frozenset(running), ())
        return stage.pool.local_jobs.answer("ada", report, stage.now.wall).start

    running = started(*dags)
    assert [attempt.cluster for attempt in running] == dags[:2]
    below = [stage.submit(f"universe = scheduler\n+DAGManJobId = {dags[0]}") for _ in range(3)]
    assert [attempt.cluster for attempt in started(*dags, *below, running=running)] == below[:2]


def test_success_is_what_the_job_says_it_is(stage):
    stage.connect("pc")
    cluster = stage.submit("success_exit_code = 3", "queue 2", trial=True)
    stage.tell("pc", Ended(stage.started()["pc"], Exited(Exit(3)), True))
    assert stage.states(cluster) == ["finished", "idle"]
