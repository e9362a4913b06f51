"""A module uses either `lab`, which is made for each test, or `shared_lab`, never both."""

import os
import subprocess

import pytest

from tests.lab import Lab


def _lab():
    lab = Lab()
    yield lab
    lab.close()


lab = pytest.fixture(_lab, name="lab")
shared_lab = pytest.fixture(_lab, name="shared_lab", scope="module")


@pytest.fixture
def display(lab):
    reading, writing = os.pipe()
    command = ["Xvfb", "-displayfd", str(writing), "-nolisten", "tcp", "-noreset"]
    server = subprocess.Popen(command, pass_fds=[writing], stderr=subprocess.DEVNULL)
    os.close(writing)
    with open(reading) as told:
        yield f":{told.readline().strip()}"
    server.terminate()
    server.wait()
