"""What parses, what it means, and what a mistake is told."""

import re

import pytest

from fallow.classad import UNDEFINED, ClassAd, ClassAdSyntaxError, is_name, parse


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 + 2 * 3", 7),
        ("10 - 3 - 2", 5),
        ("1 << 2 + 1", 8),
        ("1 | 6 ^ 3 & 2", 5),
        ("1 < 2 == true", True),
        ("true || false && false", True),
        ("false ? 1 : true ? 2 : 3", 2),
        ("true ? false ? 1 : 2 : 3", 2),
        ("7 ?: 1 + 100", 107),
        ("7 ? : 1 + 100", 7),
        ("Missing ?: Absent ?: 3", 3),
        ("-Missing ?: 3", -3),
        ("1 IS 1 && 1 Isnt 2 && tRuE", True),
        ("1 /* one */ + 1 // two", 2),
        (".5 + 1E+1", 10.5),
        ("-9223372036854775808", -(2**63)),
        (r'"a\nb"', r"a\nb"),
        (r'"say \"hi\""', 'say "hi"'),
        (r'"C:\lab\"', "C:\\lab\\"),
        ("['odd name' = 4].'odd name'", 4),
        ("[a = 1; A = 2;].a", 2),
        ("{10, {20, 30}}[1][0]", 20),
    ],
)
def test_is_read_as_in_a_submit_file(text, expected):
    assert repr(parse(text).evaluate()) == repr(expected)


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        (" ", "empty"),
        ('OpSys = "LINUX"', "Write == to compare"),
        ("Memory => 5", "Write >="),
        ("Memory > 2GB", "has no unit"),
        ("KeyboardIdle > 10m", "10 minutes"),
        ("KeyboardIdle > 2 hours", "Times count seconds"),
        ("a and b", "Write &&"),
        ("(a && (b || c)", "'(' is never closed at column 1"),
        ("a)", "closes nothing"),
        ('"abc', "string is never closed"),
        ("1 /* two", "comment is never closed"),
        ("Arch == \u201cARM\u201d", "curly quotes"),
        ("010", "octal"),
        ("0x10", "decimal"),
        ("9223372036854775808", "64 bits"),
        ("$(Memory)", "not expanded"),
        ("{1,}", "expected a value"),
        ("1 2", "expected an operator"),
        ("true ? 1", "expected ':'"),
    ],
)
def test_a_mistake_is_named(text, advice):
    with pytest.raises(ClassAdSyntaxError, match=re.escape(advice)):
        parse(text)


def test_a_mistake_in_a_long_expression_is_quoted_briefly():
    with pytest.raises(ClassAdSyntaxError, match="column 5001") as raised:
        parse("a || " * 1000 + "@" + " || b" * 1000)
    assert len(str(raised.value)) < 250


@pytest.mark.parametrize(
    ("text", "expected"), [("-1", -1), ("(2.5)", 2.5), ('"x"', "x"), ("undefined", UNDEFINED), ("1 + 1", None)]
)
def test_a_plain_value_is_known_without_evaluating(text, expected):
    assert parse(text).literal == expected


def test_the_source_is_kept_as_written():
    assert parse("  a  is\tB ").source == "a  is\tB"


def test_a_string_in_an_ad_is_not_parsed():
    assert ClassAd({"Text": "1 + 1"}).evaluate("Text") == "1 + 1"


def test_only_identifiers_that_are_not_keywords_are_names():
    assert list(filter(is_name, ["_a1", "Memory", "1a", "a.b", "é", "", "TRUE", "isnt"])) == ["_a1", "Memory"]
