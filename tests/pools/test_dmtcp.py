"""Jobs that DMTCP saves. `pytest -rP` shows their logs, with the sizes and times."""

import os
import re
import shutil

import psutil
import pytest

from tests.evicting import QUICK, free, move, take
from tests.lab import ALWAYS, EXAMPLES, is_alive, kill, needs, needs_dmtcp, parts, until

pytestmark = [needs_dmtcp, needs("cc", "/usr/bin/python3", "unshare")]

# Each waits at two gates, so that it is moved twice. It holds state in memory, in open files, and in closed ones.
C = r"""
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
int main(int argc, char **argv) {
    char line[99], gate[999];
    long sum = 0;
    FILE *result = fopen("result", "w");
    setvbuf(stdin, NULL, _IONBF, 0);
    while (fgets(line, sizeof line, stdin)) {
        sum += atoi(line);
        printf("%d\n", atoi(line)); fprintf(stderr, "%ld\n", sum); fflush(stdout);
        fprintf(result, "%ld\n", sum);
        sprintf(gate, "%s/at%d", argv[1], atoi(line)); fclose(fopen(gate, "w"));
        sprintf(gate, "%s/go%d", argv[1], atoi(line));
        while (access(gate, F_OK)) usleep(20000);
    }
    return 7;
}
"""
PYTHON = """#!/usr/bin/python3
import os, queue, sys, tempfile, threading, time
sums, total, scratch, nameless = queue.Queue(), 0, tempfile.mkdtemp(), tempfile.TemporaryFile(buffering=0)
def note():
    while text := sums.get():
        with open(f"{scratch}/sums", "a") as file:
            print(text, file=file)
(thread := threading.Thread(target=note)).start()
for line in sys.stdin:
    total += (number := int(line))
    print(number, flush=True); print(total, file=sys.stderr); sums.put(total); nameless.write(b"x")
    open(f"{sys.argv[1]}/at{number}", "w").close()
    while not os.path.exists(f"{sys.argv[1]}/go{number}"):
        time.sleep(0.02)
sums.put(None); thread.join()
open("result", "w").write(open(f"{scratch}/sums").read())
nameless.seek(0); sys.exit(3 + len(nameless.read()))
"""
PIPELINE = """#!/bin/bash
ln -s /tmp/sums link
cat | while read number; do
    ((sum += number)); echo $sum | tee -a link >&2; echo $number
    touch $1/at$number; until [ -e $1/go$number ]; do sleep 0.5; done
done | tr -d x
cp link result; rm link; exit 7
"""
COUNTING = "executable = job\ninput = numbers\noutput = out\nerror = err\nlog = log\narguments = {}\n{}\nqueue\n"


def write_program(ada, source):
    ada.write("numbers", "1\n2\n3\n4\n")
    if source is C:
        ada.write("job.c", C)
        ada.run("condor_compile", "cc", "-o", "job", "job.c")
    else:
        ada.write("job", source)


def start_counting(lab, ada, source, commands):
    write_program(ada, source)
    ada.write("job.sub", COUNTING.format(lab.board, commands))
    ada.run("condor_submit", "job.sub")
    reach(lab, 1)
    until(lambda: 1 in ada.events("1.0"))


def reach(lab, number):
    for earlier in range(number):
        lab.open(f"go{earlier}")
    until((lab.board / f"at{number}").exists)


def finish_counting(lab, ada):
    reach(lab, 4)
    lab.open("go4")
    until(lambda: 5 in ada.events("1.0"))
    print(ada.read("log"))
    assert "(return value 7)" in ada.read("log")
    assert (ada.read("out"), ada.read("err"), ada.read("result")) == ("1\n2\n3\n4\n", *["1\n3\n6\n10\n"] * 2)
    made = {path.name for path in ada.work.iterdir()} - {"job", "job.c", "job.sub", "numbers", "log"}
    assert made == {"out", "err", "result"}


def forget_progress(lab):
    """A job that starts afresh would make these again."""
    for path in lab.board.glob("at*"):
        path.unlink()


def agent(lab, name, config="", rootless=False):
    """One without root has a uid that is not 0, in a user namespace."""
    machine = lab.agent(name, ALWAYS + QUICK + config)
    if rootless:
        machine.crash()
        machine.start("unshare", "--user", "--map-user=1234", "--map-group=1234", "fallow-agent", "run")
        until(lambda: machine.said.count("In contact") == 2)
    return machine


@pytest.fixture
def ada(lab):
    lab.start_manager()
    return lab.student("ada")


@pytest.mark.parametrize("source", [C, PYTHON, PIPELINE], ids=["c", "python", "pipeline"])
def test_a_job_is_moved_twice_between_agents_with_root_and_without(lab, ada, source):
    ash = agent(lab, "ash01")
    start_counting(lab, ada, source, "checkpoint = true")
    beech = agent(lab, "beech02", "START = False\n", rootless=True)
    cedar = agent(lab, "cedar03", "START = False\nFIRST_SLOT_UID = 1920000000\n")
    for number, machines in enumerate([(ash, beech), (beech, cedar)], 2):
        forget_progress(lab)
        move(ada, "1.0", *machines)
        reach(lab, number)
        assert not (lab.board / "at1").exists()
    finish_counting(lab, ada)
    assert [event for event in ada.events("1.0") if event < 10] == [0, 1, 3, 4, 1, 3, 4, 1, 5]


def test_a_periodic_checkpoint_survives_an_agents_restart_and_then_its_machines_death(lab):
    lab.start_manager("JOB_DEFAULT_LEASE_DURATION = 5\n")
    ash, ada = agent(lab, "ash01"), lab.student("ada")
    start_counting(lab, ada, PIPELINE, "checkpoint_interval = 2s")
    until(lambda: 3 in ada.events("1.0"))
    ash.crash()
    ash.start()
    reach(lab, 2)
    saves = ada.events("1.0").count(3)
    until(lambda: ada.events("1.0").count(3) > saves + 1)
    [keeper] = parts("fallow-keeper")
    processes = psutil.Process(keeper).children(recursive=True)
    ash.crash()
    kill(keeper)
    until(lambda: not any(is_alive(each.pid) for each in processes))
    forget_progress(lab)
    agent(lab, "beech02")
    finish_counting(lab, ada)
    assert (ada.events("1.0").count(1), (lab.board / "at1").exists()) == (2, False)


@pytest.mark.parametrize("rootless", [False, True], ids=["root", "rootless"])
def test_nobody_else_can_reach_the_coordinator(lab, ada, rootless):
    agent(lab, "ash01", rootless=rootless)
    start_counting(lab, ada, PYTHON, "checkpoint = true")
    assert ada.slots()[0]["HasJobNetwork"]
    [shim] = map(psutil.Process, parts("fallow-shim"))
    networks = {network_of(each.pid) for each in (shim, *shim.children(recursive=True))}
    assert len(shim.children()) == 2
    assert len(networks) == 1 and network_of("self") not in networks


def network_of(pid):
    return os.readlink(f"/proc/{pid}/ns/net")


def test_a_checkpoint_is_made_across_an_agents_restart_and_never_run_if_damaged(lab, ada):
    ash = agent(lab, "ash01")
    start_counting(lab, ada, C, "universe = standard")
    take(ash)
    until(lambda: "Vacating" in ash.said)
    ash.crash()
    ash.start()
    until(lambda: 4 in ada.events("1.0"))
    assert 3 in ada.events("1.0")
    image = max(
        (path for path in lab.manager.folder.rglob("*") if path.is_file()), key=lambda path: path.stat().st_size
    )
    with image.open("r+b") as file:
        file.seek(1 << 20)
        file.write(b"damage")
    free(ash)
    ada.wait_for(1, "held")
    assert re.search("failed to restore 3 times.*damaged", ada.jobs(1)[0].hold.reason)
    ada.run("fallow", "release", "--from-scratch", 1)
    finish_counting(lab, ada)


def test_a_submit_file_for_debians_shim_works_as_it_is(lab, ada):
    ash, beech = agent(lab, "ash01"), agent(lab, "beech02", "START = False\n")
    shutil.copytree(EXAMPLES / "shim_dmtcp", ada.work, dirs_exist_ok=True)
    assert ada.run("condor_submit", "dmtcp.sub").stderr == ""
    (ada.work / "log").symlink_to("1.0.log")
    until(lambda: any(path.stat().st_size for path in ash.folder.glob("execute/*/sandbox/1.0.out")))
    move(ada, "1.0", ash, beech)
    until(lambda: 5 in ada.events("1.0"), patience=150)
    print(ada.read("1.0.shimlog"))
    *progress, last = ada.read("1.0.out").splitlines()
    assert [int(line.split()[-1]) for line in progress] == list(range(100_000, 3_000_000, 100_000))
    assert last == "216816 primes below 3000000"
    assert re.search("Started.*Resumed from checkpoint 1.*status 0", ada.read("1.0.shimlog"), re.DOTALL)
    returned = {path.suffix for path in ada.work.iterdir()} - {"", ".sub", ".py", ".log"}
    assert returned == {".out", ".err", ".shimlog", ".shimout", ".shimerr"}


def test_a_job_that_cannot_be_protected_is_held_or_told(lab, ada):
    ash = agent(lab, "ash01")
    write_program(ada, C)
    ada.run("cc", "-static", "-o", lab.board / "static", "job.c")
    for commands, words in (
        (f"executable = {lab.board}/static\ntransfer_executable = false", "static is statically linked"),
        ("executable = shim_dmtcp\narguments = --ckptint soon true", "'soon' is not a whole number"),
        ("executable = shim_dmtcp\narguments = missing", "No such file or directory (missing)"),
    ):
        cluster = ada.submit("", f"checkpoint = true\n{commands}")
        ada.wait_for(cluster, "held")
        assert words in ada.jobs(cluster)[0].hold.reason
    cluster = ada.submit(f"{lab.board}/static {lab.board}; echo done", "checkpoint = true\ninput = numbers")
    reach(lab, 1)
    take(ash)
    until(lambda: 4 in ada.events(f"{cluster}.0"))
    assert "It made no last checkpoint, because DMTCP cannot save static" in ada.read("log")


def test_a_job_with_a_database_open_is_told_that_it_has_no_checkpoint(lab, ada):
    ash = agent(lab, "ash01")
    opening = 'import sqlite3; (database := sqlite3.connect("r.db")).execute("create table t(i)")\n'
    start_counting(lab, ada, PYTHON.replace("\n", f"\n{opening}", 1), "checkpoint = true")
    take(ash)
    until(lambda: 4 in ada.events("1.0"))
    assert "no last checkpoint, because it has the SQLite database r.db open" in ada.read("log")


@pytest.mark.parametrize("pool", [["fallow", "pool", "run", "--"], []], ids=["throwaway", "personal"])
def test_a_job_is_checkpointed_by_a_hold_in_a_pool_of_ones_own(lab, pool):
    ada = lab.computer("ada")
    write_program(ada, C)
    ada.write("job.sub", COUNTING.format(lab.board, "checkpoint = true"))
    steps = f"condor_submit job.sub; {lab.gate('hold')}; condor_hold 1; condor_release 1; condor_wait log"
    ada.start(*pool, "sh", "-c", steps)
    reach(lab, 2)
    forget_progress(lab)
    lab.open("hold")
    until(lambda: ada.events("1.0").count(1) == 2)
    finish_counting(lab, ada)
    assert (ada.process.wait(), (lab.board / "at1").exists()) == (0, False)
