"""Pages of a staged pool, as text."""

import html
import re
import time

import pytest

from manager.dashboard.rendering import render
from manager.dashboard.visit import Visit
from tests.manager.conftest import finish

FRAME = {"is_public": True, "now": 0, "zone": "UTC", "is_live": False, "live_switch": "?live=1"}


class Shown:
    def __init__(self, page, user):
        self.facts = page.facts
        self.html = finish(render(page, user=user, **FRAME))
        self.text = " ".join(html.unescape(re.sub("<[^>]*>", " ", self.html)).split())


@pytest.fixture
def zone(monkeypatch):
    def move_to(name):
        monkeypatch.setenv("TZ", name)
        time.tzset()

    move_to("UTC0")
    yield move_to
    monkeypatch.undo()
    time.tzset()


@pytest.fixture
def show(stage, zone):
    def show(page, viewer="ada", **asked):
        visit = Visit(stage.pool, stage.store, stage.now, [(1, 11), (9, 20)], viewer, asked)
        return Shown(finish(page(visit)), viewer)

    return show
