"""Hostile expressions are refused or cut short. Without the limits, these would run out of time or memory."""

import subprocess
import sys

import pytest

from fallow.classad import ERROR, ClassAd, ClassAdSyntaxError, parse

LARGE = "x" * 90_000


def ladder(bottom, rung, height):
    """An ad whose attribute Top is `rung` applied `height` times."""
    rungs = {f"A{n + 1}": parse(rung.replace("@", f"A{n}")) for n in range(height)}
    return ClassAd({"A0": bottom, **rungs, "Top": parse(f"A{height}")})


def many(text, count):
    return "{" + ",".join([text] * count) + "}"


def test_an_overlong_expression_is_refused():
    with pytest.raises(ClassAdSyntaxError, match="limit is 100,000"):
        parse("1+" * 50_000 + "1")


@pytest.mark.parametrize(
    ("before", "after"),
    [("(", ")"), ("{", "}"), ("[a=", "]"), ("f(", ")"), ("!", ""), ("", ".a"), ("", "[0]"), ("a?", ":1"), ("a? :", "")],
)
def test_deep_nesting_is_refused(before, after):
    parse(before * 100 + "a" + after * 100)
    with pytest.raises(ClassAdSyntaxError, match="nested more than 120 deep"):
        parse(before * 5000 + "a" + after * 5000)


def test_long_runs_of_operators_are_not_nesting():
    machine = ClassAd({"Machine": "pc2999"})
    assert parse(" || ".join(f'Machine == "pc{n}"' for n in range(3000))).evaluate(machine) is True
    assert parse("".join(f'Machine == "pc{n}" ? {n} : ' for n in range(3000)) + "0").evaluate(machine) == 2999


@pytest.mark.parametrize(
    ("bottom", "rung", "height"),
    [
        (1, "@ + 1", 1000),
        (1, "@ + @", 60),
        (1, "{@, @}", 60),
        (1, "[a = @; b = @]", 60),
        (1, 'eval("@") + eval("@")', 40),
        ("ab", "strcat(@, @)", 40),
        ("ab", r'replaceAll(".", @, "\0\0\0\0\0\0\0\0")', 20),
        ("212", 'join("0123456789", split(@, "13579"))', 30),
    ],
)
def test_growth_through_attributes_is_cut_short(bottom, rung, height):
    assert ladder(bottom, rung, 1).evaluate("Top") is not ERROR
    assert ladder(bottom, rung, height).evaluate("Top") is ERROR


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(many("Text", 10_000), id="result"),
        pytest.param(f"size(string({many('MY', 5000)}.Inner))", id="string of ads"),
        pytest.param(f"eval({many('MY', 5000)}.Inner)", id="eval of ads"),
        pytest.param(f"size(join(Text, {many('1', 20_000)}))", id="separator"),
        pytest.param(f"size({many('stringListSum(Ones)', 5)})", id="words"),
        pytest.param("size(evalInEachContext(evalInEachContext(1, Ads), Ads))", id="loops"),
        pytest.param("isError(Again)", id="eval of itself"),
    ],
)
def test_reusing_a_large_value_is_paid_for(text):
    ad = ClassAd({"Text": LARGE, "Ones": "1," * 40_000, "Inner": parse(f'[a = "{LARGE}"]'), "Ads": [{}] * 2000})
    ad["Again"] = parse('eval("Again")')
    assert parse(text).evaluate(ad) is ERROR


def test_a_list_that_holds_itself_is_an_error():
    loop = []
    loop.append(loop)
    assert ClassAd({"Loop": loop}).evaluate("Loop") is ERROR


@pytest.mark.parametrize(
    "pattern",
    [
        pytest.param("(a|aa)+$", id="backtracking"),
        pytest.param("((a{999}){999}){999}", id="counted repeats"),
        pytest.param("(" * 40 + "a" + ")+" * 40, id="nested repeats"),
        pytest.param("(?x)((a{999}) #)\n {999}[)])(?#(){999}", id="disguised repeats"),
        pytest.param("(?R)", id="recursion"),
        pytest.param("a" * 8001, id="length"),
    ],
)
def test_a_costly_pattern_ends_the_whole_evaluation(pattern):
    ad = ClassAd({"Pattern": pattern, "Text": "a" * 80 + "!"})
    assert parse("isError(regexp(Pattern, Text))").evaluate(ad) is ERROR


@pytest.mark.parametrize("pattern", ["a" * 7900, "[a]" * 2600, r"\Q" + "a" * 7900], ids=["plain", "classes", "quoted"])
def test_a_long_literal_pattern_is_searched_for(pattern):
    assert parse("regexp(Pattern, Text)").evaluate(ClassAd({"Pattern": pattern, "Text": LARGE})) is False


def test_a_pattern_can_list_every_machine_of_a_campus():
    ad = ClassAd({"Pattern": "^(" + "|".join(f"pc{n:03}" for n in range(1000)) + ")$"})
    assert parse('regexp(Pattern, "pc999")').evaluate(ad) is True


def test_each_evaluation_has_a_budget_of_its_own():
    ad = ladder(1, "@ + @", 14)
    assert [ad.evaluate("Top") for _ in range(5)] == [2**14] * 5


def test_importing_loads_neither_the_evaluator_nor_regex():
    script = "import sys, fallow.classad; print(*{'regex', 'fallow.classad.compiler'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""
