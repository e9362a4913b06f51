"""Fills a sandbox from the manager, and sends a job's files back."""

import asyncio
import posixpath
from collections.abc import Callable
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from agent.link import Link
from agent.runner.cache import InputCache
from agent.runner.launch import streams
from agent.runner.sandbox import AttemptFolder, Record
from fallow.host import Account
from fallow.wire.files import SMALL_FILE, Contents, FileRef
from fallow.wire.machine import Ended

_FILES_PER_TURN = 16
_INLINE_RESULTS = 8 << 20


async def stage(
    folder: AttemptFolder, record: Record, contents: Contents, account: Account | None, cache: InputCache, link: Link
) -> None:
    start = record.start
    replaced = {file.name for file in start.saved}
    files = [
        *((FileRef("", place=place), None) for place in set(streams(start.spec)) if place),
        *((file, record.stamp) for file in start.inputs if file.name not in replaced),
        *((file, None) for file in start.saved),
    ]
    program = posixpath.basename(start.spec.executable) if start.spec.transfer_executable else None
    for done, (file, stamp) in enumerate(files, 1):
        file = replace(file, executable=True) if file.name == program else file
        if file.digest is None or file.digest in contents:
            folder.put(file, contents.get(file.digest or "", b""), account, stamp)
        else:
            with await cache.open(file.digest, partial(link.download, start.claim.attempt, file.digest)) as source:
                put = partial(folder.put, file, source, account, stamp)
                put() if file.size <= SMALL_FILE else await _in_thread(put)
        if done % _FILES_PER_TURN == 0:
            await asyncio.sleep(0)


async def _in_thread(work: Callable[[], None]) -> None:
    """A thread cannot be cancelled, and must not outlast the folder that it works in."""
    working = asyncio.ensure_future(asyncio.to_thread(work))
    try:
        await asyncio.shield(working)
    finally:
        await asyncio.wait([working])


async def send_files(folder: AttemptFolder, report: Ended, link: Link) -> Contents:
    """Upload what is large. Returns the rest, to go inside the report."""
    contents: Contents = {}
    room = _INLINE_RESULTS
    for done, file in enumerate({file.digest: file for file in report.files}.values(), 1):
        if done % _FILES_PER_TURN == 0:
            await asyncio.sleep(0)
        if file.digest is None:
            continue
        path = Path(folder.follow(folder.path_of(file)))  # as it was when its digest was taken
        if file.size <= min(SMALL_FILE, room):
            with path.open("rb") as source:
                contents[file.digest] = source.read(SMALL_FILE)
            room -= file.size
        else:
            await link.upload(report.attempt, file.digest, path)
    return contents
