"""What the built-in policies decide for a machine in a given situation."""

import time

import pytest

from fallow.classad import ClassAd
from fallow.config import settings
from fallow.macros import FileError

MINUTE = 60
POLICY = settings.SECTIONS["Policy"]


def decide(config, name, *, in_activity=0, running=0, **facts):
    """The value of a policy expression on a machine that is long idle unless `facts` say otherwise."""
    now = int(time.time())
    machine = {
        "KeyboardIdle": 60 * MINUTE,
        "LoadAvg": 0.0,
        "CondorLoadAvg": 0.0,
        "CpuBusyTime": 0,
        "State": "Unclaimed",
        "Activity": "Idle",
        "EnteredCurrentActivity": now - in_activity,
        "JobStart": now - running,
        "TotalJobRunTime": running,
    }
    return ClassAd(machine | facts | {setting.name: config.get(setting) for setting in POLICY}).evaluate(name)


@pytest.mark.parametrize(
    "text", ["", "use POLICY : Always_Run_Jobs\nuse policy:desktop", "use POLICY : Always_Run_Jobs, UWCS_Desktop"]
)
@pytest.mark.parametrize(
    ("name", "facts", "expected"),
    [
        ("START", {}, True),
        ("START", {"KeyboardIdle": 14 * MINUTE}, False),
        ("START", {"LoadAvg": 0.9}, False),
        ("START", {"LoadAvg": 4.1, "CondorLoadAvg": 4.0}, True),
        ("IS_OWNER", {"KeyboardIdle": 0}, True),
        ("SUSPEND", {}, False),
        ("SUSPEND", {"KeyboardIdle": 0}, True),
        ("WANT_SUSPEND", {"KeyboardIdle": 0}, True),
        ("SUSPEND", {"LoadAvg": 1.0, "CpuBusyTime": 10, "running": 10 * MINUTE}, False),
        ("SUSPEND", {"LoadAvg": 1.0, "CpuBusyTime": 3 * MINUTE, "running": 10 * MINUTE}, True),
        ("CONTINUE", {"KeyboardIdle": 4 * MINUTE, "in_activity": 4 * MINUTE}, False),
        ("CONTINUE", {"KeyboardIdle": 6 * MINUTE, "in_activity": 6 * MINUTE}, True),
        ("PREEMPT", {"Activity": "Busy", "in_activity": 60 * MINUTE}, False),
        ("PREEMPT", {"Activity": "Suspended", "KeyboardIdle": 0, "in_activity": 5 * MINUTE}, False),
        ("PREEMPT", {"Activity": "Suspended", "KeyboardIdle": 0, "in_activity": 11 * MINUTE}, True),
    ],
)
def test_the_desktop_policy_yields_to_the_owner(read, text, name, facts, expected):
    assert decide(read(text), name, **facts) is expected


def test_a_desktop_that_does_not_suspend_preempts_instead(read):
    assert decide(read("WANT_SUSPEND = False"), "PREEMPT", KeyboardIdle=0) is True


def test_a_tunable_works_on_either_side_of_the_template(read):
    for text in ("StartIdleTime = 5\nuse POLICY : Desktop", "use POLICY : Desktop\nStartIdleTime = 5"):
        assert decide(read(text), "START", KeyboardIdle=6) is True


@pytest.mark.parametrize("name", ["START", "SUSPEND", "CONTINUE", "PREEMPT"])
def test_a_default_can_be_extended_without_parentheses(read, name):
    config = read(f"{name} = $({name}) && False")
    for idle in (0, 60 * MINUTE):
        assert decide(config, name, KeyboardIdle=idle, Activity="Suspended", in_activity=60 * MINUTE) is False


def test_always_run_jobs_ignores_the_owner(read):
    config = read("use POLICY : Always_Run_Jobs")
    names = ("START", "CONTINUE", "IS_OWNER", "SUSPEND", "PREEMPT", "KILL")
    assert [name for name in names if decide(config, name, KeyboardIdle=0, LoadAvg=9.0)] == ["START", "CONTINUE"]


@pytest.mark.parametrize(
    ("template", "limit"), [("Limit_Job_Runtimes", 24 * 3600), ("Preempt_If_Runtime_Exceeds(2 * $(HOUR))", 7200)]
)
def test_a_runtime_limit_preempts_and_keeps_the_rest_of_the_policy(read, template, limit):
    config = read(f"use POLICY : {template}")
    assert decide(config, "PREEMPT", running=limit) is False
    assert decide(config, "PREEMPT", running=limit + 1) is True
    assert decide(config, "WANT_SUSPEND", KeyboardIdle=0) is True


@pytest.mark.parametrize("argument", ["TooHot", "max({Heat, 0}) > 90"])
def test_preempt_if_overrides_suspension_and_retirement(read, argument):
    config = read(f"MAXJOBRETIREMENTTIME = 500\nuse POLICY : Preempt_If({argument})\nTooHot = Heat > 90")
    names = ("PREEMPT", "WANT_SUSPEND", "MAXJOBRETIREMENTTIME")
    assert [decide(config, name, Heat=99, KeyboardIdle=0) for name in names] == [True, False, 0]
    assert [decide(config, name, KeyboardIdle=0) for name in names] == [False, True, 500]


def test_preempt_if_needs_a_condition(read):
    with pytest.raises(FileError, match=r"line 1.*needs an expression"):
        read("use POLICY : Preempt_If")


@pytest.mark.parametrize(
    ("template", "day", "clock", "idle", "starts", "preempts"),
    [
        ("Nights_And_Weekends", 1, "7:29", 3600, True, False),
        ("Nights_And_Weekends", 1, "7:30", 3600, False, False),
        ("Nights_And_Weekends", 1, "7:51", 3600, False, True),
        ("Nights_And_Weekends", 5, "17:01", 3600, True, False),
        ("Nights_And_Weekends", 6, "12:00", 3600, True, False),
        ("Nights_And_Weekends", 6, "12:00", 0, False, False),
        ("Nights_And_Weekends(9, 12 + 8.5, 1, 6)", 6, "20:15", 3600, False, True),
        ("Desktop_Hours", 0, "12:00", 3600, False, True),
        ("Desktop_Hours", 0, "22:00", 0, True, False),
        ("Desktop_Hours(8, 17, 1, 5)", 0, "12:00", 0, True, False),
        ("Desktop_Idle", 0, "22:00", 0, False, True),
        ("Desktop_Idle(8, 17)", 0, "22:00", 0, True, False),
        ("Desktop_Idle(8, 17)", 1, "12:00", 0, False, True),
        ("Desktop_Idle(8, 17)", 1, "12:00", 3600, True, False),
        ("Dedicated", 1, "12:00", 0, True, False),
    ],
)
def test_policies_by_the_clock(read, template, day, clock, idle, starts, preempts):
    config, (hour, minute) = read(f"use POLICY : {template}"), map(int, clock.split(":"))
    facts = {"ClockDay": day, "ClockMin": hour * 60 + minute, "KeyboardIdle": idle}
    assert [decide(config, name, **facts) for name in ("START", "PREEMPT")] == [starts, preempts]


def test_working_hours_can_be_set_before_the_template(read):
    config = read("WorkdayEndHour = 20\nuse POLICY : Nights_And_Weekends")
    assert decide(config, "START", ClockDay=1, ClockMin=19 * 60) is False


def test_a_policys_times_take_units(read):
    config = read("StartIdleTime = 10m\nMAXJOBRETIREMENTTIME = 2h\nuse POLICY : Limit_Job_Runtimes(1d)")
    assert [decide(config, "START", KeyboardIdle=idle) for idle in (600, 601)] == [False, True]
    assert [decide(config, "MAXJOBRETIREMENTTIME", running=time) for time in (86400, 86401)] == [7200, 0]


def test_a_working_week_can_span_sunday(read):
    config = read("use POLICY : Nights_And_Weekends(8, 17, 6, 3)")
    assert [day for day in range(7) if decide(config, "START", ClockDay=day, ClockMin=720)] == [4, 5]
