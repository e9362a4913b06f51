"""Reads a cluster's input files and sends those that the manager does not have."""

import hashlib
from collections.abc import Callable, Iterator

from fallow.client.inputs import Inputs
from fallow.client.remote import RefusedError, Remote
from fallow.errors import FallowError
from fallow.submit import Cluster
from fallow.wire import api
from fallow.wire.files import CHUNK, SMALL_FILE, digest_of

_BATCH_BYTES = 4 << 20
_BATCH_FILES = 2000


class Sender:
    def __init__(self, remote: Remote, jobs: Cluster, on_progress: Callable[[int, int], None]) -> None:
        self._remote, self._jobs, self._on_progress = remote, jobs, on_progress
        self._seen: set[str] = set()
        self._small: dict[str, bytes] = {}
        self._small_bytes = 0
        self._large: dict[str, tuple[str, int]] = {}

    def send(self, only: tuple[int, ...], *, keep_last: bool) -> tuple[Inputs, dict[str, bytes]]:
        """With `keep_last`, the last batch of small files is returned, to go with the commit."""
        inputs = Inputs(self._jobs, self._read, only)
        if not keep_last:
            self._offer_small()
        digests = tuple(self._large)
        for start in range(0, len(digests), 100 * _BATCH_FILES):
            offer = api.Offer(self._jobs.id, {}, digests[start : start + 100 * _BATCH_FILES])
            self._upload([digest for digest in self._remote.ask(api.OFFER, offer) if digest in self._large])
        return inputs, self._small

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
