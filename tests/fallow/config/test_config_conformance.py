"""Configuration files expand as HTCondor expanded them, except where it misread them."""

import pytest

from fallow.config import load
from fallow.macros import FileError
from tests.conformance import cases, write_files

MEANT = {
    "continuation-over-plain-comment": {"A": "one three"},
    "if-and-of-defined": {"R": "yes"},
    "if-comparison": {"R": "yes"},
    "int-inline": {"A": "13"},
}


@pytest.mark.parametrize("case", cases("config"))
def test_gives_the_recorded_values(case, tmp_path):
    write_files(case, tmp_path)

    def expand(knobs):
        config = load("", {**case.get("environ", {}), "CONDOR_CONFIG": str(tmp_path / "condor_config")})
        return {knob: config.expand(knob) for knob in knobs}

    if expected := MEANT[case["name"]] if case.get("quirk") else case.get("expect"):
        assert expand(expected) == expected
    else:
        with pytest.raises(FileError, match=r"line \d"):
            expand(case["knobs"])
