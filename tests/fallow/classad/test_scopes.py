"""Which attribute a name means, and what an expression says that it depends on."""

import pytest

from fallow.classad import ERROR, UNDEFINED, ClassAd, parse

JOB = {
    "Name": '"job"',
    "RequestMemory": "2048",
    "Wants": "TARGET.Memory >= RequestMemory && Cpus > 1",
    "RequireGPUs": "Capability >= 8",
    "Inner": "[a = RequestMemory; b = Memory; c = TARGET.Memory]",
    "Ping": "TARGET.Pong",
}
MACHINE = {
    "Name": '"machine"',
    "Memory": "4096",
    "Cpus": "4",
    "Both": 'strcat(MY.Name, "/", TARGET.Name, "/", Name)',
    "GPUs": "{[Capability = 7.5], [Capability = 8.6]}",
    "Pong": "TARGET.Ping",
}
CASES = {
    "name": "job",
    "TARGET.NAME": "machine",
    "Memory": 4096,
    "MY.Memory": UNDEFINED,
    "TARGET.RequestMemory": UNDEFINED,
    "Both": "machine/job/machine",
    "Wants": True,
    'TARGET[strcat("Mem", "ory")]': 4096,
    'eval(strcat("Request", "Memory / 2"))': 1024,
    'eval("1 +")': ERROR,
    "{Inner.a, Inner.b, Inner.c}": [2048, UNDEFINED, 4096],
    "[a = 1; b = [a = 2; c = parent.a]].b.c": 1,
    "countMatches(RequireGPUs, TARGET.GPUs)": 1,
    "unparse(RequireGPUs)": "Capability >= 8",
    "unresolved(Wants)": "Cpus,Memory",
    'unresolved(Wants, "^Mem")': True,
    "Ping": ERROR,
    "isError(Ping)": ERROR,
    "true || Ping": True,
}


@pytest.mark.parametrize("text", CASES)
def test_a_job_is_evaluated_against_a_machine(text):
    job, machine = (ClassAd({name: parse(value) for name, value in ad.items()}) for ad in (JOB, MACHINE))
    assert repr(parse(text).evaluate(job, machine)) == repr(CASES[text])


def test_without_a_target_its_attributes_are_undefined():
    assert parse("TARGET.Memory").evaluate(ClassAd({"Memory": 1})) is UNDEFINED


def test_an_ad_ignores_case_and_keeps_the_last_spelling():
    ad = ClassAd({"memory": 1, "Disk": 2})
    ad["Memory"] = 3
    del ad["DISK"]
    assert (dict(ad), ad["MEMORY"], "disk" in ad, ad.evaluate("Disk")) == ({"Memory": 3}, 3, False, UNDEFINED)


def test_a_copy_is_independent():
    ad = ClassAd({"A": 1})
    ad.copy()["A"] = 2
    assert ad == {"a": 1}


def test_python_containers_are_lists_and_ads():
    ad = ClassAd({"Base": 1, "List": (parse("Base + 1"), None, object()), "Nested": {"Twice": parse("Base * 2")}})
    assert ad.evaluate("List") == [2, UNDEFINED, ERROR]
    assert parse("Nested.Twice").evaluate(ad) == 2


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("MY.A + TARGET.B + size(C)", {("my", "a"), ("target", "b"), ("", "c")}),
        ('TARGET["Memory"]', {("target", "memory")}),
        ('eval("TARGET.A")', {("target", "a")}),
        ("countMatches(A, MY.B)", {("", "a"), ("target", "a"), ("my", "b")}),
    ],
)
def test_references_are_listed(text, expected):
    assert parse(text).references == expected
    assert not parse(text).opaque


@pytest.mark.parametrize("text", ["eval(Rule)", "TARGET[Name]", "size(MY)"])
def test_computed_names_make_an_expression_opaque(text):
    assert parse(text).opaque


@pytest.mark.parametrize("text", ["time()", "MY.CurrentTime", "random(5)", "formatTime()", 'eval("time()")', "eval(A)"])
def test_the_clock_and_chance_make_an_expression_volatile(text):
    assert parse(text).volatile


@pytest.mark.parametrize("text", ["KeyboardIdle > 900", "formatTime(0)", '"time()"'])
def test_other_expressions_are_steady(text):
    assert not parse(text).volatile
