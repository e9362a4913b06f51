"""Operators and functions. HTCondor 25.14 gives the same answers, except in `DIFFERENT`."""

import math
import time

import pytest

from fallow.classad import ERROR, UNDEFINED, ClassAd, parse

OPERATORS = {
    "7 / 2": 3,
    "-7 / 2": -3,
    "-7 % 3": -1,
    "7 / 2.0": 3.5,
    "1 / 0": ERROR,
    "1.0 / 0": ERROR,
    "7.5 % 2": ERROR,
    "true + true": 2,
    "9223372036854775807 + 1": -(2**63),
    '"1" + 1': ERROR,
    "undefined + 1": UNDEFINED,
    "undefined + error": ERROR,
    "-8 >> 1": -4,
    "-8 >>> 60": 15,
    "~5": -6,
    "true & true": ERROR,
    '"abc" == "ABC"': True,
    '"abc" =?= "ABC"': False,
    '"a" < "B"': True,
    '"é" == "É"': False,
    '"1" == 1': ERROR,
    "1 == 1.0": True,
    "1 =?= 1.0": False,
    "1 =?= true": False,
    "undefined == undefined": UNDEFINED,
    "undefined =?= undefined": True,
    "{1} == {1}": ERROR,
    "undefined && false": False,
    "undefined || true": True,
    "undefined || false": UNDEFINED,
    "false && error": False,
    "error && false": ERROR,
    "2 && 0.5": True,
    'true && "yes"': ERROR,
    "!undefined": UNDEFINED,
    "undefined ? 1 : 2": UNDEFINED,
    "error ?: 2": ERROR,
    "{1, 2}[2]": ERROR,
    "{1, 2}[-1]": ERROR,
    '[a = 1]["A"]': 1,
    "{[a = 1], [b = 2]}.a": [1, UNDEFINED],
}
TYPES_AND_NUMBERS = {
    "noSuchFunction(1)": ERROR,
    "size(1, 2)": ERROR,
    'SIZE("ab")': 2,
    "ifThenElse(0.0, 1 / 0, 2)": 2,
    'ifThenElse("true", 1, 2)': ERROR,
    "debug(1 + 1)": 2,
    "{isUndefined(x), isError(1 / 0), isList({}), isClassAd([]), isString(1)}": [True, True, True, True, False],
    "{isInteger(true), isBoolean(1), isReal(1.0)}": [False, False, True],
    "int(-2.9)": -2,
    'int("12 cores")': 12,
    'int("many")': ERROR,
    "int(undefined)": UNDEFINED,
    'real("1e3")': 1000.0,
    'real("-INF")': -math.inf,
    "string(1.5)": "1.500000000000000E+00",
    'string({1 + 1, "a"})': '{ 1 + 1,"a" }',
    '{bool("TRUE"), bool(0), bool("yes")}': [True, False, UNDEFINED],
    "{floor(-1.5), ceiling(-1.5), ceil(1.1), round(2.5), round(3.5)}": [-2, -1, 2, 2, 4],
    "floor(undefined)": ERROR,
    "{pow(2, 10), pow(2, -1), pow(0, 0)}": [1024, 0.5, 1],
    "{quantize(3, 8), quantize(1.5, 6.5), quantize(0, 4)}": [8, 6.5, 0],
    '{quantize(2, {1, 2, "A"}), quantize(2.7, {1, 2, 0.5}), quantize(3, {1, 2, "A"})}': [2, 3.0, ERROR],
    "{random(1), isReal(random())}": [0, True],
    "random(0)": ERROR,
}
LISTS = {
    "{size({1, 2}), size([a = 1]), size(5)}": [2, 1, ERROR],
    "{sum({1, undefined, 2}), sum({}), avg({1, 2})}": [3, 0, 1.5],
    '{min({2, 3.5}), max({2, 3}), max({}), max({"a"})}': [2.0, 3, UNDEFINED, ERROR],
    '{member("A", {"a"}), identicalMember("A", {"a"}), member(undefined, {1})}': [True, False, UNDEFINED],
    '{anyCompare("<", {5, 1}, 2), allCompare("<", {5, 1}, 2), allCompare("is", {}, 2)}': [True, False, True],
    'anyCompare("~", {1}, 1)': ERROR,
    "evalInEachContext(Prio > 2, {[Prio = 3], [Prio = 1]})": [True, False],
    "{countMatches(Prio > 2, {[Prio = 3], undefined}), countMatches(true, undefined)}": [1, 0],
}
STRINGS = {
    'strcat("slot", 1, true)': "slot1true",
    'strcat("a", undefined)': UNDEFINED,
    '{join(", ", "a", undefined, 2), join("-", {1, 2}), join({1, 2})}': ["a, 2", "1-2", "12"],
    '{substr("abcde", 1, 2), substr("abcde", -2), substr("abcde", 1, -1), substr("a", 9)}': ["bc", "de", "bcd", ""],
    'size("é")': 2,
    '{toUpper("aé"), toLower("AÉ")}': ["Aé", "aÉ"],
    '{strcmp("a", "B") > 0, stricmp("a", "B") < 0}': [True, True],
    'split("a  b,c")': ["a", "b", "c"],
    'split("a::b", ":")': ["a", "", "b"],
    '{splitUserName("ann"), splitSlotName("pc"), splitSlotName("s@pc")}': [["ann", ""], ["", "pc"], ["s", "pc"]],
    '{versioncmp("7.9", "7.10") < 0, versionLT("09", "0"), versionEQ("1.0", "1")}': [True, True, False],
    '{versionLE("1", "1"), versionGE("1", "2"), versionGT("10", "9")}': [True, False, True],
    'version_in_range("3.11", "3.9", "3.12")': True,
    '{stringListSize("a, b,,c"), stringListSize("a b;c", ";"), stringListSize(undefined)}': [3, 2, ERROR],
    '{stringListSum("1,2"), stringListSum("1,2.5"), stringListSum("1,x")}': [3, 3.5, ERROR],
    '{stringListMin("3,2"), stringListMax("3,2"), stringListMax(""), stringListAvg("")}': [2, 3, UNDEFINED, 0.0],
    '{stringListMember("A", "a,b"), stringListIMember("A", "a,b"), stringListMember("a", x)}': [False, True, False],
    '{stringListSubsetMatch("b,A", "a,b"), stringListISubsetMatch("b,A", "a,b")}': [False, True],
    'stringListsIntersect("a,b", "c, b")': True,
    "argsToList(\"a 'b c' ''\")": ["a", "b c", ""],
    'argsToList("\'a")': ERROR,
    'listToArgs({"a", "b c"})': "a b' 'c",
    'envV1ToV2("A=1;B=x y")': "A=1 B=x' 'y",
    'mergeEnvironment("A=1 B=2", undefined, "A=3")': "A=3 B=2",
    'userMap("groups", "ann", "physics", "none")': "none",
}
TIMES = {
    'string(absTime("2024-03-05T10:20:30+01:00") + relTime(3600))': "2024-03-05T11:20:30+01:00",
    'int(absTime("1970-01-02T00:00:00Z"))': 86400,
    "string(absTime(90061, 0) - absTime(0, 0))": "1+01:01:01",
    'real(relTime("1d 2h 3m 4s"))': 93784.0,
    "{isAbsTime(currentTime()), isRelTime(dayTime()), isRelTime(timeZoneOffset())}": [True, True, True],
    "{getYear(absTime(1720000000)), getMonth(absTime(1720000000))}": [2024, 7],
    "{getDays(relTime(93784)), getHours(relTime(93784)), getMinutes(relTime(93784))}": [1, 2, 3],
    "{splitTime(absTime(0, -3600)).Hours, splitTime(relTime(-90)).Minutes}": [23, -1],
    'formatTime(absTime(1720000000, 0), "%F %T %a %j%%")': "2024-07-03 09:46:40 Wed 185%",
    'formatTime(absTime(1720000000, 0), "%e|%-d|%_d|%0e|%^a|%P|%Ey")': " 3|3| 3|03|WED|am|24",
    "formatTime(absTime(1720000000, 0))": "Wed Jul  3 09:46:40 2024",
    "{interval(0), interval(67), interval(1472523)}": ["0", "1:07", "17+01:02:03"],
}
DIFFERENT = {
    "pow(-3, 3)": -27,
    "quantize(-5, 4)": -4,
    "int(1e30)": ERROR,
    'stringListAvg("1,2")': 1.5,
    'stringListMax("-4,-2")': -2,
    'stringListSubsetMatch(" ", "a")': True,
    'join(",", "", "a")': ",a",
    'replaceAll("x*", "ab", "-")': "-a-b-",
    'listToArgs({"", "a"}, 1)': ERROR,
    'isRelTime(relTime("90"))': True,
    'absTime("2024-02-30")': ERROR,
    'formatTime(absTime(0, 3600), "%z")': "+0100",
    "splitTime(relTime(-86400) * 9223372036854775808.0)": ERROR,
}
CASES = OPERATORS | TYPES_AND_NUMBERS | LISTS | STRINGS | TIMES | DIFFERENT


@pytest.mark.parametrize("text", CASES)
def test_has_the_value_and_the_type(text):
    assert repr(parse(text).evaluate()) == repr(CASES[text])


def test_an_ad_comes_back_with_its_attributes_evaluated():
    assert repr(parse("[a = 1; B = {a + 1}]").evaluate()) == repr(ClassAd({"a": 1, "B": [2]}))


def test_times_come_back_as_seconds():
    assert repr(parse("{absTime(5, 3600), relTime(5)}").evaluate()) == "[5, 5.0]"


def test_changing_a_result_does_not_change_the_next():
    expression = parse("{1, 2}")
    expression.evaluate().clear()
    assert expression.evaluate() == [1, 2]


def test_the_caller_can_supply_the_clock():
    assert parse("{time(), CurrentTime, int(absTime())}").evaluate(now=1234.9) == [1234] * 3


def test_the_clock_is_the_real_one_otherwise():
    before = int(time.time())
    assert before <= parse("time()").evaluate() <= time.time()


def test_home_folders_are_not_revealed():
    assert parse('{userHome("root"), userHome("root", "/none")}').evaluate() == [UNDEFINED, "/none"]
