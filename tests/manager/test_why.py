"""Why jobs wait, on the manager with a fake clock."""

from fallow.reasons import explain
from manager.reasons import why
from tests.manager.conftest import finish


def words(found):
    return "\n".join(line for text, points in explain(found) for line in (text, *points))


def said(stage, cluster, proc=0, user="ada"):
    return words(finish(why(stage.pool, user, cluster, proc, stage.now)))


def test_a_request_that_no_machine_meets_is_named_with_the_largest_that_fits(stage):
    stage.connect("ash")
    stage.connect("beech")
    job = stage.submit("request_memory = 8GB")
    assert not stage.placed()
    text = said(stage, job)
    assert "no machine meets its requirements" in text
    assert "8,192 MiB of memory rules out all 2 machines" in text
    assert "`request_memory = 4GB` would fit 2 machines, free now." in text
