"""Regular expressions are PCRE's. HTCondor 25.14 gives the same answers."""

import pytest

from fallow.classad import ERROR, UNDEFINED, ClassAd, parse


def first_match(pattern, text, options=""):
    ad = ClassAd({"Pattern": pattern, "Text": text, "Options": options})
    return parse(r'regexps(Pattern, Text, "\0", Options)').evaluate(ad)


MATCHES = [
    ("^(ash|beech)[0-9]{2}", "beech07.lab", "", "beech07"),
    ("^PC", "pc07", "i", "pc"),
    ("^PC", "pc07", "I", ""),
    ("^b", "a\nb", "m", "b"),
    ("a.b", "a\nb", "s", "a\nb"),
    ("a b # and\n[ #]", "ab#", "x", "ab#"),
    ("((?i)a)b", "AB Ab", "", "Ab"),
    ("a(?-i:b)", "AB Ab", "i", "Ab"),
    ("((?x) a ) b", "ab a b", "", "a b"),
    ("(?U)a+", "aaa", "", "a"),
    ("a++a", "aaa", "", ""),
    ("a(?#note)+", "aa", "", "aa"),
    (r"\Qa.+\E+", "a.++", "", "a.++"),
    (r"\x41\x{42}\103\o{104}\cI\e", "ABCD\t\x1b", "", "ABCD\t\x1b"),
    (r"\h\H\v\V\R\N", " a\nb\r\nc", "", " a\nb\r\nc"),
    (r"[\H]+", " ab ", "", "ab"),
    (r"[]{a-c\d]+", "x]{b1", "", "]{b1"),
    ("[[:upper:]]+", "aBC", "", "BC"),
    (r"a\Z", "a\n", "", "a"),
    (r"a\z", "a\n", "", ""),
    (r"a\Kb", "ab", "", "b"),
    (r"(a)(b)\1\g2\g{-2}", "ababa", "", "ababa"),
    (r"(?'n'a)(?<m>b)\k<n>\k{m}(?P=n)", "ababa", "", "ababa"),
    ("(a)?(?(1)b|c)", "c", "", "c"),
    (r"\((?:[^()]|(?R))*\)", "x(a(b))", "", "(a(b))"),
    ("a{e<=1}", "b a{e<=1}", "", "a{e<=1}"),
    ("^..$", "é", "", "é"),
    ("(?<=" + "ab" * 40 + ")c+", "ab" * 40 + "cc", "", "cc"),
    ("(a){8}-(b){4}-(c){4}-(d){4}-(e){12}|z", "z", "", "z"),
]
MALFORMED = ["(", "a)", "[a", "*a", "a**", "^*", "a{2,1}", "\\", r"\m", r"\1", r"\g{-1}", r"\x{100}", "(?V1)a", "(?r)a"]
FUNCTIONS = {
    'regexp("b", "abc")': True,
    'regexp("b", Missing)': UNDEFINED,
    'regexp("1", 1)': ERROR,
    'regexpMember("^b", {"a", "bc"})': True,
    'regexpMember("^b", {"a", undefined})': UNDEFINED,
    'regexpMember("^b", {1, "b"})': ERROR,
    'stringList_regexpMember("^B", "a;bc", ";", "i")': True,
    r'regexps("(\w+)@(\w+)", "to ann@lab.", "\2/\1")': "lab/ann",
    r'regexps("a", "a", "\1")': ERROR,
    r'regexps("\d", "a1b2", "<\0>", "g")': "<1><2>",
    'replace("a", "banana", "o")': "bonana",
    'replaceAll("A", "banana", "o", "i")': "bonono",
}


@pytest.mark.parametrize(("pattern", "text", "options", "expected"), MATCHES)
def test_matches_what_pcre_does(pattern, text, options, expected):
    assert first_match(pattern, text, options) == expected


@pytest.mark.parametrize("pattern", MALFORMED)
def test_a_malformed_pattern_is_an_ordinary_error(pattern):
    assert parse('isError(regexp(Pattern, "a"))').evaluate(ClassAd({"Pattern": pattern})) is True


@pytest.mark.parametrize("text", FUNCTIONS)
def test_searches_and_substitutes(text):
    assert repr(parse(text).evaluate()) == repr(FUNCTIONS[text])
