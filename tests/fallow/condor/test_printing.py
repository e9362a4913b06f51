"""-af, -format and whole ads. The expected text is what HTCondor 23.9 printed for the same ad."""

import json
import shlex
from xml.etree import ElementTree

import pytest

from fallow.classad import ClassAd, parse
from fallow.condor import printing
from fallow.condor.flags import Command
from fallow.errors import FallowError

AD = ClassAd(
    {"ClusterId": 1, "ProcId": 0, "Note": 'a "b"', "Real": 2.5, "Flag": True}
    | {"Sum": parse("1 + 2"), "L": parse('{1, "a", x}'), "Ad": parse('[a = 1; b = "x"]'), "U": parse("undefined")}
)


@pytest.fixture
def printed(capsys):
    def printed(flags, ads=(AD,)):
        printing.print_ads(Command("condor_q", "", "", printing.FLAGS).parse(shlex.split(flags)), ads)
        return capsys.readouterr().out

    return printed


@pytest.mark.parametrize(
    ("modifiers", "expected"),
    [
        ("", 'a "b" 3 undefined\n'),
        (":j", '1.0 a "b" 3 undefined\n'),
        (":jl", 'ID = 1.0 Note = a "b" Sum = 3 Nope = undefined\n'),
        (":jh", ' ID      Note  Sum Nope     \n   1.0   a "b" 3   undefined\n'),
        (":h,", 'Note , Sum, Nope     \na "b", 3  , undefined\n'),
        (":V", '"a \\"b\\"" 3 undefined\n'),
        (":r", '"a \\"b\\"" 1 + 2 undefined\n'),
        (":,t", 'a "b",\t3,\tundefined\n'),
        (":n", 'a "b"\n 3\n undefined\n'),
        (":n,", 'a "b", 3, undefined\n'),
        (":tg", '\na "b"3undefined\n'),
        (":lng", '\nNote = a "b"\nSum = 3\nNope = undefined\n'),
    ],
)
def test_autoformat(printed, modifiers, expected):
    assert printed(f"-af{modifiers} Note Sum Nope") == expected


@pytest.mark.parametrize(
    ("conversion", "expected"),
    [
        ("%d", "<3><2><1><90>"),
        ("%-3ld", "   <3  ><2  ><1  >      <90 >"),
        ("%x", "<3><2><1><5a>"),
        ("%.1f", "<3.0><2.5><1.0><90.0>"),
        ("%s", '<a "b"><1 + 2><2.5><true><undefined>'),
        ("%v", '<a "b"><3><2.5><true><undefined><undefined><90>'),
        ("%V", '<"a \\"b\\""><3><2.5><true><undefined><undefined><90>'),
        ("%r", '<"a \\"b\\""><1 + 2><2.5><true><undefined><undefined><Sum * 30>'),
        ("-", "<->" * 7),
    ],
)
def test_format_prints_nothing_for_a_value_that_does_not_suit(printed, conversion, expected):
    names = ("Note", "Sum", "Real", "Flag", "U", "Nope", "Sum*30")
    assert printed(" ".join(f"-format '<{conversion}>' {name}" for name in names)) == expected


def test_format_and_autoformat_mix(printed):
    assert printed(r"-format '%d%%\t\n' Sum") == "3%\t\n"
    assert printed("-format '<%s>' Real -af Sum -af:l Real -af:j Flag") == "<2.5> 3 Real = 2.5 1.0 true\n"


def test_json(printed):
    one = '{\n  "L": [\n    1,\n    "a",\n    "\\/Expr(x)\\/"\n  ],\n  "Sum": "\\/Expr(1 + 2)\\/",\n  "U": null\n}\n'
    assert printed("-json -attributes sum,L,U,Nope", [AD, AD]) == f"[\n{one},\n{one}]\n"
    assert printed("-jsonl -attributes ProcId") == '{"ProcId": 0}\n'
    assert printed("-long:json", []) == ""


def test_whole_ads_stay_well_formed_whatever_they_hold(printed):
    text = '</s>&"\\\n\x1b é'
    ad = ClassAd({"S": text, "Huge": float("inf"), "E": parse('S < "<"'), "Ad": parse("[a = {}]")})
    assert json.loads(printed("-json", [ad])) == [
        {"Ad": {"a": []}, "E": '/Expr(S < "<")/', "Huge": '/Expr(real("INF"))/', "S": text}
    ]
    assert [each[0].tag for each in ElementTree.fromstring(printed("-xml", [ad]))[0]] == ["c", "e", "r", "s"]
    assert printed("-long:new -attributes Ad,Sum") == '{\n[ Ad = [ a = 1; b = "x" ]; Sum = 1 + 2 ]\n}\n'


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-af", "must be followed by"),
        ("-af:x A", "no modifier x"),
        ("-af 'A +'", "Parse error"),
        ("-format '%d %d' A", "needs one conversion"),
        ("-format 100% A", "needs one conversion"),
        ("-format %99999999999d A", "at most 1024"),
        ("-long:yaml", "no form 'yaml'"),
        ("-json -xml", "cannot be used together"),
    ],
)
def test_a_mistake_is_named(printed, flags, message):
    with pytest.raises(FallowError, match=message):
        printed(flags)
