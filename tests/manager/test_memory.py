"""A job that asked for no memory and outgrew its share."""

import pytest

from fallow.wire.machine import Ended, Interrupted


def outgrow(stage, start, needed):
    stage.tell("a", Ended(start.claim.attempt, Interrupted("It grew.", needs_memory=needed), started=True))


@pytest.mark.parametrize(
    ("commands", "asked"),
    [("", (False, False)), ("request_memory = 128", (True, False)), ("+RequestDisk = 5", (False, True))],
)
def test_the_machine_is_told_what_the_job_asked_for(stage, commands, asked):
    stage.submit(commands)
    stage.connect("a")
    [(_, start)] = stage.sent()
    assert (start.asked_for_memory, start.asked_for_disk) == asked


def test_it_is_tried_with_twice_as_much_until_no_machine_has_more(stage):
    cluster = stage.submit()
    stage.connect("a")
    [(_, start)] = stage.sent()
    for needed, given in ((1100, 2200), (2300, 4096)):
        outgrow(stage, start, needed)
        [(_, start)] = stage.sent()
        assert start.claim.resources.memory == given
    outgrow(stage, start, 4100)
    assert stage.states(cluster) == ["held"]
    assert stage.deliver()[-1].event.hold.code == 34
