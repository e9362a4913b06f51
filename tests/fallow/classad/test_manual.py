"""The manual keeps up with the language."""

import doctest
import re
from pathlib import Path

from fallow.classad.functions import TABLE

MANUAL = Path(__file__).parents[3] / "docs" / "classads.md"


def test_names_every_function():
    assert TABLE.keys() - set(re.findall(r"`(\w+)[`(]", MANUAL.read_text(encoding="utf-8"))) == set()


def test_its_python_example_runs():
    outcome = doctest.testfile(str(MANUAL), module_relative=False, encoding="utf-8")
    assert outcome.attempted
    assert not outcome.failed
