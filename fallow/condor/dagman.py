"""`condor_dagman`: the program of the job that runs a DAG."""

import os
import re
import sys

from fallow.client.workflow.running import run_dag
from fallow.condor import version
from fallow.condor.flags import Command, CommandLine, Flag
from fallow.condor.submit_dag import RUN_FLAGS, options_of
from fallow.errors import FallowError

_COMMAND = Command(
    "condor_dagman",
    "",
    "Run a DAG, as a job of the scheduler universe. condor_submit_dag writes the submit file for that.",
    (
        Flag("dag", 3, "a DAG file", ("FILE",)),
        Flag("force", 2, "run every node of the sub-DAGs again"),
        *RUN_FLAGS,
        Flag("f", 1, "accepted: it always stays in the foreground"),
        Flag("p", 1, "accepted: it listens on no port", ("PORT",)),
        Flag("l", 1, "accepted: _CONDOR_DAGMAN_LOG names its log", ("FOLDER",)),
        Flag("lockfile", 2, "accepted: the lock is FILE.lock", ("FILE",)),
        Flag("csdversion", 3, "accepted: no version is compared", ("VERSION",)),
        Flag("dagman", 4, "accepted: sub-DAGs are run by this program", ("PATH",)),
        Flag("notification", 3, "accepted: the job's submit file says when to send mail", ("WHEN",)),
        Flag("outfile_dir", 3, "accepted: _CONDOR_DAGMAN_LOG names its log", ("FOLDER",)),
        Flag("submitmethod", 7, "accepted: nodes are submitted through the courier", ("N",)),
    ),
    details="It exits with 0 if the DAG succeeded, 1 if it failed, 2 if it was removed, or as ABORT-DAG-ON says.",
)


def main() -> int:
    return _COMMAND.run(_run, sys.argv[1:])


def _run(line: CommandLine) -> int:
    if line.words or not line.has("dag"):
        raise FallowError("Name each DAG file after -Dag. To start a DAG, use `condor_submit_dag FILE`.")
    if not re.fullmatch(r"[0-9]{1,15}\.[0-9]+", job := os.environ.get("CONDOR_ID", "")):
        raise FallowError("condor_dagman runs only as a job. Start it with `condor_submit_dag FILE`.")
    return run_dag(options_of(line, tuple(line.values("dag"))), job, version.lines()[0])
