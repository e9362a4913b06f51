"""The owner comes back: real key presses on a real X server, and typing on a real terminal."""

import contextlib
import os
import pty
import signal
import subprocess
import threading

import psutil
import pytest

from tests.lab import ALWAYS, EXAMPLES, is_alive, is_frozen, kill, needs, needs_root, parts, until

DESKTOP = f"include : {EXAMPLES / 'desktop.conf'}\n"
needs_x = needs("Xvfb", "xdotool")


def press(display):
    subprocess.run(["xdotool", "key", "a"], env={**os.environ, "DISPLAY": display}, check=True)


@contextlib.contextmanager
def typing(display):
    done = threading.Event()

    def keep_typing():
        while not done.wait(0.3):
            press(display)

    typist = threading.Thread(target=keep_typing)
    typist.start()
    try:
        yield
    finally:
        done.set()
        typist.join()


def start_family(lab, student):
    """A job with a child and a grandchild that has detached. Returns the cluster and the three process ids."""
    cluster = student.submit(
        f"sleep 300 & {lab.post('pids', '$!')}\n"
        f"(setsid sleep 300 & {lab.post('pids', '$!')})\n"
        f"{lab.post('pids', '$$')}; wait"
    )
    until(lambda: len(lab.posted("pids")) == 3)
    family = [int(pid) for pid in lab.posted("pids")]
    until(lambda: len(psutil.Process(family[2]).children()) == 1)  # the shell that posted has gone
    return cluster, family


@needs_x
def test_a_key_freezes_the_whole_job_until_the_desk_is_quiet(lab, display):
    lab.start_manager()
    lab.agent("ash01", DESKTOP + "POLLING_INTERVAL = 1\n", DISPLAY=display)
    ada = lab.student("ada")
    cluster, family = start_family(lab, ada)
    press(display)
    until(lambda: all(map(is_frozen, family)))
    with typing(display):
        until(lambda: ada.events(f"{cluster}.0") == [0, 1, 10])
        assert "paused" in ada.run("fallow", "queue").stdout
        assert ada.run("condor_q", "-af", "JobStatus", "PausedForOwner").stdout == "2 true\n"
        assert [(ad["State"], ad["Activity"]) for ad in ada.slots()] == [("Owner", "Idle"), ("Claimed", "Suspended")]
    until(lambda: not any(map(is_frozen, family)))
    until(lambda: ada.events(f"{cluster}.0") == [0, 1, 10, 11])
    assert "Number of processes actually suspended: 3" in ada.read("log")
    ada.run("fallow", "rm", cluster)
    until(lambda: not any(map(is_alive, family)))


@needs_x
def test_input_does_not_wait_for_a_tick_and_comes_through_any_sessions_helper(lab, display):
    lab.start_manager()
    policy = ALWAYS + "WANT_SUSPEND = True\nSUSPEND = KeyboardIdle < 1\nCONTINUE = False\nPOLLING_INTERVAL = 3600\n"
    machine, ada = lab.agent("ash01", policy), lab.student("ada")
    subprocess.Popen(["fallow-agent", "helper"], env={**machine.environ, "DISPLAY": display})
    until(lambda: psutil.Process(machine.process.pid).net_connections("unix")[3:])
    _, family = start_family(lab, ada)
    assert not any(map(is_frozen, family))
    press(display)
    until(lambda: all(map(is_frozen, family)))


@needs_x
def test_a_restarted_agent_does_not_thaw_a_job_before_it_has_heard_from_the_desktop(lab, display):
    lab.start_manager()
    machine, ada = lab.agent("ash01", DESKTOP + "PREEMPT = False\n"), lab.student("ada")
    cluster, family = start_family(lab, ada)
    subprocess.Popen(["fallow-agent", "helper"], env={**machine.environ, "DISPLAY": display})
    with typing(display):
        until(lambda: ada.events(f"{cluster}.0") == [0, 1, 10])
        machine.crash()
        machine.start()
        until(lambda: machine.said.count("In contact") == 2)
        assert all(map(is_frozen, family))
        assert "Claimed/Busy" not in machine.said
    until(lambda: ada.events(f"{cluster}.0") == [0, 1, 10, 11])


@needs_x
def test_typing_on_vacates_jobs_and_both_finish_on_a_later_attempt(lab, display):
    lab.start_manager()
    lab.agent("ash01", DESKTOP, DISPLAY=display)
    ada = lab.student("ada")
    saver = ada.submit(
        "if [ -e saved ]; then echo resumed; cp saved result; exit; fi\n"
        f"trap 'echo halfway > saved; exit' USR1; echo began; {lab.post('began', '$$')}; sleep 300 & wait",
        "kill_sig = SIGUSR1\nwhen_to_transfer_output = ON_EXIT_OR_EVICT\noutput = out",
    )
    stubborn = ada.submit(
        f"if [ -e {lab.board}/again ]; then echo second > stubborn; exit; fi\n"
        f"trap '' TERM; echo first > stubborn; {lab.post('began', '$$')}; sleep 300"
    )
    until(lambda: len(lab.posted("began")) == 2)
    lab.open("again")
    with typing(display):
        until(lambda: 4 in ada.events(f"{saver}.0"))
        until(lambda: 4 in ada.events(f"{stubborn}.0"))
        assert not any(is_alive(int(pid)) for pid in lab.posted("began"))
        assert [job.state.value for job in (*ada.jobs(saver), *ada.jobs(stubborn))] == ["idle", "idle"]
        assert not (ada.work / "stubborn").exists()
    ada.run("fallow", "wait", saver, stubborn)
    assert (ada.read("result"), ada.read("out"), ada.read("stubborn")) == ("halfway\n", "began\nresumed\n", "second\n")
    assert ada.events() == {f"{saver}.0": [0, 1, 10, 11, 3, 4, 1, 5], f"{stubborn}.0": [0, 1, 10, 11, 4, 1, 5]}


@needs_x
@pytest.mark.parametrize("mishap", [signal.SIGKILL, signal.SIGSTOP])
def test_a_helper_that_dies_or_hangs_counts_as_the_owner(lab, display, mishap):
    lab.start_manager()
    lab.agent("ash01", DESKTOP + "CONTINUE = False\n", DISPLAY=display)
    _, family = start_family(lab, lab.student("ada"))
    [helper] = parts("fallow-helper")
    os.kill(helper, mishap)
    until(lambda: all(map(is_frozen, family)))


def test_typing_on_a_terminal_freezes_the_job_and_an_evicted_job_runs_elsewhere(lab):
    keyboard, terminal = pty.openpty()
    os.utime(name := os.ttyname(terminal), (0, 0))
    lab.start_manager()
    policy = 'START = KeyboardIdle > 600\nPREEMPT = Activity == "Suspended" && $(ActivityTimer) > 1\n'
    lab.agent("ash01", f"{policy}TERMINAL_DEVICES = {name}\n")
    ada = lab.student("ada")
    cluster, family = start_family(lab, ada)
    lab.agent("beech02")
    os.write(keyboard, b"ls\n")
    os.read(terminal, 10)
    until(lambda: all(map(is_frozen, family)))
    until(lambda: ada.events(f"{cluster}.0") == [0, 1, 10, 11, 4, 1])
    assert ada.jobs(cluster)[0].slot == "slot1_1@beech02"
    assert not any(map(is_alive, family))


def test_the_guests_load_is_not_the_owners(lab):
    lab.start_manager()
    lab.agent("ash01", ALWAYS + "UPDATE_INTERVAL = 1\nJOB_RENICE_INCREMENT = 0\n", cpus=1)
    ada = lab.student("ada")
    ada.submit("(setsid sh -c 'while :; do :; done' &); sleep 300")
    until(lambda: ada.slots()[0]["CondorLoadAvg"] > 0.3)
    subprocess.Popen(["sh", "-c", "while :; do :; done"])
    until(lambda: (ad := ada.slots()[0])["CpuIsBusy"] and ad["LoadAvg"] - ad["CondorLoadAvg"] >= 0.49)


def test_jobs_freeze_while_the_agent_is_gone_and_end_if_that_lasts_a_lease(lab):
    lab.start_manager("JOB_DEFAULT_LEASE_DURATION = 3\n")
    machine, ada = lab.agent("ash01", ALWAYS + "JOB_DEFAULT_LEASE_DURATION = 3\n"), lab.student("ada")
    cluster, family = start_family(lab, ada)
    until(lambda: 1 in ada.events(f"{cluster}.0"))
    machine.crash()
    until(lambda: all(map(is_frozen, family)))
    until(lambda: ada.jobs(cluster)[0].out_of_contact_since)
    until(lambda: not any(map(is_alive, family)))
    ada.wait_for(cluster, "idle")
    until(lambda: not parts("fallow-keeper"))


@pytest.mark.parametrize("with_its_shepherds", [False, True])
def test_if_the_keeper_dies_its_jobs_are_killed_and_queued_again(lab, with_its_shepherds):
    lab.start_manager()
    lab.agent("ash01")
    ada = lab.student("ada")
    cluster, family = start_family(lab, ada)
    until(lambda: 1 in ada.events(f"{cluster}.0"))
    [keeper] = parts("fallow-keeper")
    for shepherd in psutil.Process(keeper).children() if with_its_shepherds else ():
        shepherd.terminate()
    kill(keeper)
    until(lambda: not any(map(is_alive, family)))
    until(lambda: ada.events(f"{cluster}.0") == [0, 1, 4, 1])


@needs_root
def test_only_listed_users_run_in_place_and_never_root(lab):
    listing = lab.folder / "in-place-users"
    listing.write_text("\ufeff# who may\r\nnobody\r\nroot\r\n")
    lab.start_manager()
    lab.agent("ash01", f"{ALWAYS}IN_PLACE_USERS_FILE = {listing}\nFILESYSTEM_DOMAIN = campus\n")
    seen = {}
    for name in ("nobody", "root", "daemon"):
        student = lab.student(name, config="FILESYSTEM_DOMAIN = campus\n")
        student.work.chmod(0o777)
        student.run("fallow", "wait", student.submit("id -u; pwd", "should_transfer_files = IF_NEEDED\noutput = out"))
        uid, folder = student.read("out").split()
        seen[name] = int(uid) if int(uid) < 1_900_000_000 else "guest", folder == str(student.work)
    assert seen == {"nobody": (65534, True), "root": ("guest", False), "daemon": ("guest", False)}
