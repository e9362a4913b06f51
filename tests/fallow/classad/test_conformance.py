"""The language gives HTCondor's recorded answers, except where HTCondor misreads what was meant."""

import math

import pytest

from fallow.classad import ERROR, UNDEFINED, ClassAd, ClassAdSyntaxError, parse
from tests.conformance import cases

MEANT = {"quantize(-5, 4)": -4, "pow(-2, 3)": -8, 'stringListAvg("1,2")': 1.5, 'stringListMax("-4,-2")': -2}


def load(attributes):
    return ClassAd({name: parse(text) for name, text in attributes.items()})


def recorded(case):
    if case["type"] == "real":
        return float(case["value"])
    return {"$error": True} if case["type"] == "error" else case["value"]


def agrees(value, expected):
    if expected is None or expected == {"$error": True}:
        return value is (UNDEFINED if expected is None else ERROR)
    if isinstance(expected, dict):
        return (
            type(value) is ClassAd
            and len(value) == len(expected)
            and all(agrees(value[name], member) for name, member in expected.items())
        )
    if type(value) is not type(expected):
        return False
    if isinstance(expected, list):
        return len(value) == len(expected) and all(map(agrees, value, expected))
    if isinstance(expected, float):
        return math.isnan(value) if math.isnan(expected) else math.isclose(value, expected, rel_tol=1e-12)
    return value == expected


@pytest.mark.parametrize("case", cases("classad"))
def test_gives_the_recorded_answer(case):
    if case.get("syntax_error") and not case.get("quirk"):
        with pytest.raises(ClassAdSyntaxError):
            parse(case["expr"])
        return
    value = parse(case["expr"]).evaluate(load(case["my"]), load(case["target"]) if case["target"] else None)
    assert agrees(value, MEANT[case["expr"]] if case.get("quirk") else recorded(case)), value
