"""`condor_tail`."""

import contextlib
import sys

from fallow.client.following import Output, Reader, show
from fallow.client.naming import job_range
from fallow.condor.flags import Command, CommandLine, Flag
from fallow.condor.selecting import QUEUE_FLAGS, pool_of
from fallow.errors import FallowError
from fallow.wire.files import Place
from fallow.wire.jobs import State

_BYTES = 1024
COMMAND = Command(
    "condor_tail",
    "CLUSTER[.PROC] [FILE]...",
    "Show the end of a job's standard output, or of files in its sandbox.",
    (
        Flag("follow", 1, "go on until the job has left the queue"),
        Flag("stderr", 3, "standard error in place of standard output"),
        Flag("no-stdout", 3, "leave out standard output"),
        Flag("maxbytes", 1, f"how much of the end to show ({_BYTES}); -follow then shows all that comes", ("N",)),
        Flag("auto-retry", 1, "wait for a job that is not running yet"),
        *QUEUE_FLAGS,
    ),
    "Only the job's owner and the pool's admins may read a running job's files. For a job that has ended, it shows the "
    "delivered files. Exits 1 if a file cannot be read, or if the job is in the queue but not running "
    "and there is no -auto-retry.",
)


def main() -> int:
    return COMMAND.run(_run, sys.argv[1:])


def _run(line: CommandLine) -> int:
    if not line.words:
        raise FallowError("You did not specify a job. `condor_tail -help` says how.")
    jobs, names, last = job_range(line.words[0]), line.words[1:], line.count("maxbytes")
    places = [Place.STDERR] if line.has("stderr") else [] if names or line.has("no-stdout") else [Place.STDOUT]
    if not places and not names:
        raise FallowError("-no-stdout leaves nothing to show. Add -stderr, or name a file.")
    pool, last = pool_of(line), _BYTES if last is None else min(last, 2**53)
    with contextlib.closing(Reader(pool, jobs, places, names, last)) as reader:
        job = reader.job
        if not reader.has_files:
            command = "error" if line.has("stderr") else "output"
            raise FallowError(f"Job {job.id} does not keep that stream. Give its submit file `{command} = FILE`.")
        if job.state in (State.IDLE, State.HELD) and not line.has("auto-retry"):
            raise FallowError(f"Job {job.id} is not running. -auto-retry waits for it.")
        if line.has("auto-retry"):
            reader.await_output()
        for item in reader.follow() if line.has("follow") else reader.glance():
            if isinstance(item, Output):
                show(pool, job, Output(Place.STDOUT, item.data))
        if reader.job.state is State.FINISHED:
            raise FallowError(f"Job {job.id} has finished, and its files await delivery. `fallow fetch` collects them.")
        return int(reader.has_failed)
