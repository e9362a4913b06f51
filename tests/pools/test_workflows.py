"""DAGs on a real pool. The rules themselves are tested on the walk, in tests/fallow/dag."""

import json
import re
import sys
from collections import Counter

import psutil
import pytest

from fallow.wire import api
from tests.lab import ALWAYS, kill, parts, until

NODE = 'executable = /bin/sh\ntransfer_executable = false\narguments = "node.sh $(JOB) $(RETRY) $(more:)"\n'
SENT = "should_transfer_files = YES\ntransfer_input_files = node.sh\n"


@pytest.fixture(scope="module")
def pool(shared_lab):
    shared_lab.start_manager()
    shared_lab.agent("ash01", ALWAYS + "JOB_RENICE_INCREMENT = 0\n", cpus=4)
    shared_lab.ada = shared_lab.student("ada")
    return shared_lab


@pytest.fixture
def ada(pool, request):
    pool.ada.work = pool.ada.folder / "work" / f"é {request.node.name[-30:]}"
    pool.ada.work.mkdir()
    for path in pool.board.iterdir():
        path.unlink()
    yield pool.ada
    pool.ada.ask(api.ACT, api.Action(api.Verb.REMOVE, api.Selection(), "The test is over."))
    until(lambda: not parts("condor_dagman"))


def nodes(pool, ada, script="", folder=""):
    """Each run of node.sub posts its node's name to `ran`, and then runs the script."""
    ada.write(f"{folder}node.sh", f"{pool.post('ran', '$1')}\n{script}\n")
    ada.write(f"{folder}node.sub", f"{NODE}{SENT}queue $(count:1)\n")
    ada.write(f"{folder}say.sh", f"#!/bin/sh\nstatus=$1; shift; {pool.post('said', '$*')}; exit $status\n")


def start(ada, *flags):
    return int(re.search(r"cluster (\d+)\.", ada.run("condor_submit_dag", *flags, "main.dag").stdout)[1])


def finish(ada, cluster):
    until(lambda: ada.jobs(cluster)[0].state.value in ("succeeded", "failed", "removed"), 90)
    assert "Traceback" not in ada.read("main.dag.lib.err")
    return ada.jobs(cluster)[0].exit


def diary(ada):
    return ada.read("main.dag.dagman.out") if (ada.work / "main.dag.dagman.out").exists() else ""


def status(ada, name="main.dag"):
    return json.loads(ada.run("fallow", "dag", "status", "--json", name).stdout)


def dagman():
    return until(lambda: parts("condor_dagman"))[0]


def test_a_dag_with_everything_fails_and_goes_on_from_its_rescue_file(pool, ada):
    nodes(pool, ada, f"case $1.$2 in B.0) exit 3;; S+C.*|deep.*) test -e {pool.board}/fixed;; esac")
    nodes(pool, ada, f"test -e {pool.board}/fixed || test $1 = first", "sub dir/")
    ada.write("spliced.dag", "JOB C node.sub\n")
    ada.write("sub dir/inner.dag", "JOB first node.sub\nJOB deep node.sub\nPARENT first CHILD deep\n")
    ada.write("edges.dag", "Parent A Child B S sub\nParent B S sub Child D\n")
    ada.write(
        "main.dag",
        'JOB A node.sub NOOP\nJOB B node.sub\nSPLICE S spliced.dag\nSUBDAG EXTERNAL sub inner.dag DIR "sub dir"\n'
        "JOB D {\n executable = /bin/echo\n universe = local\n"
        " arguments = $(word) $(DAG_PARENT_NAMES)\n output = d\n}\n"
        'VARS D word="try$(RETRY)"\nJOB old node.sub DONE\nINCLUDE edges.dag\nRETRY B 2\nPRIORITY B 7\n'
        "SCRIPT PRE A say.sh 0 $JOB $MAX_RETRIES\nSCRIPT POST B say.sh $RETURN $JOB $RETRY $return\n"
        "NODE_STATUS_FILE states\nDOT main.dot UPDATE\n",
    )
    cluster = start(ada, "-maxjobs", "3")
    assert finish(ada, cluster).number == 1
    assert Counter(pool.posted("ran")) == {"B": 2, "S+C": 1, "first": 1, "deep": 1}
    assert pool.posted("said") == ["A 0", "B 0 3", "B 1 0"]
    assert re.findall("^DONE (.*)", ada.read("main.dag.rescue001"), re.MULTILINE) == ["A", "B", "old"]
    for line in (
        rf"\*\* condor_scheduniv_exec\.{cluster}\.0 \(CONDOR_DAGMAN\) STARTING UP",
        r"Event: ULOG_SUBMIT for HTCondor Node B \(\d+\.0\.0\).*",
        r"Node B job proc \(\d+\.0\.0\) failed with status 3\.",
        r"POST Script of node B failed with status 3",
        r"Retrying node B \(retry #1 of 2\)\.\.\.",
        r"    3       0        0       0       0          0        2        1",
        r"\*{4} \S+ \(condor_DAGMAN\) pid \d+ EXITING WITH STATUS 1",
    ):
        assert re.search(rf"^\d\d/\d\d/\d\d \d\d:\d\d:\d\d {line}$", diary(ada), re.MULTILINE), line
    assert "\n    DAG Node: S+C\n" in ada.read("main.dag.nodes.log")
    assert json.loads(ada.read("main.dag.metrics"))["dag_jobs_failed"] == 1
    assert 'Node = "S+C";\n  NodeStatus = 6;' in ada.read("states")
    assert r"D\nfutile" in ada.read("main.dot")
    assert re.search(
        r"^├─ S\+C +failed +job \d+ exited with status 1$",
        ada.run("fallow", "dag", "status", "main.dag").stdout,
        re.MULTILINE,
    )
    names = ("DAGManJobId", "DAGParentNodeNames", "JobPrio", "JobBatchName")
    found = ada.run("condor_history", "-limit", "1", "-constraint", 'DAGNodeName == "B"', "-af", *names).stdout
    assert found == f"{cluster} A 7 main.dag+{cluster}\n"
    assert ada.run("condor_history", cluster, "-af", "DAG_NodesDone", "DAG_NodesTotal").stdout == "3 6\n"

    pool.open("fixed")
    assert "has succeeded: 6 of 6 nodes done" in ada.run("fallow", "dag", "main.dag", "--wait").stdout
    assert Counter(pool.posted("ran")) == {"B": 2, "S+C": 2, "first": 1, "deep": 2}
    assert ada.read("d") == "try0 B,S+C,sub\n"


def test_no_node_runs_twice_when_the_courier_the_dag_and_the_manager_are_killed(pool, ada):
    nodes(pool, ada, f"{pool.gate('$1')}")
    chain = (
        "".join(f"JOB {name} node.sub\n" for name in "ABCD") + "PARENT A CHILD B\nPARENT B CHILD C\nPARENT C CHILD D\n"
    )
    ada.write("held.sh", f"#!/bin/sh\n{pool.post('said', '$1')}\n{pool.gate('$1')}\n")
    late = "JOB E x NOOP\nPARENT C CHILD E\nSCRIPT PRE E held.sh late\n"
    ada.write("main.dag", f"{chain}SCRIPT PRE A say.sh 0 pre\nSCRIPT PRE D held.sh held\n{late}")
    cluster = start(ada)
    until(lambda: pool.posted("ran") == ["A"])
    assert "running already" in ada.run("condor_submit_dag", "-f", "main.dag", status=1).stderr

    kill(ada.courier)
    pool.open("A")
    until(lambda: "B" in pool.posted("ran"))

    ada.write("main.dag", "not a DAG any more")
    kill(dagman())
    pool.open("B")
    until(lambda: "C" in pool.posted("ran"))

    pool.open("C")
    until(lambda: len(pool.posted("said")) == 3)
    pool.manager.crash()
    pool.open("held")
    until(lambda: "Waiting for the pool" in diary(ada))
    pool.open("late")
    until(lambda: status(ada)["nodes"][4]["state"] == "ready")
    kill(dagman())
    kill(ada.courier)
    pool.manager.start()
    pool.open("D")
    until(lambda: ada.run("fallow", "queue", status=None).returncode == 0)
    assert finish(ada, cluster).succeeded
    assert (pool.posted("ran"), sorted(pool.posted("said"))) == (["A", "B", "C", "D"], ["held", "late", "pre"])


def test_a_submit_that_the_dag_never_heard_back_from_is_not_made_again(pool, ada):
    """The journal is cut back to what a crash between the two would leave, and the submit file and the log go."""
    nodes(pool, ada, pool.gate("go"))
    ada.write("main.dag", 'JOB A node.sub\nVARS A count="2"\nSCRIPT POST A say.sh 0 $JOB_COUNT $EXIT_CODE_LIST\n')
    cluster = start(ada)
    until(lambda: len(pool.posted("ran")) == 2)
    ada.run("condor_hold", cluster)
    until(lambda: not parts("condor_dagman"))
    assert "in the queue already" in ada.run("fallow", "dag", "main.dag", status=1).stderr
    journal = ada.work / "main.dag.journal"
    journal.write_bytes(journal.read_bytes()[:-1])
    (ada.work / "node.sub").unlink()
    assert status(ada)["nodes"][0]["detail"] == "being submitted"
    pool.open("go")
    ada.run("fallow", "wait", cluster + 1)
    (ada.work / "main.dag.nodes.log").unlink()
    ada.run("condor_release", cluster)
    assert finish(ada, cluster).succeeded
    assert (pool.posted("ran"), pool.posted("said")) == (["A", "A"], ["2 0,0"])


def test_a_halted_dag_drains_and_a_removed_one_ends_its_nodes_and_runs_its_final_node(pool, ada):
    nodes(pool, ada, f"case $1 in F) exit $3;; *) {pool.gate('$1')};; esac")
    ada.write(
        "main.dag",
        "JOB A node.sub\nJOB B node.sub\nPARENT A CHILD B\nRETRY B 3\n"
        'FINAL F node.sub\nVARS F more="$(DAG_STATUS)"\nSCRIPT POST F say.sh 1 $RETURN\n',
    )
    cluster = start(ada)
    until(lambda: pool.posted("ran"))
    ada.run("fallow", "dag", "halt", "main.dag")
    pool.open("A")
    assert finish(ada, cluster).number == 1
    assert (pool.posted("ran"), pool.posted("said"), status(ada, cluster)["state"]) == (["A", "F"], ["6"], "halted")

    cluster = start(ada)
    until(lambda: "B" in pool.posted("ran"))
    ada.run("condor_rm", cluster)
    until(lambda: diary(ada).count("EXITING") == 2)
    assert (pool.posted("ran"), pool.posted("said")) == (["A", "F", "B", "F"], ["6", "4"])
    assert ada.jobs(cluster + 1)[0].state.value == "removed"
    assert "DONE A" in ada.read("main.dag.rescue002")


def test_a_removal_reaches_into_sub_dags_and_is_not_taken_for_a_failure_of_their_nodes(pool, ada):
    nodes(pool, ada, f"test $1 = first || {{ {pool.gate('never')}; }}")
    on_failure = "RETRY ALL_NODES 2\nSCRIPT POST ALL_NODES say.sh $RETURN $JOB\n"
    ada.write("inner.dag", f"JOB first node.sub\nJOB deep node.sub\nPARENT first CHILD deep\n{on_failure}")
    ada.write("main.dag", f"SUBDAG EXTERNAL sub inner.dag\n{on_failure}")
    cluster = start(ada)
    until(lambda: "deep" in pool.posted("ran"))
    minders = [psutil.Process(pid).parent() for pid in parts("condor_dagman")]
    try:
        for minder in minders:  # so that each DAG has only the log to go by
            minder.suspend()
        ada.run("condor_rm", cluster)
        until(lambda: "STATUS 2" in diary(ada) and "STATUS 2" in ada.read("inner.dag.dagman.out"))
    finally:
        for minder in minders:
            minder.resume()
    assert (pool.posted("ran"), pool.posted("said")) == (["first", "deep"], ["first"])
    assert re.findall("^DONE (.*)", ada.read("inner.dag.rescue001"), re.MULTILINE) == ["first"]


def test_an_abort_or_a_failed_job_removes_the_others_and_mistakes_are_explained(pool, ada):
    nodes(pool, ada, f"case $1.$3 in many.0) exit 5;; *) {pool.gate('never')};; esac")
    ada.write("typo.sub", "executable = /bin/true\nrequest_memroy = 1\ntransfer_input_files = absent\nqueue\n")
    ada.write("plain.sh", "exit 0\n")
    ada.write(
        "main.dag",
        "JOB typo typo.sub\nJOB pre node.sub\nSCRIPT PRE pre plain.sh\nJOB slow node.sub\nJOB many node.sub\n"
        'VARS many count="2" more="$(Process)"\nABORT-DAG-ON many 5 RETURN 9\n',
    )
    done = ada.run("fallow", "dag", "submit", "--wait", "main.dag", status=1)
    assert "typo.sub, line 2: `request_memroy`" in done.stderr
    assert "advances only while your courier runs" in done.stderr
    assert re.search(r"typo +failed +typo.sub, line 3: the input \S.*absent does not exist", done.stdout)
    assert re.search(r"pre +failed .* chmod \+x", done.stdout)
    sight = status(ada)
    assert (sight["state"], sight["exit"]) == ("aborted", 9)
    assert ada.jobs(sight["nodes"][2]["cluster"])[0].state.value == "removed"
    assert [job.state.value for job in ada.jobs(sight["nodes"][3]["cluster"])] == ["failed", "removed"]


def test_a_held_node_is_shown_and_its_hold_script_runs_in_the_environment_that_the_dag_sets(pool, ada):
    ada.write("never.sub", "executable = /bin/true\nrequirements = false\nhold = $(held:false)\nqueue\n")
    ada.write("tell.sh", f"#!/bin/sh\n{pool.post('said', '$1 $WORD')}\n")
    ada.write("limits", "DAGMAN_MAX_JOBS_IDLE = 2\n")
    jobs = "".join(f"JOB {name} never.sub\n" for name in "ABC")
    ada.write("main.dag", jobs + 'VARS A held="true"\nSCRIPT HOLD B tell.sh $NODE\nENV SET WORD=a b\nCONFIG limits\n')
    cluster = start(ada)
    until(lambda: "SUBMIT for HTCondor Node B" in diary(ada))
    ada.run("condor_hold", cluster + 2)
    assert until(lambda: pool.posted("said")) == ["B a b"]
    assert [node["state"] for node in status(ada)["nodes"]] == ["held", "held", "ready"]


def test_a_dag_is_refused_before_anything_is_written_or_when_it_was_submitted_before(ada):
    ada.write("main.dag", "JOB A x\nJOB B x\nPARENT A CHILD B\nPARENT B CHILD A\n")
    assert "main.dag, line 4: this closes a cycle" in ada.run("condor_submit_dag", "main.dag", status=1).stderr
    assert [path.name for path in ada.work.iterdir()] == ["main.dag"]
    ada.write("main.dag", "JOB A x NOOP\n")
    assert '"condor_submit main.dag.condor.sub"' in ada.run("condor_submit_dag", "-no_submit", "main.dag").stdout
    assert "already exists" in ada.run("condor_submit_dag", "main.dag", status=1).stderr


def test_a_submit_file_that_htcondor_wrote_runs_the_dag(ada):
    ada.write("main.dag", "JOB A x NOOP\n")
    ada.write(
        "main.dag.condor.sub",
        f"universe = scheduler\nexecutable = {sys.prefix}/bin/condor_dagman\nerror = main.dag.lib.err\n"
        'remove_kill_sig = SIGUSR1\nMy.OtherJobRemoveRequirements = "DAGManJobId =?= $(cluster)"\n'
        "on_exit_remove = (ExitSignal =?= 11 || (ExitCode =!= UNDEFINED && ExitCode >=0 && ExitCode <= 2))\n"
        'arguments = "-p 0 -f -l . -Notification never -Debug 3 -Lockfile main.dag.lock -Dag main.dag -MaxIdle 1000 '
        "-MaxPost 20 -CsdVersion $CondorVersion:' '23.9.6' '$ -dagman /usr/bin/condor_dagman -AutoRescue 1 "
        '-DoRescueFrom 0"\nenvironment = "_CONDOR_DAGMAN_LOG=elsewhere.out _CONDOR_MAX_DAGMAN_LOG=0"\nqueue\n',
    )
    assert finish(
        ada, int(ada.run("condor_submit", "-terse", "main.dag.condor.sub").stdout.partition(".")[0])
    ).succeeded
    assert ada.read("elsewhere.out").endswith("EXITING WITH STATUS 0\n")


PYCONDOR = """
from pycondor import Dagman, Job

places = dict(submit="submit", log="log", output="output", error="error")
moved = ["should_transfer_files = YES"]
dag = Dagman("sums", submit="submit")
inner = Dagman("squares", submit="submit", dag=dag)
square = Job("square", "square.sh", dag=inner, extra_lines=moved, **places)
for number in (3, 4):
    square.add_arg(str(number), name=f"of{number}", retry=2)
Job("total", "total.sh", dag=dag, extra_lines=[*moved, "transfer_input_files = s3, s4"], **places).add_parent(inner)
dag.build_submit(fancyname=False)
"""


def test_pycondor_runs_a_dag(ada):
    ada.write("square.sh", "#!/bin/sh\necho $(($1 * $1)) > s$1\n")
    ada.write("total.sh", "#!/bin/sh\necho $(($(cat s3) + $(cat s4)))\n")
    assert "1 job(s) submitted" in ada.run(sys.executable, "-c", PYCONDOR).stdout
    ada.run("condor_wait", "submit/sums.submit.dagman.log")
    assert ada.read("output/total.output") == "25\n"
