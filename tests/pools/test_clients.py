"""Programs that were written for HTCondor, on a Fallow pool.

dask-jobqueue and Parsl run as they are. For law and Nextflow, the tests give their commands and read the answers by
their rules.
"""

import json
import re
import sys
from pathlib import Path

from tests.lab import until

CLIENTS = Path(__file__).with_name("clients")
PRIMES_BELOW_100_000 = 9592


def drive(lab, client):
    """What the client printed, the state in which each of its jobs left the queue, and the computer that it ran on."""
    ada = lab.computer("ada")
    emptied = 'while [ "$(condor_q -af ProcId)" ]; do sleep 0.1; done'
    steps = f'"$0" "$1" > result && {emptied} && condor_history -af JobStatus > history'
    ada.run("fallow", "pool", "run", "--slots", 2, "--", "sh", "-c", steps, sys.executable, CLIENTS / client)
    return json.loads(ada.read("result")), ada.read("history").split(), ada


def test_dask_jobqueue_computes_on_two_workers_and_removes_them(lab):
    result, states, ada = drive(lab, "with_dask.py")
    assert result == {"primes": PRIMES_BELOW_100_000, "slots": ["slot1_1", "slot1_2"]}
    assert len(states) == 2
    for cluster in (1, 2):
        assert "Registered to:" in ada.read(f"logs/worker-{cluster}.0.err")


def test_parsl_computes_on_a_block_and_cancels_it(lab):
    result, states, _ = drive(lab, "with_parsl.py")
    assert result == {"primes": PRIMES_BELOW_100_000, "slots": ["slot1_1"], "states": ["RUNNING", "CANCELLED"]}
    assert states == ["3"]


def asked_as_law_does(student, command, ids):
    names = ("ClusterId", "ProcId", "JobStatus", "ExitCode", "ExitStatus", "HoldReason", "RemoveReason")
    text = student.run(command, *ids, "-pool", student.login.address, "-af:lng", *names, "-limit", len(ids)).stdout
    blocks = [dict(re.findall(r'(\w+) = "?([^"\n]*)"?\n', block + "\n")) for block in text.strip().split("\n\n")]
    return {f"{block['ClusterId']}.{block['ProcId']}": block for block in blocks if block}


def read_as_nextflow_does(student):
    lines = student.run("condor_q", "-nobatch").stdout.splitlines()
    rows = lines[1 + next(index for index, line in enumerate(lines) if line.startswith(" ID ")) :]
    return {row.split()[0]: row.split()[5] for row in rows[: rows.index("")]}


def test_law_and_nextflow_can_follow_their_jobs(lab):
    lab.start_manager()
    lab.agent("ash")
    ada = lab.student("a_name_longer_than_its_column")
    assert re.fullmatch(
        r"\$CondorVersion: (\d+)\.(\d+)\.(\d+) .*Fallow.*", ada.run("condor_version").stdout.split("\n")[0]
    )

    ada.write("job.sh", f"#!/bin/sh\n{lab.gate('end')}\nexit $1\n")
    ada.write(
        "law.jdl",
        "universe = vanilla\nexecutable = job.sh\nshould_transfer_files = YES\nnotification = Never\n"
        "arguments = $(law_job_arguments)\nqueue law_job_postfix, law_job_arguments from (\n"
        "    _0To1, 0\n    _1To2, 3\n    _2To3, 0\n)\n",
    )
    assert "3 job(s) submitted to cluster 1." in ada.run("condor_submit", "-spool", "law.jdl").stdout.splitlines()
    ada.write(
        ".command.condor",
        "universe = vanilla\nexecutable = job.sh\nlog = .command.log\ngetenv = true\nrequest_memory = 100 MB\n"
        "hold = true\nperiodic_remove = (RemoteWallClockTime - CumulativeSuspensionTime) > 3600\nqueue\n",
    )
    assert re.split("[ -]", ada.run("condor_submit", "--terse", ".command.condor").stdout)[0] == "2.0"
    ada.wait_for(1, "running", 2)
    assert read_as_nextflow_does(ada) == {"1.0": "R", "1.1": "R", "1.2": "I", "2.0": "H"}
    assert ada.run("condor_q", "2.0", "-af", "PeriodicRemove").stdout == "false\n"

    ada.run("condor_rm", "1.2")
    lab.open("end")

    def all_ended():
        ids = ["1.0", "1.1", "1.2"]
        queued = asked_as_law_does(ada, "condor_q", ids)
        ended = asked_as_law_does(ada, "condor_history", [each for each in ids if each not in queued])
        assert sorted(queued | ended) == ids, "law takes a job that is in neither for lost"
        return not queued and ended

    ended = until(all_ended)
    assert [(ended[job]["JobStatus"], ended[job]["ExitCode"]) for job in sorted(ended)] == [
        ("4", "0"),
        ("4", "3"),
        ("3", "undefined"),
    ]
    assert ended["1.2"]["RemoveReason"].startswith("via condor_rm")
