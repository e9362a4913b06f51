"""Every command has `--help`, and a man page made from it."""

import subprocess

import pytest

from installers import manual
from tests.lab import needs


def test_there_is_a_page_for_each_command_and_for_nothing_else():
    assert sorted(path.name for path in manual.FOLDER.iterdir()) == sorted(f"{name}.1" for name in manual.scripts())


@pytest.mark.parametrize("name", manual.scripts())
def test_the_page_says_what_the_help_says(name):
    assert (manual.FOLDER / f"{name}.1").read_text() == manual.page(name), "run `python -m installers.manual`"


def test_the_index_names_every_command():
    index = (manual.FOLDER.parents[1] / "docs/commands.md").read_text()
    assert [name for name in manual.scripts() if f"`{name}`" not in index] == []


@needs("man")
@pytest.mark.parametrize("command", [["condor_q"], ["condor_qedit"], ["fallow", "pool", "run"], ["shim_dmtcp"]])
def test_man_shows_every_word_of_the_help(command):
    page = manual.FOLDER / f"{command[0]}.1"
    environ = {"PATH": "/usr/bin:/bin", "MANWIDTH": "2000", "LC_ALL": "C.UTF-8"}
    shown = subprocess.run(["man", "--warnings", "-l", page], env=environ, capture_output=True, text=True, check=True)
    assert shown.stderr == ""
    words = {word for word in manual.help_of(command).split() if not word.endswith(":")}
    assert words - set(shown.stdout.split()) == set()
