import subprocess
from collections import Counter

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fallow.dag import drawing, events
from fallow.dag.events import Ended, Status, Step
from fallow.dag.rescue import apply_rescue, rescue_text
from fallow.dag.walk import Phase, Throttles, Walk
from tests.lab import needs

DIAMOND = "JOB A x\nJOB B x\nJOB C x\nJOB D x\nPARENT A CHILD B C\nPARENT B C CHILD D\n"


class Driver:
    def __init__(self, dag, throttles=None, **options):
        self.walk, self.throttles, self.story = Walk(dag, **options), throttles or Throttles(), []
        self.places = {node.name: place for place, node in enumerate(dag.nodes)}

    def tell(self, event):
        self.story.append(event)
        self.walk.hear(event)

    def begin(self, now=0, **options):
        """All that may begin: `A` for a job, and `A.PRE` for a script."""
        begun = []
        while began := self.walk.propose(now, self.throttles, **options):
            self.tell(began)
            if began.step is Step.JOB:
                self.tell(events.Queued(began.node, len(self.story), 1))
            begun.append(f"{self.walk.dag.nodes[began.node].name}.{began.step.value}".removesuffix(".JOB"))
        return begun

    def end(self, name, code=0, **options):
        self.tell(Ended(self.places[name], code, 0))
        return self.begin(**options)

    def phases(self):
        return " ".join(standing.phase.value for standing in self.walk.nodes)


def test_a_node_waits_for_all_its_parents(read):
    run = Driver(read(DIAMOND))
    assert [run.begin(), run.end("A"), run.end("C"), run.end("B"), run.end("D")] == [["A"], ["B", "C"], [], ["D"], []]
    assert (run.walk.is_stuck, run.walk.verdict) == (True, 0)


def test_a_failure_stops_only_what_is_below_it_and_a_rescue_file_goes_on_from_there(read):
    run = Driver(read(DIAMOND + "RETRY C 1"))
    assert [run.begin(), run.end("A"), run.end("C", 1), run.end("C", -9)] == [["A"], ["B", "C"], ["C"], []]
    assert (run.phases(), run.walk.is_stuck) == ("done JOB failed futile", False)
    run.end("B")
    assert (run.walk.is_stuck, run.walk.status, run.walk.verdict) == (True, Status.NODE_FAILED, 1)
    apply_rescue(dag := read(DIAMOND), rescue_text(run.walk, "main.dag", 0), "rescue")
    assert Driver(dag).begin() == ["C"]


@pytest.mark.parametrize(
    ("more", "always_post", "codes", "steps", "phase"),
    [
        ("", False, [0, 0, 0], "PRE JOB POST", "done"),
        ("", False, [0, 3, 0], "PRE JOB POST", "done"),
        ("", False, [0, 0, 1], "PRE JOB POST", "failed"),
        ("", False, [1], "PRE", "failed"),
        ("", True, [1, 0], "PRE POST", "done"),
        ("PRE_SKIP A 4", True, [4], "PRE", "done"),
        ("RETRY A 1", False, [0, 0, 1, 0, 0, 0], "PRE JOB POST PRE JOB POST", "done"),
        ("RETRY A 5 UNLESS-EXIT 2", False, [1, 2], "PRE PRE", "failed"),
        ("RETRY A 5", False, [0, events.NOT_SUBMITTED, 1], "PRE JOB POST", "failed"),
        ("ABORT-DAG-ON A 3", False, [0, 3, 0], "PRE JOB POST", "done"),
        ("ABORT-DAG-ON A 3\nRETRY A 5", True, [3], "PRE", "failed"),
    ],
)
def test_the_last_step_decides(read, more, always_post, codes, steps, phase):
    run = Driver(read(f"JOB A x\nSCRIPT PRE A s\nSCRIPT POST A s\n{more}"), always_post=always_post)
    run.begin()
    for code in codes:
        run.end("A", code)
    assert " ".join(event.step.value for event in run.story if isinstance(event, events.Began)) == steps
    assert run.phases() == phase


def test_a_deferred_script_runs_again_after_its_time(read):
    run = Driver(read("JOB A x\nSCRIPT DEFER 4 60 PRE A s"))
    assert [run.begin(), run.end("A", 4), run.begin(now=59)] == [["A.PRE"], [], []]
    assert (run.walk.is_stuck, run.walk.wake_at, run.begin(now=60)) == (False, 60, ["A.PRE"])


def test_priority_orders_nodes_and_a_full_category_keeps_no_other_back(read):
    jobs = "".join(f"JOB {name} x\n" for name in "ABCDE")
    run = Driver(
        read(jobs + "PRIORITY C 2\nPRIORITY B 1\nCATEGORY A k\nCATEGORY B k\nCATEGORY C k\nMAXJOBS k 1"),
        Throttles(jobs=2),
    )
    assert [run.begin(), run.end("D"), run.end("C"), run.end("E"), run.end("B")] == [
        ["C", "D"],
        ["E"],
        ["B"],
        [],
        ["A"],
    ]


def test_idle_jobs_and_scripts_are_throttled(read):
    run = Driver(read("JOB A x\nJOB B x\nSCRIPT PRE ALL_NODES s"), Throttles(idle=5, pre=1))
    assert [run.begin(), run.end("A", idle=5), run.begin(idle=4)] == [["A.PRE"], ["B.PRE"], ["A"]]


def test_a_halt_lets_post_scripts_run_and_nothing_else(read):
    run = Driver(read(DIAMOND + "SCRIPT POST A s"))
    assert [run.begin(), run.end("A", halted=True)] == [["A"], ["A.POST"]]
    assert not run.walk.is_drained
    assert run.end("A", halted=True) == []
    assert run.walk.is_drained
    assert run.begin() == ["B", "C"]


@pytest.mark.parametrize(
    ("rule", "code", "verdict"), [("7", 7, 7), ("7 RETURN 0", 7, 0), ("0 RETURN 3", 0, 3), ("-9", -9, 1)]
)
def test_an_abort_stops_everything_and_sets_the_status(read, rule, code, verdict):
    run = Driver(read(f"{DIAMOND}RETRY B 9\nABORT-DAG-ON B {rule}"))
    assert [run.begin(), run.end("A"), run.end("B", code)] == [["A"], ["B", "C"], []]
    assert (run.walk.is_stuck, run.walk.status, run.walk.verdict) == (True, Status.ABORT, verdict)


@pytest.mark.parametrize("code", [0, 1])
def test_the_final_node_runs_past_every_throttle_and_has_the_last_word(read, code):
    run = Driver(read(DIAMOND + "FINAL F x"), Throttles(jobs=1, idle=1))
    assert run.begin() == ["A"]
    run.tell(events.Stopped(Status.RM))
    run.tell(events.Closing())
    assert (run.walk.is_stuck, run.begin(halted=True, idle=1), run.end("F", code)) == (False, ["F"], [])
    assert (run.walk.is_stuck, run.walk.verdict) == (True, code)
    assert "DONE F" not in rescue_text(run.walk, "main.dag", 0)


def test_a_node_that_is_done_shields_its_children_from_a_failure_above(read):
    run = Driver(read("JOB A x\nJOB B x DONE\nJOB C x\nPARENT A CHILD B\nPARENT B CHILD C"))
    assert [run.begin(), run.end("A", 1), run.phases()] == [["A", "C"], [], "failed done JOB"]


@settings(max_examples=60, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(random=st.randoms(use_true_random=True))
def test_whenever_it_crashes_no_job_begins_twice_or_early_or_past_a_limit(read, random):
    lines = [f"JOB n{i} x" for i in range(12)] + ["MAXJOBS k 1", "RETRY ALL_NODES 1"]
    for i in range(12):
        lines += random.sample([f"SCRIPT PRE n{i} s", f"SCRIPT POST n{i} s", f"CATEGORY n{i} k", "", ""], 2)
        lines += [f"PARENT n{random.randrange(i)} n{random.randrange(i)} CHILD n{i}"] if i > 4 else []
    run, jobs = Driver(dag := read("\n".join(lines)), Throttles(jobs=3, pre=2, post=1)), Counter()
    while not run.walk.is_stuck:
        for name in (name for name in run.begin() if "." not in name):
            jobs[name, run.walk.nodes[run.places[name]].retry] += 1
            assert all(run.walk.nodes[up].phase is Phase.DONE for up in run.walk.edges.parents(run.places[name]))
        queued = list(run.walk.having(Phase.JOB))
        assert len(queued) <= 3 and sum(dag.nodes[node].category == "k" for node in queued) <= 1
        run.tell(
            Ended(random.choice(list(run.walk.having(Phase.PRE, Phase.JOB, Phase.POST))), random.random() < 0.2, 0)
        )
        if random.random() < 0.3:
            before, run.walk = run.walk.nodes, Walk(dag)
            for event in run.story:
                run.walk.hear(event)
            assert run.walk.nodes == before
            run.tell(events.Restarted())
    assert set(jobs.values()) <= {1}
    assert set(run.phases().split()) <= {"done", "failed", "futile"}


def test_the_tree_shows_each_node_once_and_keeps_a_chain_in_one_column(read):
    walk = Walk(read(DIAMOND + "JOB E x\nJOB F x\nPARENT D CHILD E"))
    assert [f"{lead}{walk.dag.nodes[node].name} {others}".rstrip() for node, lead, others in drawing.tree(walk)] == [
        "A",
        "├─ B",
        "└─ C",
        "   ↳ D B",
        "   ↳ E",
        "F",
    ]


@needs("dot")
def test_graphviz_reads_the_dot_file_and_many_arrows_become_a_junction(read):
    names = ['q"uote', "back\\slash", *(f"n{i}" for i in range(8))]
    dag = read(
        "".join(f"JOB {name} x\n" for name in names) + f"PARENT {' '.join(names[:5])} CHILD {' '.join(names[5:])}"
    )
    text = "\n".join(drawing.dot(Walk(dag), {}))
    drawn = subprocess.run(["dot", "-Tplain"], input=text, text=True, capture_output=True, check=True).stdout
    assert Counter(line.split()[0] for line in drawn.splitlines()) == {"graph": 1, "node": 11, "edge": 10, "stop": 1}
