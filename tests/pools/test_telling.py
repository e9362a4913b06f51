"""`fallow why`, `condor_q -analyze` and mail, in a real pool."""

import json

import pytest

from tests.lab import ALWAYS, until
from tests.smtp import MailServer


@pytest.fixture(scope="module")
def server(shared_lab):
    server = MailServer(shared_lab.folder)
    yield server
    server.stop()


@pytest.fixture(scope="module")
def ada(shared_lab, server):
    shared_lab.start_manager(server.settings)
    shared_lab.agent("ash", f"{ALWAYS}MEMORY = 2048\nRESERVED_MEMORY = 0")
    return shared_lab.student("ada")


def test_why_a_job_waits_is_said_by_both_commands(ada):
    job = ada.submit("true", "request_memory = 512GB", "queue 2")
    said = ada.run("fallow", "why").stdout
    assert f"It is one of 2 such jobs: {job}.0-1." in said
    assert "`request_memory = 2GB` would fit 1 machine, free now." in said
    [data] = json.loads(ada.run("fallow", "why", "--json", f"{job}.1").stdout)
    assert (data["situation"], data["remedies"][0]["amendments"][0]["value"]) == ("waiting", "2GB")
    analysis = ada.run("condor_q", "-better-analyze", job)
    assert "[5]           0  TARGET.Memory >= RequestMemory" in analysis.stdout
    assert ".001:  Run analysis summary ignoring user priority.  Of 1 machines,\n      1 are rej" in analysis.stdout
    assert said.partition("\n")[2] in analysis.stderr
    assert "There is no job 7" in ada.run("fallow", "why", "7", status=1).stderr


def test_mail_is_kept_while_the_server_is_down_and_the_manager_dies(shared_lab, server, ada):
    manager = shared_lab.manager
    job = ada.submit("exit $1", "notification = complete\narguments = $(Process)", "queue 6")
    until(lambda: "Cannot send mail, which is kept" in manager.said)
    manager.crash()
    manager.environ["SSL_CERT_FILE"] = str(server.certificate)
    manager.start()
    until(lambda: manager.said.count("Cannot send mail, which is kept") == 2)
    server.start()
    until(lambda: "Mail is going out again" in manager.said)
    [(recipients, message)] = server.received
    assert (recipients, message["Subject"]) == (["ada@uni.test"], f"[Fallow] Cluster {job}: 1 succeeded, 5 failed")
    assert f"Job {job}.5 (job.sh 5) exited with status 5 on ash." in message.get_content()
