"""Reads a cluster's input files and sends those that the manager does not have."""

import hashlib
import os
import posixpath
import stat
from collections.abc import Callable, Iterator
from typing import NamedTuple

from fallow.client.remote import RefusedError, Remote
from fallow.errors import FallowError
from fallow.macros import FileError
from fallow.sandbox_names import INPUT_FIELDS, Source, check_amount, lay_out, named_files, sources
from fallow.submit import Cluster, JobSpec
from fallow.wire import api
from fallow.wire.files import CHUNK, SMALL_FILE, FileRef, digest_of

_BATCH_BYTES = 4 << 20
_BATCH_FILES = 2000


class _Share(NamedTuple):
    """What one source adds to a sandbox."""

    names: frozenset[str]
    name_bytes: int
    size: int


class Inputs:
    def __init__(self, remote: Remote, jobs: Cluster, on_progress: Callable[[int, int], None]) -> None:
        self._remote, self._jobs, self._on_progress = remote, jobs, on_progress
        self.listings: dict[str, tuple[FileRef, ...]] = {}
        self.disk = 0
        self._seen: set[str] = set()
        self._small: dict[str, bytes] = {}
        self._small_bytes = 0
        self._large: dict[str, tuple[str, int]] = {}
        self._shares: dict[Source, _Share] = {}
        self._field = "inputs"

    def send(self) -> None:
        for procs in self._jobs.distinct(*INPUT_FIELDS):
            try:
                size = self._check(self._jobs.spec(procs.start))
            except FallowError as error:
                if type(error) is not FallowError:
                    raise
                raise FileError(self._jobs.origin(procs.start, self._field), str(error)) from error
            self.disk = max(self.disk, -(-size // 1024))
        self._offer_small()
        digests = tuple(self._large)
        for start in range(0, len(digests), 100 * _BATCH_FILES):
            offer = api.Offer(self._jobs.id, {}, digests[start : start + 100 * _BATCH_FILES])
            self._upload([digest for digest in self._remote.ask(api.OFFER, offer) if digest in self._large])

    def _check(self, spec: JobSpec) -> int:
        """The bytes that a job takes. A large input that jobs share is not gone through again for each."""
        shares = sorted(map(self._share, dict.fromkeys(sources(spec))), key=lambda share: len(share.names))
        check_amount(sum(len(share.names) for share in shares), sum(share.name_bytes for share in shares))
        smaller = [name for share in shares[:-1] for name in share.names]
        if smaller and (len(set(smaller)) < len(smaller) or not shares[-1].names.isdisjoint(smaller)):
            return sum(file.size for file in lay_out(spec, self._listing))
        return sum(share.size for share in shares)

    def _share(self, source: Source) -> _Share:
        self._field = source.field
        if (share := self._shares.get(source)) is None:
            files = list(named_files(source, self._listing(source)))
            names = frozenset(file.name for file in files)
            share = _Share(names, len("".join(names).encode()), sum(file.size for file in files))
            if len(files) > 1:
                self._shares[source] = share
        return share

    def _listing(self, source: Source) -> tuple[FileRef, ...]:
        if source.path not in self.listings:
            try:
                self.listings[source.path] = tuple(self._walk(source.path))
            except FileNotFoundError as error:
                fix = _fix_for_missing(source)
                raise FallowError(f"the input {error.filename} does not exist. {fix}") from error
            except ConnectionError:
                raise
            except OSError as error:
                raise FallowError(f"the input {error.filename} cannot be read: {error.strerror}.") from error
        return self.listings[source.path]

    def _walk(self, top: str) -> Iterator[FileRef]:
        """Links are followed: they are the student's own."""
        pending: list[tuple[str, tuple[tuple[int, int], ...]]] = [("", ())]
        for name, above in pending:
            path = posixpath.join(top, name) if name else top
            facts = os.stat(path)
            if name.encode(errors="replace").decode() != name:
                raise FallowError(f"the name of the input {path!a} is not UTF-8. Rename it.")
            if stat.S_ISREG(facts.st_mode):
                yield FileRef(name, *self._read(path), bool(facts.st_mode & stat.S_IXUSR))
            elif not stat.S_ISDIR(facts.st_mode):
                raise FallowError(f"the input {path} is neither a file nor a folder. Remove it, or leave it out.")
            elif (here := (facts.st_dev, facts.st_ino)) in above:
                raise FallowError(f"the input {path} is a link to a folder that it is in. Remove the link.")
            else:
                yield FileRef(name)
                pending += ((posixpath.join(name, entry), (*above, here)) for entry in sorted(os.listdir(path)))
                check_amount(len(pending) - 1, 0)

    def _read(self, path: str) -> tuple[str, int]:
        with open(path, "rb") as file:
            if len(data := file.read(SMALL_FILE + 1)) > SMALL_FILE:
                file.seek(0)
                digest = hashlib.file_digest(file, "sha256").hexdigest()
                self._large[digest] = path, file.tell()
                return digest, file.tell()
        if (digest := digest_of(data)) not in self._seen:
            self._seen.add(digest)
            self._small[digest] = data
            self._small_bytes += len(data)
            if self._small_bytes > _BATCH_BYTES or len(self._small) >= _BATCH_FILES:
                self._offer_small()
        return digest, len(data)

    def _offer_small(self) -> None:
        if self._small:
            self._remote.ask(api.OFFER, api.Offer(self._jobs.id, self._small, ()))
            self._small, self._small_bytes = {}, 0

    def _upload(self, digests: list[str]) -> None:
        done, total = 0, sum(self._large[digest][1] for digest in digests)

        def chunks(path: str) -> Iterator[bytes]:
            nonlocal done
            with open(path, "rb") as file:
                while chunk := file.read(CHUNK):
                    yield chunk
                    self._on_progress(done := done + len(chunk), total)

        for digest in digests:
            path = self._large[digest][0]
            try:
                self._remote.upload(self._jobs.id, digest, chunks(path))
            except RefusedError as error:
                raise FallowError(f"The input {path} was not taken. {error}") from error


def _fix_for_missing(source: Source) -> str:
    if "*" in source.path:
        return "Patterns are not expanded here: list the files, or name their folder."
    if source.field == "inputs" and os.path.isfile(source.path.partition(" ")[0]):
        return "Put commas between the names."
    return "Create it, or correct the name."
