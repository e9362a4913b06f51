"""What holds for every expression."""

from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from fallow.classad import ERROR, UNDEFINED, ClassAd, ClassAdSyntaxError, Value, parse, unparse
from fallow.classad.functions import TABLE
from fallow.classad.operators import BINARY
from fallow.classad.words import join_words, split_words

seeded = settings(max_examples=150, derandomize=True, database=None, deadline=None)

AWKWARD = [
    *("undefined", "error", "true", "0", "-1", "2.5", "1e308", "9223372036854775807", "-9223372036854775808"),
    *('real("NaN")', 'real("-INF")', '""', '"é\ud800\0"', '"(%c,1e999"', '"=="', "{}", '{1, "a", {}}', "{[a = 1]}"),
    *("MY", "absTime(9e18, 1e18)", "relTime(-9e18)", "Loop"),
]
AD = ClassAd({"a": 1, "Loop": parse("Loop")})


def compounds(part):
    return st.one_of(
        st.builds("{} {} {}".format, part, st.sampled_from([*BINARY, "&&", "||", "?:", "? :"]), part),
        st.builds("{}{}".format, st.sampled_from("-+!~"), part),
        st.builds(str.format, st.sampled_from(["({})", "{{{}, {}}}", "({})[{}]", "[a = {}; b = {}].b"]), part, part),
        st.builds("{} ? {} : {}".format, part, part, part),
        st.builds(
            "{}({})".format,
            st.sampled_from([name for name in TABLE if name != "random"]),
            st.lists(part, max_size=4).map(", ".join),
        ),
    )


expressions = st.recursive(st.sampled_from([*AWKWARD, "a", "TARGET.a"]), compounds, max_leaves=8)
scalars = (
    st.sampled_from([UNDEFINED, ERROR, 0.25]) | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.text('a\\" ')
)


def test_no_function_raises_on_awkward_arguments():
    pairs = [(first, second) for first in AWKWARD for second in AWKWARD if "Loop" not in (first, second)]
    for name, function in TABLE.items():
        for count in function.counts[:3]:
            for arguments in {(first, second, second, first)[:count] for first, second in pairs}:
                assert isinstance(parse(f"{name}({','.join(arguments)})").evaluate(AD), Value)


@seeded
@given(expressions)
def test_an_expression_prints_as_one_with_the_same_value(text):
    original = parse(text)
    printed = parse(unparse(original))
    assert repr(printed.evaluate(AD, AD, now=0)) == repr(original.evaluate(AD, AD, now=0))
    assert printed.references == original.references


@seeded
@given(st.text("a1e. \"'\\()[]{},;?:=!<-/*é", max_size=12))
def test_any_text_is_an_expression_or_a_syntax_error(text):
    with suppress(ClassAdSyntaxError):
        assert isinstance(parse(text).evaluate(AD), Value)


@seeded
@given(st.text("aQEgkx1,-^?*+|#'\\()[]{}<>:=é", max_size=10))
def test_any_pattern_gives_an_answer(pattern):
    assert parse('regexp(Pattern, "a1")').evaluate(ClassAd({"Pattern": pattern})) in (True, False, ERROR)


@seeded
@given(st.recursive(scalars, st.lists, max_leaves=5))
def test_a_printed_value_reads_back(value):
    assert repr(parse(unparse(value)).evaluate()) == repr(value)


@seeded
@given(st.lists(st.text("a' \t\n\"\\")))
def test_joined_words_split_again(words):
    assert split_words(join_words(words)) == words
