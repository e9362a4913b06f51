from agent.advice.explaining import explain, lines
from fallow.classad import ClassAd, parse

MACHINE = ClassAd(
    {
        "Name": "slot1@pc",
        "State": "Owner",
        "Activity": "Idle",
        "MyCurrentTime": 1000,
        "KeyboardIdle": 12,
        "OwnerPauses": True,
        "Start": parse('(KeyboardIdle > 15 * 60 && (!OwnerPauses || TARGET.Owner == "ada"))'),
        "PREEMPT": parse("time() - JobStart > RequestMemory"),
        "KILL": False,
    }
)


def test_each_clause_is_shown_with_its_value_and_what_it_read():
    shown = list(lines(explain(MACHINE, [])))
    assert shown[:7] == [
        "slot1@pc is Owner/Idle",
        "  START is false, as all of",
        "    false     KeyboardIdle > 15 * 60   [15 * 60 = 900, KeyboardIdle = 12]",
        "    undefined any of",
        "    false       not",
        "    true          OwnerPauses",
        '    undefined   TARGET.Owner == "ada"   [TARGET.Owner = undefined]',
    ]
    assert {"  KILL is false", "  OwnerPauses = true"} <= set(shown)


def test_a_slot_is_explained_against_its_job_by_the_agents_clock():
    job = ClassAd({"ClusterId": 3, "ProcId": 1, "Owner": "ada", "RequestMemory": 50})
    [slot] = explain(MACHINE, [(ClassAd({**MACHINE, "JobStart": 900}), job)]).slots
    assert (slot.job, slot.policy["PREEMPT"].value) == ("3.1 of ada", "true")
    assert slot.policy["PREEMPT"].reads == {"time() - JobStart": "100", "JobStart": "900", "RequestMemory": "50"}
