"""The commands for retries, values from the machine and local jobs, as far as the submit goes."""

import pytest

from fallow.client.checking import check_jobs
from fallow.client.inputs import Inputs
from fallow.errors import FallowError
from fallow.submit import Cluster, read_submit


def problems(desk, text):
    return [each.problem for each in desk.read(f"{text}\nqueue").advice]


def test_retries_become_an_expression_as_in_htcondor(desk):
    ad = desk.ad("retry_until = 7\nsuccess_exit_code = 3\non_exit_remove = ExitBySignal")
    assert ad["JobMaxRetries"] == 2
    assert str(ad["OnExitRemove"]) == (
        "NumJobCompletions > JobMaxRetries || ExitCode =?= JobSuccessExitCode || ExitCode =?= 7 || (ExitBySignal)"
    )
    assert "For no limit" in desk.refusal("max_retries = -1\nqueue")


@pytest.mark.parametrize(
    "text",
    [
        "output = out.$$(Name)",
        "where = $$(Name)\noutput = out.$(where)",
        '+Site = "$$(Name)"',
        "hold_kill_sig = 2",
        'universe = Local\ntransfer_output_remaps = "a = b"',
        "requirements = false\nuniverse = scheduler",
        "universe = local\nperiodic_vacate = true",
    ],
)
def test_what_will_have_no_effect_is_said(desk, text):
    assert len(problems(desk, text)) == 1


@pytest.mark.parametrize(
    "text",
    [
        "where = $$(Name)\narguments = $(where)",
        "universe = scheduler\nremove_kill_sig = SIGUSR1",
        "kind = vanilla\nuniverse = $(kind)\nrequirements = false",
        "max_idle = 10\nmax_retries = 1\nperiodic_hold = false\nleave_in_queue = true",
    ],
)
def test_what_is_honoured_gets_no_warning(desk, text):
    assert problems(desk, text) == []


def test_one_submit_has_one_universe(desk):
    desk.write("run.sh", "#!/bin/sh\n")
    with pytest.raises(FallowError, match=r"line 3: the jobs of one submit share a universe"):
        check_jobs(desk.cluster("queue\nuniverse = local\nqueue"))


def test_only_the_inputs_of_the_chosen_jobs_are_needed(desk):
    for name in ("run.sh", "in2", "in3"):
        desk.write(name, "x")
    inputs = Inputs(desk.cluster("input = in$(Process)\nqueue 6"), lambda path: ("0" * 64, 1), only=(2, 4))
    assert sorted(inputs.listings) == [str(desk.folder / name) for name in ("in2", "in3", "run.sh")]


def test_a_description_can_be_given_as_text(desk):
    template = read_submit("in", folder=desk.folder, environ={}, text="executable = a\nqueue 2", first_line=70).template
    assert (template.file, template.queues[0].line, Cluster(template, 1).size) == ("in", 71, 2)
