"""Puts one job's files in place: all are written beside their targets first, and then each is renamed."""

import contextlib
import os
from collections.abc import Sequence

from fallow.client.courier.records import Charge
from fallow.client.remote import Remote, UnreachableError
from fallow.errors import FallowError
from fallow.sandbox_names import Destinations
from fallow.storage import create
from fallow.wire.files import Contents, FileRef


def place(charge: Charge, proc: int, files: Sequence[FileRef], contents: Contents, remote: Remote) -> set[str]:
    """Returns the folders that have changed. If the files cannot all be written, none is."""
    spec, number = charge.jobs.spec(proc), charge.jobs.id
    destinations, spared = Destinations(spec), {os.devnull, spec.log}
    targets = {
        charge.local(path): file
        for file in files
        for path in destinations.of(file)
        if os.path.normpath(path) not in spared
    }
    staged: dict[str, str] = {}
    try:
        for index, (target, file) in enumerate(targets.items()):
            folder = target if file.digest is None else os.path.dirname(target)
            if not os.path.isdir(folder):
                os.makedirs(folder)
            if file.digest is not None:
                if os.path.exists(target) and not os.path.isfile(target):
                    raise FallowError("a folder or a device has that name")
                staged[target] = fresh = os.path.join(folder, f".fallow-{number}.{proc}-{index}")
                with create(fresh, 0o777 if file.executable else 0o666) as out:
                    if file.digest in contents:
                        out.write(contents[file.digest])
                    else:
                        remote.download(number, file.digest, out)
                    out.flush()
                    os.fsync(out.fileno())
        for target in list(staged):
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
