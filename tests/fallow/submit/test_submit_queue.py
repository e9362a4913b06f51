"""Every form of the queue statement."""

import io
import sys

import pytest

from fallow.submit import Cluster, read_submit


@pytest.mark.parametrize(
    ("statement", "size"),
    [("queue", 1), ("QUEUE 3", 3), ("queue 0", 0), ("queue 010", 10), ("iterate 2", 2), ("queue 2 # two", 2)],
)
def test_counts(desk, statement, size):
    assert desk.cluster(statement).size == size


@pytest.mark.parametrize(
    ("statement", "jobs"),
    [
        ("queue a in (1, 2 3)", ["1", "2", "3"]),
        ("queue a in 1,,2", ["1", "2"]),
        ("n = 1\nqueue $(n) * 2 a in (1 2)", ["1", "1", "2", "2"]),
        ("queue 2, a in (1)", ["1", "1"]),
        ("list = 1 2\nqueue a in $(list)", ["1", "2"]),
        ("queue a in (1\n2, 3\n# not 4\n\n)", ["1", "2", "3"]),
        ("queue a in [1::2] (0 1 2 3)", ["1", "3"]),
        ("queue a in [-2:] (0 1 2 3)", ["2", "3"]),
        ("queue a in ()", []),
        ("queue a from (\none two\n)", ["one|two"]),
        ("queue b, a from (\n1 , 2\n3 4 5\n,6\n7\n)", ["2|1", "4|5|3", "6", "7"]),
        ("queue b a from (\nx y\x1fz\n)", ["z|x|y"]),
        ("queue a from (\n$(Process)\n$(Process)\n)", ["0", "1"]),
        ("queue arguments from (\n-x 1\n-y 2\n)", ["-x|1", "-y|2"]),
        ("queue a, b from table (\nb,a\n1,2\n)", ["2|1"]),
    ],
)
def test_lists_in_the_file(desk, statement, jobs):
    assert desk.arguments(f"arguments = $(a:) $(b:)\n{statement}") == jobs


@pytest.mark.parametrize(
    ("patterns", "names"),
    [
        ("*.dat", ["C.dat", "a b.dat", "a.dat"]),
        ("a.dat *.dat", ["a.dat", "C.dat", "a b.dat"]),
        ("[1:2] *.dat", ["a b.dat"]),
        ("d*", ["d.txt", "d1/"]),
        ("files d*", ["d.txt"]),
        ("dirs *", ["d1/"]),
        ("(\nd1/*\n)", ["d1/$(x)"]),
        ("*.none", []),
    ],
)
def test_matching_file_names(desk, patterns, names):
    for name in ("a.dat", "a b.dat", "C.dat", ".hidden.dat", "d.txt", "d1/$(x)"):
        desk.write(name)
    jobs = desk.arguments(f"""arguments = "'$(Item)'"\nqueue matching {patterns}""")
    assert [name.replace("\\", "/") for name in jobs] == names


def test_a_backslash_continues_an_item_unless_it_ends_a_folder(desk):
    desk.write("my list.txt", "a \\\n  b\nC:\\runs\\\nd\n")
    assert desk.arguments("arguments = $(Item)\nqueue from my list.txt") == ["a|b", "C:\\runs\\", "d"]


def test_items_from_a_command(desk):
    desk.write("items.py", "print(1); print(2)")
    assert desk.arguments(f'arguments = $(Item)\nqueue from "{sys.executable}" items.py |') == ["1", "2"]


def test_items_from_standard_input(desk, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"\xef\xbb\xbf1\r\n2\r\n")))
    assert desk.arguments("arguments = $(Item)\nqueue from -") == ["1", "2"]


def test_a_file_on_standard_input_may_end_with_its_items(desk, monkeypatch):
    text = b"executable = x\narguments = $(Item)\nqueue from -\n1\n2\n"
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text)))
    cluster = Cluster(read_submit("-", folder=desk.folder, environ={}).template, 1)
    assert (cluster.size, cluster.spec(1).arguments) == (2, ("2",))


def test_statements_share_a_cluster_and_number_on(desk):
    text = "arguments = $(Process) $(Step)\nqueue 2\nqueue 0\nqueue"
    assert desk.arguments(text) == ["0|0", "1|1", "2|0"]
    assert desk.cluster(text).spans == (range(2), range(2, 3))
