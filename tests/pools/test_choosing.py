"""The owner's say, through the real agent's local socket."""

import contextlib
import json
import os
import shutil
import signal
import subprocess

import pytest

from agent.local import client, messages
from agent.policy.choices import Choices
from fallow.host import host
from tests.lab import ALWAYS, is_alive, is_frozen, needs_root, until


@contextlib.contextmanager
def acting_as(uid):
    os.seteuid(uid)
    try:
        yield
    finally:
        os.seteuid(0)


def call(machine, request):
    """The agent's answer, or None if it hangs up."""
    with host().connect(machine.folder / "run" / messages.SOCKET) as line, contextlib.suppress(ConnectionError):
        line.sendall(request if isinstance(request, bytes) else client.encode(request))
        return client.decode(answer) if (answer := line.makefile("rb").readline()) else None


def choose(machine, **choices):
    return call(machine, messages.Choose(Choices(**choices)))


def restart(machine):
    contacts = machine.said.count("In contact")
    machine.process.terminate()
    machine.process.wait()
    machine.start()
    until(lambda: machine.said.count("In contact") > contacts)


def working(lab, config="", jobs=1):
    lab.start_manager()
    machine, ada = lab.agent("ash01", ALWAYS + config), lab.student("ada")
    cluster = ada.submit(f"{lab.post('pids', '$$')}; {lab.gate('end')}", "environment = KEY=hush", f"queue {jobs}")
    until(lambda: len(lab.posted("pids")) == min(jobs, 2))
    return machine, ada, cluster, [int(pid) for pid in lab.posted("pids")]


def test_snoozing_from_a_terminal_freezes_then_evicts_and_survives_a_restart(lab):
    machine, ada, cluster, [pid] = working(lab)
    shown = machine.run("fallow-agent", "status").stdout.splitlines()
    assert (shown[0], shown[3].split()[:4]) == ("Working: 1 job for ada", [f"{cluster}.0", "ada", "job.sh", "running"])
    assert machine.run("fallow-agent", "snooze", "5m").stdout.startswith("Snoozed until ")
    until(lambda: is_frozen(pid))
    assert machine.run("fallow-agent", "resume").stdout == "Working: 1 job for ada\n"
    until(lambda: not is_frozen(pid))
    assert machine.run("fallow-agent", "snooze").stdout == "Snoozed until you resume\n"
    ada.wait_for(cluster, "idle")
    assert "owner asked for it back" in until(lambda: 4 in ada.events(f"{cluster}.0") and ada.read("log"))
    restart(machine)
    assert (ada.slots()[0]["State"], "OwnerReason" in ada.slots()[0]) == ("Owner", False)
    lab.open("end")
    machine.run("fallow-agent", "resume")
    ada.run("fallow", "wait", cluster)
    restart(machine)
    week = json.loads(machine.run("fallow-agent", "status", "--json").stdout)["week"]
    assert (len(week), sum(day["jobs"] for day in week)) == (7, 1)


def test_draining_finishes_the_jobs_and_stopping_does_not(lab):
    machine, ada, cluster, pids = working(lab, jobs=5)
    assert call(machine, messages.StopJobs()).snoozed
    until(lambda: not any(map(is_alive, pids)))
    call(machine, messages.Resume())
    until(lambda: len(lab.posted("pids")) == 4)
    assert machine.run("fallow-agent", "snooze", "--after-jobs").stdout == "Working: 2 jobs for ada, then pausing\n"
    lab.open("end")
    ada.wait_for(cluster, "succeeded", 2)
    until(lambda: call(machine, messages.Look()).mood is messages.Mood.SNOOZED)
    assert len(lab.posted("pids")) == 4


def test_choices_narrow_the_machine_at_once_and_survive_a_restart(lab):
    machine, ada, cluster, _ = working(lab, "MEMORY = 4096\n", jobs=2)
    choose(machine, cores=1, memory=10**6)
    ada.wait_for(cluster, "idle")
    restart(machine)
    assert [ada.slots()[0][name] for name in ("TotalCpus", "TotalMemory", "Cpus")] == [1, 4096, 0]
    assert sorted(job.state.value for job in ada.jobs(cluster)) == ["idle", "running"]


def test_a_program_that_means_busy_pauses_the_jobs(lab):
    machine, _, _, [pid] = working(lab)
    choose(machine, busy_programs=("Thesis-Writer",))
    (program := machine.work / "thesis-writer").symlink_to("/bin/sleep")
    with subprocess.Popen([program, "100"]) as running:
        until(lambda: is_frozen(pid))
        assert call(machine, messages.Look()).reason.lower() == "paused: thesis-writer is running"
        running.kill()
    until(lambda: not is_frozen(pid))


def test_a_paused_job_is_evicted_when_the_owner_needs_memory(lab):
    machine, ada, cluster, _ = working(lab, "OWNER_MEMORY_FLOOR = 1000TB\n")
    until(lambda: call(machine, messages.ShowAds()).machine.values["OwnerNeedsMemory"])
    assert ada.jobs(cluster)[0].state.value == "running"
    call(machine, messages.Snooze(300))
    until(lambda: "needed the memory" in ada.read("log"))


def test_the_admin_locks_choices_and_caps_a_snooze_without_losing_a_job(lab):
    machine, _, _, [pid] = working(lab, "OWNER_MAX_SNOOZE = 5 * $(MINUTE)\nOWNER_LOCKED = Cores, schedule\n")
    assert choose(machine, cores=1, cpu_share=50).reason == "The pool's admin has locked cores."
    assert choose(machine, keep_awake=True).choices == Choices(keep_awake=True)
    assert "longest that the pool's admin allows" in machine.run("fallow-agent", "snooze", "tomorrow").stderr
    until(lambda: is_frozen(pid))
    with (machine.folder / "fallow.conf").open("a") as config:
        config.write("OWNER_LOCKED = all\n")
    machine.process.send_signal(signal.SIGHUP)
    until(lambda: not is_frozen(pid))
    assert "turned off snoozing" in machine.run("fallow-agent", "snooze", status=1).stderr
    assert call(machine, messages.Look()).choices == Choices()


@needs_root
def test_someone_who_is_not_at_the_machine_can_only_look_and_a_guest_not_even_that(lab):
    machine, *_ = working(lab)
    with acting_as(54321):
        look, snooze, ads = (
            call(machine, each) for each in (messages.Look(), messages.Snooze(None), messages.ShowAds())
        )
    assert (look.may_change, "Only someone logged in at this computer" in snooze.reason) == (False, True)
    assert "hush" not in str(ads)
    with acting_as(1_900_000_001):
        assert call(machine, messages.Look()) is None


@pytest.mark.parametrize(
    "line", [b"hello\n", b'{"type":"Snooze","seconds":-1}\n', b'{"type":"Choose","choices":{"schedule":"1"}}\n']
)
def test_a_bad_request_is_refused_and_changes_nothing(lab, line):
    lab.start_manager()
    machine = lab.agent("ash01")
    assert "cannot use this request" in call(machine, line).reason
    assert call(machine, messages.Look()).mood is messages.Mood.AVAILABLE


def test_doctor_names_each_fault_with_its_remedy(lab):
    def faults(computer):
        found = json.loads(computer.run("fallow-agent", "doctor", "--json", status=None).stdout)
        assert all(each["remedy"] for each in found if each["level"] != "ok")
        return {each["area"] for each in found if each["level"] == "fault"}

    assert "fallow-agent join" in lab.computer("new").run("fallow-agent", "doctor", status=1).stdout
    assert faults(lab.computer("broken", "OWNER_LOCKED = corse\n")) == {"configuration"}
    manager, machine = lab.start_manager(), lab.agent("ash01")
    assert faults(machine) == set()
    assert "It agrees with the manager's." in machine.run("fallow-agent", "doctor").stdout
    assert "than you chose to leave free" in choose(machine, free_disk=2**40).reason
    manager.crash()
    until(lambda: call(machine, messages.Look()).mood is messages.Mood.OUT_OF_CONTACT)
    assert faults(machine) == {"disk", "manager"}
    said = " ".join(machine.run("fallow-agent", "doctor", status=1).stdout.split())
    assert (": connection refused." in said, "ssl:" in said, "timedatectl" in said) == (True, False, False)


def test_a_mistake_in_the_configuration_does_not_cut_the_owner_off(lab):
    lab.start_manager()
    machine = lab.agent("ash01")
    path = machine.folder / "fallow.conf"
    path.write_bytes(b"StartIdleTime 600\n# caf\xe9\ninclude : missing\n" + path.read_bytes())
    assert machine.run("fallow-agent", "snooze").stdout == "Snoozed until you resume\n"
    said = machine.run("fallow-agent", "doctor", status=1).stdout
    assert ("fallow.conf, line 2" in said, "In contact" in said) == (True, True)
    path.write_text("LOCAL_DIR /elsewhere\n")
    assert "fallow.conf, line 1" in machine.run("fallow-agent", "status", status=1).stderr


def test_doctor_tells_what_kept_the_agent_from_starting(lab):
    def complaint():
        said = machine.run("fallow-agent", "run", status=1).stderr.splitlines()[-1]
        [found] = json.loads(machine.run("fallow-agent", "doctor", "--json", status=1).stdout)
        assert said.removeprefix("Error: ") in found["text"]
        return said

    lab.start_manager()
    machine = lab.computer("ash01", "STARTD_CRON_JOBLIST = heat\n")
    machine.run("fallow-agent", "join", lab.invitation)
    assert "STARTD_CRON_heat_EXECUTABLE" in complaint()
    machine.configure("")
    (machine.folder / "agent/owner").touch()
    assert "owner is damaged" in complaint()
    (machine.folder / "agent/owner").unlink()
    machine.start("fallow-agent", "run")
    until(lambda: "In contact" in machine.said)
    machine.crash()
    assert "damaged" not in machine.run("fallow-agent", "doctor", status=1).stdout


def test_the_owners_commands_find_a_throwaway_pools_agent(lab):
    shown = lab.computer("ada").run("fallow", "pool", "run", "fallow-agent", "status").stdout
    assert shown.startswith("Available: waiting for a job\n")


def test_the_owners_memory_and_disk_bind_a_job_that_asked_for_neither(lab):
    lab.start_manager()
    machine, ada = lab.agent("ash01"), lab.student("ada")
    choose(machine, memory=256)
    hog = ada.submit("head -c 400000000 /dev/zero | tail | sleep 100")
    until(lambda: 4 in ada.events(f"{hog}.0"))
    assert "memory" in ada.read("log")
    ada.run("fallow", "rm", hog)
    choose(machine, free_disk=(shutil.disk_usage(machine.folder).free >> 20) - 100)
    filler = ada.submit("head -c 300000000 /dev/zero > large; sleep 100")
    until(lambda: 4 in ada.events(f"{filler}.0"))
