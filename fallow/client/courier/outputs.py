"""Puts one job's files in place: all are written beside their targets first, and then each is renamed."""

import contextlib
import os
import re
import shutil
from collections.abc import Sequence
from itertools import chain, count
from pathlib import Path

from fallow.client.courier.records import Charge
from fallow.client.remote import Remote, UnreachableError
from fallow.errors import FallowError
from fallow.sandbox_names import Destinations
from fallow.storage import create
from fallow.submit.job import JobSpec
from fallow.wire.files import Contents, FileRef, Place, digest_of

_DEVICE = re.compile(r"/dev/(std|fd/)|/proc/")
"""These would lead to the courier's own streams."""


def _targets(charge: Charge, spec: JobSpec, files: Sequence[FileRef]) -> dict[str, FileRef]:
    if spec.is_local:  # it writes its own files, so whatever the manager sends is not the job's
        return {}
    destinations, spared = Destinations(spec), {os.devnull, spec.log}
    # The sandbox is the job's HOME, so the settings that programs leave there must not become the student's own.
    guarded = spec.outputs is None and os.path.realpath(charge.local(spec.folder)) == os.path.realpath(Path.home())
    targets: dict[str, FileRef] = {}
    for file in sorted(files, key=lambda file: file.place is not Place.SANDBOX):
        for path in () if guarded and file.name.startswith(".") else destinations.of(file):
            if os.path.normpath(path) in spared:
                continue
            target, is_named = charge.local(path), spec.outputs is not None or file.place is not Place.SANDBOX
            if is_named and os.path.islink(target) and not _DEVICE.match(target):
                target = os.path.realpath(target)
            for name in chain([target], (f"{target}.{number}" for number in count(1))):
                if targets.setdefault(name, file).digest == file.digest or not (file.size or file.name):
                    break
    return targets


def _check(target: str) -> None:
    if _DEVICE.match(target) or (os.path.exists(target) and not os.path.isfile(target)):
        raise FallowError("a folder or a device has that name")


def streamed(spec: JobSpec) -> list[Place]:
    """The streams that are copied while the job runs. If both go to one file, that is standard output."""
    if spec.is_local or not (spec.stream_stdout or spec.stream_stderr):
        return []
    wanted = ((Place.STDOUT, spec.stdout, spec.stream_stdout), (Place.STDERR, spec.stderr, spec.stream_stderr))
    places = [place for place, path, streams in wanted if path and streams]
    return [Place.STDOUT] if places and spec.stdout == spec.stderr else places


def extend(charge: Charge, proc: int, place: Place, offset: int, data: bytes) -> None:
    """Add to the copy of a running job's stream. At offset 0 it starts afresh."""
    for target in _targets(charge, charge.jobs.spec(proc), [FileRef("", digest_of(b""), place=place)]):
        charge.make_folder(os.path.dirname(target))
        _check(target)
        with open(target, "ab" if offset else "wb") as file:
            file.write(data)


def _complete(copy: str, whole: str) -> None:
    """Whoever has the streamed copy open, as `tail -f` does, sees the end too."""
    with contextlib.suppress(OSError), open(copy, "r+b") as partial, open(whole, "rb") as source:
        source.seek(partial.seek(0, os.SEEK_END))
        shutil.copyfileobj(source, partial)


def place(charge: Charge, proc: int, files: Sequence[FileRef], contents: Contents, remote: Remote) -> set[str]:
    """Returns the folders that have changed. If the files cannot all be written, none is."""
    spec = charge.jobs.spec(proc)
    number, targets, streams = charge.jobs.id, _targets(charge, spec, files), streamed(spec)
    staged: dict[str, str] = {}
    try:
        for index, (target, file) in enumerate(targets.items()):
            folder = target if file.digest is None else os.path.dirname(target)
            charge.make_folder(folder)
            if file.digest is not None:
                _check(target)
                staged[target] = fresh = os.path.join(folder, f".fallow-{number}.{proc}-{index}")
                with create(fresh, 0o777 if file.executable else 0o666) as out:
                    if file.digest in contents:
                        out.write(contents[file.digest])
                    else:
                        remote.download(number, file.digest, out)
                    out.flush()
                    os.fsync(out.fileno())
        for target in list(staged):
            if targets[target].place in streams:
                _complete(target, staged[target])
            os.replace(staged[target], target)
            del staged[target]
    except UnreachableError:
        raise
    except (OSError, ValueError, FallowError) as error:
        cause = getattr(error, "strerror", None) or str(error).rstrip(".")
        raise FallowError(f"{target} cannot be written: {cause}.") from error
    finally:
        for fresh in staged.values():
            with contextlib.suppress(OSError, ValueError):
                os.unlink(fresh)
    return {os.path.dirname(target) for target in targets}
