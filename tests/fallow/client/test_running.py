"""What `fallow run` makes of a command line, without a pool."""

import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fallow import jobs as python
from fallow.client import luggage, running, sweeps
from fallow.client.checking import check_jobs
from fallow.client.wrapping import ITEM, as_given
from fallow.errors import FallowError
from fallow.sandbox_names import Destinations, sources
from fallow.submit import Cluster
from fallow.wire.files import FileRef

FILES = {
    "fit.py": "import numpy, helper\nfrom models.linear import fit\nopen('data/a.csv')\nopen('secret.key')\n",
    "helper.py": "def later():\n    import deeper\n",
    "deeper.py": "import helper\nthis is not Python\n",
    "unrelated.py": "",
    "models/__init__.py": "",
    "models/linear.py": "from . import base\nfrom .solvers.qr import *\n",
    "models/base.py": "",
    "models/solvers/qr.py": "from ..extra import x\n",
    "models/extra.py": "",
    "bin/tool": "#!/usr/bin/env python3\nimport beside\n",
    "bin/beside.py": "",
    "go.sh": '#!/bin/sh\n. "$(dirname "$0")/lib.sh"\nRscript plot.R\n',
    "lib.sh": "",
    "plot.R": 'source("data/theme.R")\n',
    "data/theme.R": "",
    "data/a.csv": "",
    "data/b c.csv": "",
    "data/d,e.csv": "",
    "secret.key": "",
    "../shared/big.csv": "",
}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    for name, text in FILES.items():
        (path := tmp_path / "thesis $(x); =" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755 if text.startswith("#!") else 0o644)
    monkeypatch.chdir(tmp_path / "thesis $(x); =")
    monkeypatch.setenv("HOME", str(tmp_path))
    return Path.cwd()


def jobs_of(*command, **options):
    jobs = Cluster(running.read(running.Run(command, "out", **options)).template, 1)
    check_jobs(jobs)
    return jobs


def sent(jobs, proc=0):
    return {os.path.relpath(source.path) for source in sources(jobs.spec(proc))}


def command_of(jobs, proc=0):
    return as_given((jobs.spec(proc).executable, *jobs.spec(proc).arguments))


pieces = ["$", "$$", "(", ")", "x", "$(Item)", "$ENV(HOME)", "'", '"', " ", "\t", "\n", "\r", "\\", "\x1f", "#", ";"]
awkward = st.lists(st.sampled_from([*pieces, ",", "=", "é", "\xa0", "{", "0", "://"]), max_size=6).map("".join)


@settings(max_examples=80, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(st.lists(awkward, max_size=3), st.lists(awkward, min_size=1, max_size=3), awkward)
def test_arguments_items_and_variables_reach_the_program_exactly(words, items, value):
    assert command_of(jobs_of("echo", *words, "{}")) == ("echo", *words, "{}")
    jobs = jobs_of("echo", *words, "{}", f"{value}{{}}$", items=items, environment={"A": value})
    for proc, item in enumerate(items):
        assert command_of(jobs, proc) == ("echo", *words, item, f"{value}{item}$")
        assert jobs.spec(proc).environment == {"A": value, ITEM: item}
    assert len({jobs.spec(proc).stdout for proc in range(len(items))}) == len(items)
    [statement] = jobs.template.queues
    assert b"$$(" not in statement.rows and not any("$$(" in each.value for each in statement.definitions)


MODELS = {f"models/{name}.py" for name in ("__init__", "linear", "base", "solvers/qr", "extra")}


@pytest.mark.parametrize(
    ("command", "files"),
    [
        (["python3", "fit.py", "3"], {"fit.py", "helper.py", "deeper.py", *MODELS}),
        (["python3", "-m", "models.linear"], MODELS),
        (["python3", "-c", "import helper; open('data/b c.csv')"], {"helper.py", "deeper.py", "data/b c.csv"}),
        (["bin/tool", "--in=./data/a.csv", "@lib.sh"], {"bin/tool", "bin/beside.py", "data/a.csv", "lib.sh"}),
        (["go.sh"], {"go.sh", "lib.sh", "plot.R", "data/theme.R"}),
        (["sh", "-c", "wc -l <data/a.csv >new.txt; echo models"], {"data/a.csv"}),
        (["du", "data/", "data/d,e.csv"], {"data"}),
        (["cat", "../shared/big.csv", "lib.sh"], {"../shared/big.csv", "lib.sh"}),
        (["tr", ".", "..", "/", "/etc/passwd", "", "x" * 5000], set()),
    ],
)
def test_files_that_are_named_travel_with_the_code_that_they_load(command, files):
    assert sent(jobs_of(*command)) == files


def test_more_files_can_be_sent_and_named_ones_kept_back():
    jobs = jobs_of("cat", "data", "lib.sh", inputs=["secret.key"], excluded=["./data/"], stdin="plot.R")
    assert sent(jobs) == {"lib.sh", "secret.key", "plot.R"}
    assert sent(jobs_of("cat", "data/d,e.csv", inputs=["."])) == {"."}
    complaint = "fit.py: read data/a.csv, but cannot open secret.key: No such file in models"
    assert list(luggage.left_behind(luggage.Folder("."), {"fit.py", "data"}, complaint)) == ["secret.key"]


def test_an_error_points_to_the_module_or_the_folder_that_stayed_here():
    for complaint, names in {
        "No module named 'unrelated'": ["unrelated.py"],
        "No module named 'models.linear'": ["models"],
        "No module named 'beside'": ["bin/beside.py"],
        "No module named 'numpy'": [],
        "No such file or directory: 'bin/new.csv'": ["bin"],
        "No such file or directory: 'data/new.csv' or '/etc/new'": [],
    }.items():
        assert list(luggage.left_behind(luggage.Folder("."), {"data/a.csv"}, complaint)) == names


@pytest.mark.parametrize(
    ("script", "text"),
    [
        ("add.py", "open('secret.key'); open('data/a.csv', 'a'); open('new.csv', 'a')"),
        ("add.py", 'LOG = "data/a.csv"\r\nwith open(LOG, mode="ab") as file: pass'),
        ("add.py", 'out = Path("data/a.csv")\nout.open("a")'),
        ("add.py", 'table.to_csv("data/a.csv", mode="a")'),
        ("add.sh", "wc secret.key >>data/a.csv"),
        ("add.sh", 'OUT=data/a.csv\ndate >> "$OUT"'),
        ("add.R", 'cat(x, file = "data/a.csv", append = TRUE)'),
    ],
)
def test_a_file_that_a_script_appends_to_travels_so_that_it_is_not_replaced_by_its_end(script, text):
    Path(script).write_text(text)
    assert sent(jobs_of("env", script)) == {script, "data/a.csv"}
    assert sent(jobs_of("env", script, "{}", items=["1"])) == {script}


def test_each_job_of_a_sweep_takes_its_own_file_and_has_its_own_folder(here):
    jobs = jobs_of("wc", "{}", "--out={}.n", "lib.sh", items=["data/a.csv", "data/b c.csv", "../shared/big.csv", "3"])
    assert [sent(jobs, proc) - {"lib.sh"} for proc in range(4)] == [
        {"data/a.csv"},
        {"data/b c.csv"},
        {"../shared/big.csv"},
        set(),
    ]

    def destination(name):
        [path] = Destinations(jobs.spec(1)).of(FileRef(f"{here.name}/{name}"))
        return os.path.relpath(path)

    assert destination("plots/a.png") == "out/data_b_c.csv/plots/a.png"
    assert destination("data/b c.csv.n") == "data/b c.csv.n"


@pytest.mark.parametrize("code", ["{}", "nice {}", 'eval "$FALLOW_ITEM"'])
def test_an_item_that_a_shell_reads_takes_the_files_that_it_names(code):
    jobs = jobs_of("sh", "-c", code, items=["python3 helper.py data/a.csv 0.1", "lib.sh", "echo models"])
    assert [sent(jobs, proc) for proc in range(3)] == [{"helper.py", "deeper.py", "data/a.csv"}, {"lib.sh"}, set()]


def test_a_file_travels_when_its_name_reaches_the_job_in_a_variable():
    Path("each.py").write_text(f"import os; open(os.environ['{ITEM}'])")
    assert sent(jobs_of("python3", "each.py", items=["data/b c.csv"])) == {"each.py", "data/b c.csv"}
    assert sent(jobs_of("true", items=["a"], environment={"IN": "data/{}.csv"})) == {"data/a.csv"}


def test_plain_items_take_one_short_row_each():
    [statement] = running.read(running.Run(["echo", "{}"], "out", sweeps.numbers_of("1-1000"))).template.queues
    assert statement.variables == ("Item",) and statement.rows.endswith(b"\n999\n1000\n")


@pytest.mark.parametrize(
    ("command", "options", "complaint"),
    [
        (["cat", "data/d,e.csv"], {}, "has a comma"),
        (["./missing"], {}, "is not a file here"),
        (["bin/beside.py"], {}, "chmod"),
        (["fit.py", "3"], {}, "Put what runs it first"),
        (["data/a.csv", "--", "python3"], {}, "takes one value"),
        (["python3 data/fit.py | wc"], {}, r"sh -c 'python3 data/fit.py \| wc'"),
        (["SEED=1", "python3"], {}, "Use --env"),
        (["echo", "caf\udce9"], {}, "not UTF-8"),
        (["echo"], {"lines": ["Output = x"]}, "Use --into"),
        (["echo"], {"lines": ["request_memory = lots of"]}, "request_memory"),
        (["echo"], {"lines": ["queue 3"]}, "queue statement"),
        (["echo"], {"items": []}, "at least one item"),
        ([""], {}, "no command"),
    ],
)
def test_a_mistake_is_refused_with_its_cause(command, options, complaint):
    with pytest.raises(FallowError, match=complaint):
        jobs_of(*command, **options)


def test_the_python_api_refuses_what_it_would_misread_and_leaves_no_folder():
    for wrong in (
        lambda: python.submit({"executable": "/bin/true"}),
        lambda: python.submit(b"job.sub"),
        lambda: python.submit(["true"], inputs=Path("data")),
        lambda: python.submit(["true"], commands={"request_memory": None}),
        lambda: python.submit(["true"], env={"FILES": ["a", "b"]}),
        lambda: python.remove([1, 2]),
        lambda: python.query(12.10),
        python.wait,
    ):
        with pytest.raises(TypeError):
            wrong()
    with pytest.raises(FallowError, match="list of words"):
        python.submit("python3 fit.py")
    assert not list(Path().glob("output-*"))


def test_it_warns_of_an_absolute_path_and_of_items_that_nothing_uses(here):
    def advice(*command, **options):
        return [each.fix for each in running.read(running.Run(command, "out", **options)).advice]

    [fix] = advice("cat", str(here.parent / "shared/big.csv"), "/etc/passwd")
    assert "`../shared/big.csv`" in fix
    [fix] = advice("python3", "fit.py", items=["1"])
    assert ITEM in fix
    assert advice("sh", "-c", f"echo ${ITEM}", items=["1"], lines=["getenv = HOME"]) == []


def test_a_list_as_windows_saves_it_gives_the_same_items():
    Path("list").write_bytes("\ufeffcafé 1\r\n\r\n  b \r\n\t\r\nb".encode())
    assert sweeps.lines_of("list") == ["café 1", "b", "b"]
    for content, complaint in (("a\n".encode("utf-16"), "Save the file as UTF-8"), (b" \n", "has no items")):
        Path("list").write_bytes(content)
        with pytest.raises(FallowError, match=complaint):
            sweeps.lines_of("list")


def test_an_array_has_ranges_steps_and_lists():
    assert sweeps.numbers_of("0-10:5, 7,5,008-010") == ["0", "5", "10", "7", "008", "009", "010"]
    for array in ("", "3-1", "1-5:0", "a-b", "1-", "1..5", "1-999999999999"):
        with pytest.raises(FallowError):
            sweeps.numbers_of(array)


def test_folders_are_named_after_items_and_never_collide_or_climb():
    assert sweeps.folder_names(["1", "a b", "../x", "..", "é"]) == ["1", "a_b", "__x", "_", "é"]
    assert sweeps.folder_names(["a", "A"]) == ["0-a", "1-A"]
