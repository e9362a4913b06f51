"""Files as editors and spreadsheets save them give the same jobs, or a message that names the cause."""

import pytest

from fallow.errors import FallowError
from fallow.submit import Cluster, read_submit

SUBMIT = "executable = run.sh\narguments = café \\\n  $(x)\nrequest_memory = 2GB\nqueue x in (\n1\n2\n)\n"
USE = """arguments = "'$(name)' '$(rate)'"\n"""

SAVINGS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "byte order mark": lambda text: "\ufeff" + text,
    "no final newline": str.rstrip,
    "trailing spaces": lambda text: text.replace("\n", " \t\n"),
    "blank lines at the ends": lambda text: f"\n \n{text}\n\n",
}


def jobs_of(desk, content):
    desk.write("mes tâches.sub", content)
    cluster = Cluster(read_submit("mes tâches.sub", folder=desk.folder, environ={}).template, 1)
    return [cluster.spec(proc) for proc in range(cluster.size)]


@pytest.mark.parametrize("saving", SAVINGS)
def test_submit_files(desk, saving):
    assert jobs_of(desk, SAVINGS[saving](SUBMIT)) == jobs_of(desk, SUBMIT)


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("statement", ["name, rate from [1:]", "from table"])
def test_item_files(desk, saving, statement):
    desk.write("list.csv", SAVINGS[saving]("name,rate\né,1\n,\nb,2\n"))
    assert desk.arguments(f"{USE}queue {statement} list.csv") == ["é|1", "b|2"]


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_other_encodings_are_refused_by_name(desk, encoding):
    with pytest.raises(FallowError, match=r"tâches.sub.*UTF-8"):
        jobs_of(desk, SUBMIT.encode(encoding))
    desk.write("list.csv", "é\n".encode(encoding))
    assert "UTF-8" in desk.refusal("queue from list.csv")


@pytest.mark.parametrize(
    ("statement", "content"),
    [
        ("from table", 'name,rate\na b,"0,5"\n'),
        ("from table", '"Rate","Name","Note",,\n,,,,\n"0,5", "a b",x,,\n'),
        ("from table", "name;rate\na b;0,5\n"),
        ("from table", "name\trate\na b\t0,5\n"),
        ("from table(header=1)", "Results, week 3\n\nname;rate\na b;0,5\n"),
        ("name, rate from table", "Sample name;rate\na b;0,5\n"),
        ("name, rate from table(csv, sep=;)", "a b;0,5\n"),
        ("name, rate from TABLE(sep=\\t,header=none)", "a b\t0,5\n"),
        ("from table [1:]", "name;rate\nx;1\na b;0,5\n"),
    ],
)
def test_tables_are_read_as_spreadsheets_write_them(desk, statement, content):
    desk.write("list.csv", content)
    text = f"{USE}queue {statement} list.csv"
    assert desk.arguments(text) == ["a b|0,5"]
    assert desk.read(text).advice == []


def test_a_short_row_of_a_table_is_not_divided_at_its_spaces(desk):
    desk.write("list.csv", "name,rate\na b,\n")
    assert desk.arguments(f"{USE}queue from table list.csv") == ["a b|"]


@pytest.mark.parametrize(
    ("statement", "content", "cause"),
    [
        ("from table", "", "has no heading"),
        ("from table", "Sample name,rate\n", "`Sample name`, the heading of column 1"),
        ("from table", "rate,Rate\n", "column 2"),
        ("from table", "name,rate\n\na,0,5\n", "line 3 of list.csv has 3 values"),
        ("from table", 'name,rate\n"a,1\nb,2\n', "line 2 of list.csv has a quote"),
        ("from table", 'name,rate\na,"1\n', "line 2 of list.csv has a quote"),
        ("name, rate from table", "rate,size\n1,2\n", "no column called `name`"),
        ("from table(colour=red)", "name\n", "`colour=red` is not an option"),
    ],
)
def test_a_table_that_cannot_be_read_is_refused(desk, statement, content, cause):
    desk.write("list.csv", content)
    assert cause in desk.refusal(f"{USE}queue {statement} list.csv")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("name,rate\na,b\n", "looks like a heading"),
        ("Sample,Speed\na,1\nb,2\n", "looks like a heading"),
        ("a;1\nb;2\n", "semicolons"),
        ("a;0,5\nb;1,5\n", "semicolons"),
        ("0,5;a\n1,5;b\n", "semicolons"),
        ('"a","1"\n', "quotes"),
        ('a,"1,200"\n', "quotes"),
        ("a,1,,\n", "commas at the end"),
        ("a,1\nb c,2\n", "spaces divide `b c,2`"),
        ("# exported\na,1\n", "no comments"),
        ("a\nb\n", "no value for $(rate)"),
    ],
)
def test_a_plain_list_that_is_probably_misread_gets_advice(desk, content, cause):
    desk.write("list.csv", content)
    [advice] = desk.read(f"{USE}queue name, rate from list.csv").advice
    assert (advice.rule.name, advice.origin) == ("misread-items", ("job.sub", 3))
    assert cause in advice.problem


@pytest.mark.parametrize("content", ["a, 1\nb, 2\nc, 3\n", "a -n 1,2\nb -n 3\n", "a, x; y\nb, z; w\n"])
def test_an_ordinary_list_gets_none(desk, content):
    desk.write("list.csv", content)
    assert desk.read(f"{USE}queue name, rate from list.csv").advice == []
