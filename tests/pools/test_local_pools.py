"""Personal and throwaway pools."""

import json
import subprocess

import psutil

from tests.lab import EXAMPLES, is_alive, parts, until

UNAME = (EXAMPLES / "uname-5.cmd").read_text()


def nothing_runs():
    return not any(is_alive(process.pid) for process in psutil.Process().children(recursive=True))


def test_a_submit_starts_a_personal_pool_that_stops_when_idle_and_keeps_its_history(lab):
    ada = lab.computer("ada é", "PERSONAL_POOL_IDLE_TIME = 1\n")
    ada.write("uname.cmd", UNAME)
    for shadow in ("agent.py", "manager.py", "fallow.py", "json.py"):
        ada.write(shadow, "raise SystemExit('shadowed')")
    assert "not running" in ada.run("fallow", "pool").stdout
    done = ada.run("fallow", "submit", "--wait", "uname.cmd")
    assert len(done.stderr.splitlines()) == 1
    assert "personal pool" in done.stderr
    assert len(list(ada.work.glob("uname.?.out"))) == 5
    until(nothing_runs)
    assert [job["state"] for job in json.loads(ada.run("fallow", "history", "--json").stdout)] == ["succeeded"] * 5


def test_submits_that_race_share_one_pool(lab):
    ada = lab.computer("ada")
    ada.write("uname.cmd", UNAME)
    ada.run(
        "sh", "-c", "for i in 1 2 3 4; do condor_submit -terse uname.cmd >> ids & done; wait; condor_wait uname.log"
    )
    assert sorted(ada.read("ids").splitlines()) == [f"{cluster}.0 - {cluster}.4" for cluster in (1, 2, 3, 4)]
    assert len(parts("fallow-supervisor")) == 1


def test_a_stopped_pool_takes_its_jobs_up_again(lab):
    ada = lab.computer("ada")
    cluster = ada.submit(f"{lab.post('starts', '$$')}; {lab.gate('end')}")
    until(lambda: lab.posted("starts"))
    ada.run("fallow", "pool", "stop")
    until(nothing_runs)
    lab.open("end")
    ada.run("fallow", "wait", cluster)
    assert len(lab.posted("starts")) == 2


def test_jobs_run_in_place_unless_they_ask_for_transfer(lab):
    ada = lab.computer("ada")
    for mode in ("NO", "IF_NEEDED", "YES"):
        ada.run("fallow", "wait", ada.submit("pwd", f"should_transfer_files = {mode}\noutput = new/{mode}"))
    assert [ada.read(f"new/{mode}") == f"{ada.work}\n" for mode in ("NO", "IF_NEEDED", "YES")] == [True, True, False]


def test_no_personal_pool_starts_where_a_pool_is_configured_or_an_agent_installed(lab):
    configured, installed = lab.computer("configured", "CONDOR_HOST = 127.0.0.1:1\n"), lab.computer("installed")
    (installed.folder / "agent").mkdir()
    for computer in (configured, installed):
        computer.write("uname.cmd", UNAME)
        assert "fallow login" in computer.run("fallow", "submit", "uname.cmd", status=1).stderr
    assert nothing_runs()


def test_a_throwaway_pool_is_silent_returns_the_status_and_leaves_nothing(lab):
    ada = lab.computer("ada")
    ada.write("my pool.conf", '\ufeffRoom = "B12"\r\nstartd_attrs = Room\r\nMEMORY = 2GiB\r\n')
    ada.write("nap.sub", "executable = /bin/sleep\narguments = 300\nlog = /dev/null\nqueue\n")
    before = set(ada.folder.rglob("*"))
    script = "condor_status -af Cpus Room Memory; condor_submit -terse nap.sub; condor_config_val Room; exit 7"
    done = ada.run(
        "fallow", "pool", "run", "--slots", "3", "--config", "my pool.conf", "--", "sh", "-c", script, status=7
    )
    assert (done.stdout, done.stderr) == ('3 B12 2048\n1.0 - 1.0\n"B12"\n', "")
    assert set(ada.folder.rglob("*")) == before
    assert nothing_runs()


def test_a_throwaway_pool_clears_up_even_if_its_command_line_is_killed(lab):
    ada = lab.computer("ada")
    ada.write("job.sh", f"#!/bin/sh\n{lab.post('starts', '$$')}; sleep 300\n")
    ada.write("job.sub", "executable = job.sh\nshould_transfer_files = YES\nqueue\n")
    command = ["fallow", "pool", "run", "fallow", "submit", "--wait", "job.sub"]
    running = subprocess.Popen(command, env=ada.environ, cwd=ada.work)
    until(lambda: lab.posted("starts"))
    running.kill()
    until(nothing_runs)
    assert not list(ada.folder.glob("fallow-pool-*"))


def test_a_throwaway_pool_names_a_mistake_in_its_configuration(lab):
    ada = lab.computer("ada")
    ada.write("bad.conf", "\nSTART = KeyboardIdle >\n")
    assert "bad.conf, line 2" in ada.run("fallow", "pool", "run", "--config", "bad.conf", "true", status=1).stderr
    assert "cannot run nosuch" in ada.run("fallow", "pool", "run", "nosuch", status=127).stderr
    assert not list(ada.folder.glob("fallow-pool-*"))
