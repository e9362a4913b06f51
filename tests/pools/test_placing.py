"""A broken machine, a hopeless job and the accounts, in a real pool."""

import json
import re
import signal

from tests.lab import ALWAYS, until

BURN = "i=0; while [ $i -lt 100000 ]; do i=$((i + 1)); done"


def test_a_broken_machine_is_benched_and_every_job_succeeds_elsewhere(lab):
    lab.start_manager()
    lab.agent("ash01", f"{ALWAYS}JOB_RENICE_INCREMENT = 7\n", cpus=1)
    lab.agent("beech02", cpus=1)
    ada = lab.student("ada")
    cluster = ada.submit(f"[ $(nice) = 19 ] || exit 127; {lab.gate('go')}", queue="queue 6")
    until(lambda: ada.read("log").count("in case ash01 is at fault") == 3)
    lab.open("go")
    ada.run("fallow", "wait", cluster)
    assert "ash01 is benched until" in ada.run("fallow", "status").stderr


def test_a_job_that_is_always_evicted_is_held_and_its_waste_is_shown(lab):
    lab.start_manager("HOPELESS_EVICTIONS = 2\nHOPELESS_WASTE = 1s\nWATTS_PER_CPU = 36W\n")
    machine, ada = lab.agent("ash01", f"{ALWAYS}PREEMPT = TotalJobRunTime >= 1\n"), lab.student("ada")
    hopeless = ada.submit(f"{BURN}; sleep 300")
    ada.wait_for(hopeless, "held")
    assert "evicted 2 times in a row" in ada.run("fallow", "queue").stdout
    ada.run("fallow", "rm", hopeless)
    machine.configure(f"NETWORK_HOSTNAME = ash01\n{ALWAYS}")
    machine.process.send_signal(signal.SIGHUP)
    until(lambda: "Read the configuration again" in machine.said)
    ada.run("fallow", "wait", ada.submit(BURN))

    useful, wasted = json.loads(ada.run("fallow", "history", "--json").stdout)
    assert (useful["wasted_cpu_hours"], wasted["useful_cpu_hours"]) == (0, 0)
    assert wasted["wasted_cpu_hours"] > 0 < useful["useful_cpu_hours"]
    assert round(wasted["wasted_kwh"] / wasted["wasted_cpu_hours"], 6) == 0.036
    accounts = json.loads(ada.run("fallow", "status", "--usage", "--json").stdout)
    assert [(each["kind"], each["name"]) for each in accounts] == [("user", "ada"), ("machine", "ash01"), ("pool", "")]
    assert {round(each["wasted_cpu_hours"] / wasted["wasted_cpu_hours"], 6) for each in accounts} == {1}
    assert re.search("All of ada's jobs: .*s of useful CPU time", ada.run("fallow", "history").stdout)
    assert re.search("The pool: .*s of useful CPU time", ada.run("fallow", "status").stdout)
