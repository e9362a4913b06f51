"""A module uses either `lab`, which is made for each test, or `shared_lab`, never both."""

import pytest

from tests.lab import Lab


def _lab():
    lab = Lab()
    yield lab
    lab.close()


lab = pytest.fixture(_lab, name="lab")
shared_lab = pytest.fixture(_lab, name="shared_lab", scope="module")
