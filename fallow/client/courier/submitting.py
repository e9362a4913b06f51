"""One submit, all or nothing: every check and every file comes before the one request that queues the jobs."""

import os
import time
from collections.abc import Callable
from http import HTTPStatus
from itertools import islice
from pathlib import Path

from fallow.client.courier.calling import Submit
from fallow.client.courier.inputs import Inputs
from fallow.client.courier.records import Record, Records
from fallow.client.remote import RefusedError, Remote, UnreachableError
from fallow.errors import FallowError
from fallow.macros import FileError
from fallow.sandbox_names import output_name
from fallow.submit import Cluster
from fallow.submit.files import check_programs
from fallow.wire import api

_LOGS_TRIED = 1000
_PATIENCE = 30.0
"""How long a manager that was there at the start of a submit is waited for."""


def submit(
    remote: Remote, courier: str, records: Records, request: Submit, on_progress: Callable[[int, int], None]
) -> Cluster:
    reservation = remote.ask(api.RESERVE, api.Reserve(request.key, courier))
    number, until, in_doubt = reservation.cluster, None, False
    try:
        jobs = Cluster(request.template, number)
        if reservation.committed:
            return jobs
        _check(jobs)
        while True:
            try:
                if not in_doubt:
                    commit = _prepare(remote, jobs, on_progress)
                    records.add(number, Record(jobs.template))
                    on_progress(0, 0)  # raises if the command has been interrupted
                in_doubt = True
                remote.ask(api.COMMIT, commit)
                return jobs
            except UnreachableError:
                if time.monotonic() > (until := until or time.monotonic() + _PATIENCE):
                    raise
                time.sleep(0.2)
    except (FallowError, OSError) as error:
        try:
            remote.ask(api.ABANDON, api.JobRange(number))
        except (RefusedError, UnreachableError) as refusal:
            if isinstance(refusal, RefusedError) and refusal.status == HTTPStatus.CONFLICT:
                return Cluster(request.template, number)  # an earlier try was committed after all
            if in_doubt:
                doubt = f"The jobs may have been queued, as cluster {number}: see `fallow queue`."
                raise FallowError(f"{error} {doubt}") from error
        records.remove(number)
        raise


def _check(jobs: Cluster) -> None:
    jobs.check()
    check_programs(jobs)
    for span in jobs.spans:
        spec = jobs.spec(span.start)
        if spec.universe != "vanilla":
            raise FileError(
                jobs.origin(span.start, "universe"),
                f"Fallow does not run jobs of the {spec.universe} universe yet. Use `universe = vanilla`.",
            )
        try:
            for written in spec.outputs or ():
                output_name(written)
        except FallowError as error:
            raise FileError(jobs.origin(span.start, "outputs"), str(error)) from error
        for field, stream in (("stdout", spec.stdout), ("stderr", spec.stderr)):
            if stream and (problem := _obstacle(Path(spec.folder, stream))):
                raise FileError(
                    jobs.origin(span.start, field), f"{stream} cannot be written: {problem}. Name another file."
                )


def _obstacle(path: Path) -> str | None:
    if os.path.isdir(path):
        return "it is a folder"
    folder = next(folder for folder in path.parents if os.path.exists(folder))
    return None if folder.is_dir() and os.access(folder, os.W_OK) else f"{folder} is not a folder that you may write to"


def _prepare(remote: Remote, jobs: Cluster, on_progress: Callable[[int, int], None]) -> api.Commit:
    inputs = Inputs(remote, jobs, on_progress)
    inputs.send()
    for procs in islice(jobs.distinct("log"), _LOGS_TRIED):
        if log := jobs.spec(procs.start).log:
            try:
                os.makedirs(os.path.dirname(log), exist_ok=True)
                os.close(os.open(log, os.O_RDWR | os.O_CREAT, 0o666))
            except OSError as error:
                problem = f"the log {log} cannot be written: {error.strerror}. Name a file that you may write."
                raise FileError(jobs.origin(procs.start, "log"), problem) from error
    held: list[int] = []
    for procs in jobs.distinct("hold"):
        if jobs.spec(procs.start).hold != bool(len(held) % 2):
            held.append(procs.start)
    held += [jobs.size] * (len(held) % 2)
    return api.Commit(jobs.id, jobs.template, inputs.listings, inputs.disk, tuple(held))
