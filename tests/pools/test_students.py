"""A student's day: `fallow run`, sweeps, reruns, watching the queue, and the Python API's page."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from fallow.wire import api
from tests.lab import ALWAYS, EXAMPLES, needs, until


@pytest.fixture(scope="module")
def pool(shared_lab):
    shared_lab.start_manager()
    shared_lab.agent("lab01", ALWAYS + "JOB_RENICE_INCREMENT = 0\n")
    shared_lab.ada = shared_lab.student("ada")
    return shared_lab


@pytest.fixture
def ada(pool):
    pool.ada.work = Path(tempfile.mkdtemp(prefix="my work ", dir=pool.ada.folder))
    yield pool.ada
    pool.ada.ask(api.ACT, api.Action(api.Verb.REMOVE, api.Selection(), "the test is over"))


def start(student, *command, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    return subprocess.Popen(command, env=student.environ, cwd=student.work, **options)


def latest(student):
    return student.ask(api.JOBS, api.Query(api.Selection(), newest_first=True, limit=1)).jobs[0]


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


FIT = """
import os, sys, time, helper
sys.stdout.buffer.write(b"\\xff\\x00" + open(sys.argv[1], "rb").read() + b"\\n")
while not os.path.exists(os.environ["GATE"]):
    time.sleep(0.02)
print(ascii(sys.argv[3:]), file=sys.stderr)
open(sys.argv[2], "w").write(helper.ANSWER)
sys.exit(3)
"""


def test_a_command_runs_as_if_here_with_live_output_its_files_and_its_status(pool, ada):
    for name, text in {"code/fit.py": FIT, "code/helper.py": "ANSWER = '42'", "shared.csv": "data"}.items():
        ada.write(name, text)
    ada.work /= "code"
    (ada.work / "results").mkdir()
    words = ["two words", 'it\'s "so"', "$(x) $$(Name) $ENV(HOME)", "a\nb\\", "café", "", "{}", "--help"]
    command = "python3", "fit.py", "../shared.csv", "results/answer", *words
    with start(ada, "fallow", "run", "--env", f"GATE={pool.board}/fit", "--cpus", "2", "--", *command) as run:
        assert run.stdout.readline() == b"\xff\x00data\n"
        assert "python3 fit.py ../shared.csv" in ada.run("fallow", "queue").stdout
        pool.open("fit")
        out, err = run.communicate()
    assert (run.returncode, out) == (3, b"")
    assert ascii(words) in err.decode().splitlines()
    assert ada.read("results/answer") == "42"
    assert files_in(ada.work.parent) == {"code/fit.py", "code/helper.py", "code/results/answer", "shared.csv"}
    assert not list(ada.folder.glob(".local/**/shown/*"))


def test_a_signal_and_a_hold_end_it_as_a_shell_would_report_them(ada):
    assert "signal 11" in ada.run("fallow", "run", "sh", "-c", "kill -SEGV $$", status=139).stderr
    assert re.search("was held: .*no-such-program", ada.run("fallow", "run", "no-such-program", status=127).stderr)
    assert latest(ada).state.value == "removed"


def test_a_failure_points_out_the_file_that_was_not_sent(ada):
    ada.write("my data.csv", "")
    ada.write("read.sh", "cat 'my data.csv'")
    with open(ada.work / "read.sh") as unread:
        said = ada.run("fallow", "run", "sh", "read.sh", "{}", "--array", "1-2", status=1, stdin=unread).stderr
    assert all(note in said for note in ("--input 'my data.csv'", "--stdin FILE", "put it before the command"))
    assert "only with --into" in ada.run("fallow", "logs", latest(ada).cluster, status=1).stderr


def test_a_long_wait_says_why_and_ctrl_c_removes_the_job(ada):
    hasty = "import sys, fallow.cli.waiting as w, fallow.cli.main as m; w.LONG_WAIT = 0.1; sys.exit(m.main())"
    with start(ada, sys.executable, "-c", hasty, "run", "--requirements", 'Machine == "other"', "true") as run:
        assert any(b"no machine meets its requirements" in line for line in run.stderr)
        run.send_signal(signal.SIGINT)
        assert b"Removed 1 job" in run.stderr.read()
    assert (run.returncode, latest(ada).state.value) == (130, "removed")
    assert not list(ada.work.iterdir())


def test_a_bad_sweep_is_stopped_and_what_is_left_runs_again_with_the_mended_script(ada):
    names = ["a.txt", "b c.txt", "é's.txt", "d.txt", "e.txt"]
    for name in names:
        ada.write(f"in/{name}", f"{name}\n")
    (ada.work / "list").write_bytes("\ufeff".encode() + "".join(f"in/{name} \r\n\r\n" for name in names).encode())
    work = 'cat "$1"; echo "$FALLOW_ITEM" > made; echo done > "$2"'
    ada.write("go.sh", f'#!/bin/sh\ncase $1 in *a.txt) ;; *) echo "cannot do $1" >&2; exit 2;; esac\n{work}')
    options = "--each-line", "list", "--max-fails", "2", "--cpus", "2"
    done = ada.run("fallow", "run", *options, "--", "./go.sh", "{}", "{}.done", status=1)
    first = latest(ada).cluster
    assert done.stdout == "a.txt\n"
    assert "5 jobs: 2 held, 1 succeeded, 2 failed." in done.stderr
    assert f"{first}.1 failed: exited with status 2 on lab01 (item in/b c.txt): cannot do in/b c.txt" in done.stderr

    ada.write("go.sh", f"#!/bin/sh\n{work}")
    (ada.work / "in/a.txt").unlink()
    done = ada.run("fallow", "rerun", "--failed", "--wait")
    assert done.stdout.splitlines() == [
        f"Submitted 4 jobs of cluster {first} again, as cluster {first + 1}.",
        *names[1:],
    ]
    assert [job.proc for job in ada.jobs(first + 1)] == [1, 2, 3, 4]
    assert [job.state.value for job in ada.jobs(first)][3:] == ["removed"] * 2
    assert ada.read("output-1/in_b_c.txt/made") == "in/b c.txt\n"
    assert ada.read("in/é's.txt.done") == "done\n"
    assert "no failed jobs" in ada.run("fallow", "rerun", "--failed").stderr


def test_jobs_that_could_not_start_run_again_with_the_mended_program(ada):
    ada.write("go", "#!/no/such/shell\necho $1")
    options = "--array", "1-3", "--max-fails", "1", "--cpus", "2"
    assert "fallow rerun --failed" in ada.run("fallow", "run", *options, "./go", "{}", status=1).stderr
    first = latest(ada).cluster
    ada.write("go", "#!/bin/sh\necho $1")
    assert ada.run("fallow", "rerun", "--failed", "--wait").stdout.splitlines()[1:] == ["1", "2", "3"]
    assert [job.state.value for job in ada.jobs(first)] == ["removed"] * 3


def test_a_submit_files_jobs_run_again_only_from_the_students_own_record(pool, ada):
    cluster = ada.submit("echo $1; test $1 = 0", "arguments = $(Process)\noutput = out.$(Cluster)", "queue 3")
    ada.run("fallow", "wait", cluster, status=1)
    until(lambda: list(ada.folder.glob(f".local/**/ended/{cluster}")))
    ada.run("fallow", "rerun", "--wait", f"{cluster}.0")
    assert ada.read(f"out.{cluster + 1}") == "0\n"
    elsewhere = pool.student("ada", "library")
    assert "no record" in elsewhere.run("fallow", "rerun", "--failed", cluster, status=1).stderr


def test_long_stretches_of_jobs_run_again_under_their_own_numbers(ada):
    cluster = ada.submit("true", "hold = true\nlog = /dev/null", "queue 3000")
    assert "still in the queue" in ada.run("fallow", "rerun", cluster, status=1).stderr
    ada.ask(api.ACT, api.Action(api.Verb.REMOVE, api.Selection(), "to be run again"))
    ada.run("fallow", "rerun", f"{cluster}.5-1204", f"{cluster}.2000", f"{cluster}.2900-2999")
    [again] = ada.ask(api.SUMMARY, api.Selection((api.JobRange(cluster + 1, 1204),))).clusters
    assert (again.size, sum(again.tally.values()), again.first, again.last) == (1301, 102, 1204, 2999)


def test_the_queue_is_watched_until_the_jobs_end_in_a_pipe_and_on_a_terminal(pool, ada):
    said = ada.run("fallow", "run", "--detach", "--array", "1-2", "--", "sh", "-c", f"{pool.gate('watch')}; echo {{}}")
    assert said.stdout.endswith("The output goes to output-1/.\n")
    ours, terminal = pty.openpty()
    ada.environ["TERM"] = "xterm"
    watch = "fallow", "queue", "--watch"
    with start(ada, *watch, text=True) as piped, start(ada, *watch, stdout=terminal) as drawn:
        assert any("2 jobs: 2 running." in line for line in piped.stdout)
        screen = b""
        while screen.count(b"2 running") < 2:
            screen += os.read(ours, 1 << 16)
        pool.open("watch")
        assert (rest := piped.stdout.read()).endswith("In all, 2 jobs: 2 succeeded.\n") and "\x1b" not in rest
        while b"2 succeeded" not in screen:
            screen += os.read(ours, 1 << 16)
    os.close(ours), os.close(terminal)
    assert (piped.returncode, drawn.returncode) == (0, 0) and b"\x1b[2K" in screen
    assert ada.read("output-1/2/stdout") == "2\n"


def test_the_progress_bar_is_not_drawn_over_a_last_line_that_has_no_end(ada):
    ours, terminal = pty.openpty()
    with start(ada, "fallow", "run", "--array", "1-2", "printf", "is {}", stdout=terminal, stderr=terminal):
        screen = b""
        while b"2 jobs: " not in screen:
            screen += os.read(ours, 1 << 16)
    os.close(ours), os.close(terminal)
    assert b"is 1\r\n" in screen and b"is 2\r\n" in screen


def test_the_examples_on_the_python_apis_page_run(ada):
    page = (EXAMPLES.parent / "docs/python.md").read_text(encoding="utf-8")
    blocks = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert len(blocks) == 3
    assert ada.run(sys.executable, "-c", "\n".join(blocks)).stderr == ""


@needs("make", "cc")
def test_the_examples_get_no_advice_all_succeed_and_spare_a_students_changes(ada):
    folder = ada.work / "my examples"
    ada.run("fallow", "examples", folder)
    fresh = files_in(folder)
    made = ada.run("make", cwd=folder)
    assert "WARNING" not in made.stderr
    for result in ("degree 2: squared error 0.1", "pi.2.out:3.1", "got through", "77031 takes", "9592 primes"):
        assert result in made.stdout
    assert "2^13 - 1 is prime" in made.stdout
    listed = json.loads(ada.run("fallow", "history", "--json").stdout)
    assert {job["node"] for job in listed} == {None, "low", "high", "add"}
    ada.run("make", "clean", cwd=folder)
    assert files_in(folder) == fresh

    (folder / "sweep/fit.py").write_text("mine")
    assert "sweep/fit.py is yours" in ada.run("fallow", "examples", folder).stderr
    assert (folder / "sweep/fit.py").read_text() == "mine"
