import pytest

from fallow.dag.graph import Edges, Script
from fallow.dag.reading import read_dag
from fallow.dag.rescue import apply_rescue
from fallow.dag.walk import Walk
from fallow.macros import FileError
from tests.effort import Effort

EVERYTHING = r"""
# Any order, any letter case.
Parent A Child B sub
job A a.sub dir "my folder"
JOB B b.sub NOOP DONE
Subdag External sub inner.dag DIR é
FINAL last last.sub
VARS A name="two words" +Site = "\"here\"" \
    path="c:\\dir\x"
vars A name="$(JOB)"
VARS A APPEND late="1"
Retry ALL_NODES 3
RETRY B 1 unless-exit -9
SCRIPT DEFER 4 60 DEBUG pre.txt ALL PRE A pre.sh $JOB .gz
script post A post.sh $RETURN
PRE_SKIP A 7
PRIORITY A -5
CATEGORY A big
MAXJOBS big 2
ABORT-DAG-ON B 10 RETURN 1
"""


def edges_of(dag):
    edges = Edges(dag)
    return {f"{dag.nodes[up].name}>{node.name}" for at, node in enumerate(dag.nodes) for up in edges.parents(at)}


def test_every_command_is_read(read):
    dag = read(EVERYTHING)
    a, b, sub, last = dag.nodes
    assert edges_of(dag) == {"A>B", "A>sub"}
    assert (a.file, a.folder, a.priority, a.category, a.pre_skip, a.retries) == ("a.sub", "my folder", -5, "big", 7, 3)
    assert dict(a.prepended) == {"name": "$(JOB)", "+Site": '"here"', "path": r"c:\dir\x"}
    assert a.appended == (("late", "1"),)
    assert a.pre == Script("pre.sh", ("$JOB", ".gz"), (4, 60), ("pre.txt", "ALL"))
    assert a.post == Script("post.sh", ("$RETURN",))
    assert (b.noop, b.done, b.retries, b.unless_exit, b.abort_on) == (True, True, 1, -9, (10, 1))
    assert (sub.subdag, sub.file, sub.folder) == (True, "inner.dag", "é")
    assert (dag.nodes[dag.final], last.retries, dag.limits) == (last, 0, {"big": 2})


@pytest.mark.parametrize(
    "saved",
    [
        EVERYTHING.replace("\n", "\r\n").encode("utf-8-sig"),
        EVERYTHING.replace("\n", " \t\n").replace("JOB B", "\tJOB\t\u00a0B").encode(),
        EVERYTHING.rstrip().encode(),
    ],
)
def test_a_file_means_the_same_however_it_was_saved(read, saved):
    assert read(saved) == read(EVERYTHING)


def test_a_splice_is_joined_by_its_first_and_last_nodes_and_has_its_own_names(read):
    inner = "JOB a x.sub\nJOB b x.sub DIR deep\nINCLUDE more.dag\nCATEGORY a own\nCATEGORY b +all\nMAXJOBS own 9\n"
    dag = read(
        "JOB a x.sub\nSPLICE L in.dag DIR d\nSPLICE R in.dag DIR d\nPARENT a CHILD L\nPARENT L CHILD R\n"
        "MAXJOBS L+own 1",
        **{"d/in_dag": inner, "d/more_dag": "JOB c x.sub\nPARENT a CHILD b c\n"},
    )
    assert edges_of(dag) == {"a>L+a", "L+a>L+b", "L+a>L+c", "L+b>R+a", "L+c>R+a", "R+a>R+b", "R+a>R+c"}
    assert [(node.folder, node.category) for node in dag.nodes[1:3]] == [("d", "L+own"), ("d/deep", "+all")]
    assert dag.limits == {"L+own": 1, "R+own": 9}


def test_several_files_make_one_dag(read, tmp_path):
    read("JOB a x.sub", **{"d/other_dag": "JOB a x.sub"})
    dag, _ = read_dag(["main.dag", "d/other.dag"], tmp_path, use_dag_dir=True)
    assert [(node.name, node.folder) for node in dag.nodes] == [("0.a", ""), ("1.a", "d")]


def test_submit_descriptions_may_be_written_inline(read):
    dag = read("JOB a {\n  x = 1\n} NOOP\nJOB b shared\nSUBMIT-DESCRIPTION shared @=end\n}\n@end\n")
    assert [dag.descriptions[node.description].text for node in dag.nodes] == ["  x = 1", "}"]
    assert dag.nodes[0].noop


@pytest.mark.parametrize(
    ("text", "line", "said"),
    [
        ("PARENT A CHILD B\nJOB C x\nPARENT B CHILD C\nPARENT C CHILD A", 6, "cycle: A -> B -> C -> A."),
        ("PARENT A CHILD A", 3, "cycle: A -> A."),
        ("JOB Z x\nPARENT A B CHILD B Z", 4, "cycle: B -> B."),
        ("PARENT A CHILD b", 3, "no node `b`. Did you mean `B`?"),
        ("\nRETRY nowhere 2", 4, "no node `nowhere`"),
        ("PARENT A CHILD B # then", 3, "A comment needs a line of its own"),
        ("PARENT A B", 3, "needs a parent and a child"),
        ("JOB A y", 3, "declared already, at main.dag, line 1"),
        ("JOB a+b y", 3, "cannot be a name"),
        ("JOB C", 3, "the file is missing"),
        ("JOB C my file.sub", 3, "`file.sub` is not expected"),
        ("PARNET A CHILD B", 3, "Did you mean `PARENT node... CHILD node...`"),
        ("SERVICE S x", 3, "Fallow does not have SERVICE"),
        ("VARS A x=1", 3, "straight double quotes"),
        ("VARS A x=\u201c1\u201d", 3, "straight double quotes"),
        ("RETRY A many", 3, "whole number from 0 up"),
        ("RETRY A " + "9" * 5000, 3, "at most nine digits"),
        ("MAXJOBS big 0", 3, "from 1 up"),
        ("SCRIPT A x.sh", 3, "PRE, POST or HOLD is missing"),
        ("FINAL F x\nPARENT A CHILD F", 4, "is the FINAL node"),
        ("FINAL F x\nFINAL G x", 4, "only one FINAL"),
        ("INCLUDE main.dag", 3, "in a circle: main.dag -> main.dag"),
        ("SPLICE S gone.dag", 3, "gone.dag: cannot be read"),
        ("JOB C {\nx = 1", 3, "never closed"),
        ("ENV SET x", 3, "is not NAME=value"),
        ("REJECT", 3, "not to be run"),
    ],
)
def test_a_mistake_is_refused_with_its_line(read, text, line, said):
    with pytest.raises(FileError) as raised:
        read(f"JOB A x\nJOB B x\n{text}\n")
    assert raised.value.origin == ("main.dag", line)
    assert said in raised.value.message


def test_what_has_no_effect_is_said(read):
    warnings = []
    read("SPLICE S in.dag\nJOBSTATE_LOG states\nDOT x.dot DONT-OVERWRITE", warnings, in_dag="JOB a x\nCONFIG c")
    assert [warning.partition(":")[0] for warning in warnings] == [
        "in.dag, line 2",
        "main.dag, line 2",
        "main.dag, line 3",
    ]


def test_a_rescue_file_from_htcondor_is_read_and_may_name_a_node_that_has_gone(read):
    dag = read("JOB A x\nJOB B x")
    warnings = apply_rescue(dag, "# Rescue DAG file\n\nDONE A\nDONE Z\nRETRY B 2\n", "r")
    assert [(node.done, node.retries) for node in dag.nodes] == [(True, 0), (False, 2)]
    assert warnings == ["r, line 4: the DAG no longer has a node `Z`, so this is ignored."]


def test_100000_nodes_load_with_little_work_each_whether_deep_or_wide(read):
    half = range(50_000)
    chain = "".join(f'JOB c{i} x\nVARS c{i} n="{i}"\nPARENT c{i} CHILD c{i + 1}\n' for i in half) + "JOB c50000 x\n"
    wide = "".join(f"JOB w{i} x\n" for i in half)
    wide += f"PARENT {' '.join(f'w{i}' for i in half[::2])} CHILD {' '.join(f'w{i}' for i in half[1::2])}\n"
    with Effort() as effort:
        assert len(Walk(read(chain + wide)).nodes) == 100_001
    assert effort.calls < 200 * 100_000


def test_a_long_cycle_is_shortened(read):
    with pytest.raises(FileError, match=r"line 4000: .* n0 -> n1 .* \(1,990 more\) -> n1998 -> n1999 -> n0\."):
        read("".join(f"JOB n{i} x\nPARENT n{i} CHILD n{(i + 1) % 2000}\n" for i in range(2000)))


@pytest.mark.parametrize(("length", "limit"), [(0, "50,000 includes"), (10**6, "10,000,000 lines")])
def test_files_that_double_at_each_level_are_refused(read, length, limit):
    levels = {f"l{i}_dag": f"INCLUDE l{i + 1}.dag\n" * 2 for i in range(40)}
    with pytest.raises(FileError, match=f"beyond the limit of .*{limit}"):
        read("INCLUDE l0.dag", l40_dag=f'VARS A x="{"x" * length}"', **levels)
