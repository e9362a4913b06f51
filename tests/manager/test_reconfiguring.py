"""New settings reach the jobs that are already in the queue."""

from dataclasses import replace

import pytest

from manager.refusal import Refusal
from tests.manager.conftest import RULES
from tests.manager.decide.test_placement import Campus


def test_jobs_that_placement_kept_waiting_start_once_it_is_turned_off(stage):
    Campus(stage).live(10)
    stage.submit("expected_runtime = 10h")
    assert not stage.started()
    stage.pool.reconfigure(replace(RULES, patience=0))
    assert stage.started()


def test_job_policy_and_the_limits_follow_the_new_settings(stage):
    cluster = stage.submit("periodic_hold = true")
    stage.wait(5)
    assert stage.states(cluster) == ["idle"]
    stage.pool.reconfigure(replace(RULES, periodic_interval=5, most_jobs=1, admins=frozenset({"boss"})))
    stage.wait(5)
    assert stage.states(cluster) == ["held"]
    assert stage.act("remove", cluster, user="boss").changed == 1
    with pytest.raises(Refusal, match="1 to 1 jobs"):
        stage.submit(queue="queue 2")
