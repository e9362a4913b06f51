"""Each module has one lab, as starting a pool takes longer than most of these tests."""

import pytest

from tests.agent.gui.desk import Desk
from tests.lab import Lab


@pytest.fixture(scope="module")
def lab():
    lab = Lab()
    yield lab
    lab.close()


@pytest.fixture
def desk(machine):
    desk = Desk(machine.environ)
    yield desk
    desk.close()
