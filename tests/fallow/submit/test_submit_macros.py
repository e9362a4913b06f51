"""Macros as a submit file sees them, and what the command line adds."""

import pytest


@pytest.mark.parametrize(
    ("text", "jobs"),
    [
        ("arguments = $(Cluster) $(ProcId) $(JobId)\nqueue 2", ["7|0|7.0", "7|1|7.1"]),
        ("arguments = $(Row) $(Step)\nqueue 2 in [1:] (a b)", ["1|0", "1|1"]),
        ("arguments = $(later)\nlater = 1\nqueue\nlater = 2\nqueue", ["1", "2"]),
        ("arguments = a\narguments = $(arguments) b\nqueue", ["a|b"]),
        ("arguments = $(x:none) {$(Process)}\nqueue 2", ["none|{0}", "none|{1}"]),
        ("n = $(Process) + 1\narguments = $INT(n,%03d)\nqueue 2", ["001", "002"]),
        ("a0 = x\na1 = y\narguments = $(a$(Process))\nqueue 2", ["x", "y"]),
        ("arguments = $Fn(Item) $Fx(Item)\nqueue in (d/a.tar.gz b.c)", ["a.tar|.gz", "b|.c"]),
        ("cluster = hpc\nprocess = zz\narguments = $(cluster) $(process) $(JobId)\nqueue", ["hpc|zz|7.0"]),
        ("RequestMemory = 900\nRequestCpus = 3\narguments = $(request_memory) $(request_cpus)\nqueue", ["900|3"]),
        ("arguments = $(SUBMIT_FILE) $(DOLLAR)(x)\nqueue", ["job.sub|$(x)"]),
        ("if $(IsLinux) || !$(IsLinux)\narguments = a\nelse\narguments = b\nendif\nqueue", ["a"]),
        ("x = 5\narguments = $(x)\nqueue x in (1)\nqueue", ["1", "5"]),
    ],
)
def test_macros_are_expanded_for_each_job(desk, text, jobs):
    assert desk.arguments(text) == jobs


def test_the_platform_is_known(desk):
    assert desk.read("arguments = $(OPSYSANDVER) $(OPSYSVER) $(OPSYSMAJORVER) $(ARCH)\nqueue").advice == []


def test_defines_go_before_the_file_and_appends_after_it(desk):
    text = "a = file\nb = file\narguments = $(a) $(b) $(c)\nqueue"
    assert desk.arguments(text, defines=["a=define", "c=define"], appends=["b=append"]) == ["file|append|define"]


@pytest.mark.parametrize("options", [{"queue": "in (a b)"}, {"appends": ["queue in (a b)"]}])
def test_the_command_line_can_give_the_queue_statement(desk, options):
    assert desk.arguments("arguments = $(Item)", **options) == ["a", "b"]
    assert "Remove one" in desk.refusal("queue", **options)


def test_the_command_lines_batch_name_wins(desk):
    assert desk.ad("batch_name = file", batch_name="option")["JobBatchName"] == "option"


@pytest.mark.parametrize(
    ("text", "jobs", "stored"),
    [
        ("arguments = $ENV(A) $(Process)\nqueue 2", ["1|0", "1|1"], "A"),
        ("arguments = $ENV($(Item))\nqueue in (A B)", ["1", "2"], "AB"),
        ("arguments = $CHOICE(Process,x,$ENV(B))\nqueue 2", ["x", "2"], "B"),
        ("arguments = $(b:$ENV(B))\nqueue a,b from (\n1,x\n2\n)", ["x", "2"], "B"),
        ("arguments = $(Item)\nqueue from (\nx\n$ENV(B)\n)", ["x", "2"], "B"),
        ("getenv = A\nqueue", [""], "A"),
        ("unused = $ENV(SECRET)\nqueue", [""], ""),
    ],
)
def test_only_the_variables_that_jobs_need_leave_the_machine(desk, text, jobs, stored):
    environ = {"A": "1", "B": "2", "SECRET": "3"}
    assert desk.arguments(text, environ=environ) == jobs
    assert set(desk.read(text, environ).template.environ) == set(stored)
