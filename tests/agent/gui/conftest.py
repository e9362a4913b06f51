"""Each module has one lab, as starting a pool takes longer than most of these tests."""

import pytest

from tests.agent.gui.desktop import Desktop
from tests.lab import Lab


@pytest.fixture(scope="module")
def lab():
    lab = Lab()
    yield lab
    lab.close()


@pytest.fixture
def desk(machine):
    desk = Desktop(machine.environ)
    yield desk
    desk.close()
