"""A checkpoint as one file: DMTCP's images, and the job's own files as they were at the same moment.

Everything is stored under its absolute path. Inputs that the job has not touched are only listed, since the next
machine gets them anyway.
"""

import contextlib
import hashlib
import io
import json
import os
import shutil
import stat
import tarfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, cast

from agent.checkpoint.protocol import ArchiveName
from fallow.errors import FallowError

_INDEX = "index.json"
_BUFFER = 1 << 20


class Belongings:
    """The job's own files. Make this before the job first runs on this machine."""

    def __init__(self, sandbox: Path | None = None, temporary: Iterable[Path] = (), streams: Iterable[Path] = ()):
        self._sandbox, self._streams = [sandbox] if sandbox else [], list(streams)
        self._temporary = {folder: set(folder.iterdir()) for folder in temporary}
        """What is there already was put there for the shim."""
        self._inputs = self._survey()

    def _survey(self) -> dict[str, int]:
        return {path: facts.st_ctime_ns for path, facts in _walk(self._sandbox) if stat.S_ISREG(facts.st_mode)}

    def divide(self) -> tuple[list[str], dict[str, int]]:
        """What must be stored, and the modification times of the untouched inputs."""
        made = [path for folder, before in self._temporary.items() for path in set(folder.iterdir()) - before]
        stored, untouched = [], {}
        for path, facts in _walk([*self._sandbox, *self._streams, *made]):
            if self._inputs.get(path) == facts.st_ctime_ns:
                untouched[path] = facts.st_mtime_ns
            else:
                stored.append(path)
        return stored, untouched

    def keep_only(self, untouched: dict[str, int]) -> None:
        """The job may have changed, moved or deleted the other inputs."""
        for path, facts in reversed(list(_walk(self._sandbox))[1:]):
            if path in untouched:
                os.utime(path, ns=(untouched[path],) * 2)
            elif not stat.S_ISDIR(facts.st_mode):
                os.unlink(path)
            elif not os.listdir(path):
                os.rmdir(path)
        self._inputs = self._survey()


def _walk(tops: Iterable[Path]) -> Iterator[tuple[str, os.stat_result]]:
    pending = list(map(str, tops))
    while pending:
        path = pending.pop()
        yield path, (facts := os.lstat(path))
        if stat.S_ISDIR(facts.st_mode):
            pending += (os.path.join(path, name) for name in os.listdir(path))


class Packer:
    def __init__(self, file: BinaryIO) -> None:
        self._file, self._hash = file, hashlib.sha256()
        self._tar = tarfile.TarFile(mode="w", fileobj=cast(BinaryIO, self), copybufsize=_BUFFER)

    def write(self, data: bytes) -> int:
        self._hash.update(data)
        return self._file.write(data)

    def tell(self) -> int:
        return self._file.tell()

    def add_belongings(self, belongings: Belongings, facts: dict[str, str]) -> None:
        stored, untouched = belongings.divide()
        index, data = tarfile.TarInfo(_INDEX), json.dumps({"facts": facts, "untouched": untouched}).encode()
        index.size = len(data)
        self._tar.addfile(index, io.BytesIO(data))
        for path in stored:
            self._tar.add(path, recursive=False)

    def add_images(self, folder: Path) -> None:
        self._tar.add(folder)

    def close(self) -> str:
        """Returns the digest."""
        self._tar.close()
        return self._hash.hexdigest()


class Shelf:
    """The folder that checkpoints are kept in. One is removed only when the next is whole."""

    def __init__(self, folder: Path, *, durable: bool) -> None:
        self._folder, self._durable, self._draft = folder, durable, folder / "draft"

    def _names(self) -> list[ArchiveName]:
        return sorted(filter(None, map(ArchiveName.parse, os.listdir(self._folder))))

    def newest(self) -> ArchiveName | None:
        return max(self._names(), default=None)

    def size(self, name: ArchiveName) -> int:
        return (self._folder / str(name)).stat().st_size

    @contextlib.contextmanager
    def packing(self) -> Iterator[Packer]:
        earlier = self._names()
        try:
            with self._draft.open("wb") as file:
                yield (packer := Packer(file))
                name = ArchiveName(earlier[-1].number + 1 if earlier else 1, packer.close())
                if self._durable:
                    file.flush()
                    os.fsync(file.fileno())
            self._draft.rename(self._folder / str(name))
        finally:
            self._draft.unlink(missing_ok=True)
        for each in earlier:
            (self._folder / str(each)).unlink()

    def unpack(self, name: ArchiveName, belongings: Belongings, facts: dict[str, str]) -> None:
        """Nothing is touched unless the checkpoint is whole, and was made where these facts were true."""
        with (self._folder / str(name)).open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != name.digest:
                raise FallowError("it is damaged: its checksum is wrong")
            file.seek(0)
            tar = tarfile.TarFile(fileobj=file, copybufsize=_BUFFER)
            tar.extraction_filter = lambda member, _: member  # these are the job's own files, links and all
            first, *members = tar.getmembers()
            index = json.load(cast(BinaryIO, tar.extractfile(first)))
            for what, here in facts.items():
                if (there := index["facts"].get(what)) != here:
                    raise FallowError(f"its {what} is {there}, and here that is {here}")
            belongings.keep_only(index["untouched"])
            for member in members:
                member.uid = member.gid = -1
                member.uname = member.gname = ""
            tar.extractall("/", members)


def empty(folder: Path) -> None:
    """The folder itself stays, since DMTCP holds it open."""
    folder.mkdir(exist_ok=True)
    for path in folder.iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink()
