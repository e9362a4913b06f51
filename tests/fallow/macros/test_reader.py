"""Statements: assignments, conditionals, includes and templates, and the limits on them."""

import sys
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fallow.macros import Expander, FileError, MacroTable, Reader, Use
from tests.conformance import write_files

PYTHON = f'"{sys.executable}"'


@pytest.fixture
def value_of_a(tmp_path):
    def read(text, files=()):
        write_files({"files": {"main": text, **dict(files)}}, tmp_path)
        table = MacroTable()
        assert not list(Reader(table, tmp_path, {}).read_file(Path("main")))
        return Expander(table.lookup).value("A")

    return read


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("  a\t=  x = y  # z ", "x = y  # z"),
        ("A = $(B)\nB = 1\nB = 2", "2"),
        ("A = 1\nA = $(a) 2\nA = 0 $(A)", "0 1 2"),
        ("A = $(A) 1", " 1"),
        ("A = $(A:0) 1", "0 1"),
        ("A = one \\\n# why\n   two\\\n three", "one twothree"),
        ("A = one \\\n\nB = 2", "one "),
        ("A = old\n# note \\\nA = new", "new"),
        ("A @=end\n  one\n\n  # why\n  endif\n@end", "one\nendif"),
        ("if = 1\ninclude = 2\nA = $(if)$(include)", "12"),
        ("+B = 1\nA = $(MY.B)", "1"),
        ("if false\nA = 1\nelif true\nA = 2\nelif true\nA = 3\nelse\nA = 4\nendif", "2"),
        ("if false\n if nonsense\n else\n  A = 1\n endif\n error : no\nelse # why\n A = 2\nendif", "2"),
    ],
)
def test_statements_define_macros(value_of_a, text, value):
    assert value_of_a(text) == value


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        *[(condition, True) for condition in ("YES", "t", "2", "! $(Nowhere)", "defined Size", "defined $(Size)")],
        *[(condition, False) for condition in ("no", "0", "$(Empty)", "defined Empty", "defined $(Nowhere)")],
        ("version >= 8.1.6", True),
        ("version < 8.1", False),
        ("defined Size && ! defined Nowhere", True),
        ("$(Size) > 10", False),
        ('"$(Size) yes" == "8 yes"', True),
    ],
)
def test_conditions(value_of_a, condition, holds):
    assert value_of_a(f"Size = 8\nEmpty =\nif {condition}\nA = True\nelse\nA = False\nendif") == str(holds)


def test_an_include_is_read_in_place(value_of_a):
    text = "A = 1\nName = more\ninclude : $(Name).conf\ninclude ifexist : absent\nA = $(A) 3"
    assert value_of_a(text, {"more.conf": "A = $(A) 2"}) == "1 2 3"


@pytest.mark.parametrize("form", ["include : {} |", "include command : {}"])
def test_a_commands_output_can_be_included(value_of_a, form):
    assert value_of_a(form.format(f"{PYTHON} -c \"print('A = 1')\"")) == "1"


def test_a_command_with_a_cache_runs_once(value_of_a):
    text = f"include command into cache : {PYTHON} make.py"
    assert value_of_a(text, {"make.py": "print('A = first')"}) == "first"
    assert value_of_a(text, {"make.py": "print('A = second')"}) == "first"


def test_a_command_that_hangs_is_stopped(value_of_a, monkeypatch):
    monkeypatch.setattr("fallow.macros.sources.COMMAND_TIMEOUT", 0.05)
    with pytest.raises(FileError, match=r"line 1: .* did not finish"):
        value_of_a(f'include command : {PYTHON} -c "import time; time.sleep(100)"')


def test_templates_get_their_arguments(tmp_path):
    asked = []
    reader = Reader(MacroTable(), tmp_path, {}, templates=asked.append)
    list(reader.read_text("use POLICY : One, Two(f(1, 2), $(B))", "main"))
    assert asked == [Use("POLICY", "One"), Use("POLICY", "Two", ("f(1, 2)", "$(B)"))]
    assert len(reader.warnings) == 2


def test_other_lines_are_handed_over_with_the_table_as_it_stands(tmp_path):
    table = MacroTable()
    statements = Reader(table, tmp_path, {}).read_text("A = 1\nqueue \\\n $(A)\n  A = raw\nA = 2", "main")
    statement = next(statements)
    assert (statement.text, str(statement.origin), table.lookup("A")) == ("queue $(A)", "main, line 2", "1")
    assert next(statement.following).text == "  A = raw"
    assert (list(statements), table.lookup("A")) == ([], "2")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\nif true\nA = 1", "line 2: .*Add `endif`"),
        ("\nelse", "line 2: `else` has no `if`"),
        ("if true\nelse\nelif true\nendif", "line 3: .*`if` on line 1"),
        ("B = true\nif B\nendif", "line 2: .*neither true nor false"),
        ("\nA @=end\n1", "line 2: .*`@end`"),
        ("\ninclude : absent", "line 2: .*absent does not exist.*ifexist"),
        ("\ninclude maybe : absent", "line 2: write `include"),
        (f"\ninclude command : {PYTHON} -c exit(3)", "line 2: .*failed with status 3"),
        ("\nuse POLICY : One(", "line 2: write `use CATEGORY"),
        ("B = 7\nerror : $(B) is too many", "line 2: 7 is too many"),
        ("\ninclude : main", "line 2: .*in a circle"),
        pytest.param("if true\n" * 100, "line 65: .*more than 64 deep", id="deep-ifs"),
        pytest.param("A = " + "x" * (2**20 + 1), "line 1: .*limit of 1,048,576", id="long-value"),
        pytest.param("A = x\n" + "A = $(A)$(A)\n" * 60, "line 22: .*limit of 1,048,576", id="doubling"),
    ],
)
def test_a_mistake_names_its_line_and_the_fix(value_of_a, text, message):
    with pytest.raises(FileError, match=f"^main, {message}"):
        value_of_a(text)


def test_deep_includes_are_refused(value_of_a):
    with pytest.raises(FileError, match="nested more than 20 deep"):
        value_of_a("include : 0", {str(n): f"include : {n + 1}" for n in range(30)})


def test_includes_that_multiply_are_refused(value_of_a):
    with pytest.raises(FileError, match="limit of 10,000 files"):
        value_of_a("include : 0", {str(n): f"include : {n + 1}\n" * 10 for n in range(9)} | {"9": ""})


def test_a_huge_file_is_refused(value_of_a, tmp_path):
    with open(tmp_path / "huge", "wb") as file:
        file.truncate(2**26 + 1)
    with pytest.raises(FileError, match="huge: this is longer than the limit"):
        value_of_a("include : huge")


WORDS = ["if ", "elif ", "else", "endif", "defined ", "version ", "use ", "warning", "A", "$(A)", "@=", "true"]


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from([*WORDS, *'\n\n\n\n\\ =:@#!()>"1+'])).map("".join))
def test_any_text_is_read_or_refused_at_a_line(text):
    with suppress(FileError):
        list(Reader(MacroTable(), Path(), {}).read_text(text, "main"))
