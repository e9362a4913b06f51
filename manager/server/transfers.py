"""Large files in and out, in constant memory."""

import asyncio
import hashlib
import os
import secrets
from collections.abc import Callable
from http import HTTPStatus

from aiohttp import web

from fallow.wire.files import CHUNK
from manager.refusal import Refusal
from manager.server.hub import Hub
from manager.store.files import Holder


async def receive_file(hub: Hub, request: web.Request, holder: Callable[[], Holder]) -> web.Response:
    """`holder` refuses a sender who has no right. It is asked again at the end, as the right may have lapsed."""
    holder()
    digest, hasher = request.match_info["digest"], hashlib.sha256()
    upload = hub.store.files.folder / f"upload-{secrets.token_hex(8)}"
    try:
        with upload.open("wb") as file:
            async for chunk in request.content.iter_chunked(CHUNK):
                hasher.update(chunk)
                file.write(chunk)
            file.flush()
            await asyncio.to_thread(os.fsync, file.fileno())
        if hasher.hexdigest() != digest:
            raise Refusal(HTTPStatus.UNPROCESSABLE_ENTITY, "The file changed while it was being sent.")
        with hub.changing():
            hub.store.files.adopt(holder(), digest, upload)
        await hub.committed()
    except ConnectionError:
        raise
    except OSError as error:
        message = f"The manager cannot store this file ({error.strerror}). Tell the pool's admin."
        raise Refusal(HTTPStatus.INSUFFICIENT_STORAGE, message) from error
    finally:
        upload.unlink(missing_ok=True)
    return web.Response(status=HTTPStatus.NO_CONTENT)


async def send_file(hub: Hub, request: web.Request) -> web.StreamResponse:
    """aiohttp's FileResponse goes through asyncio's sendfile, which over TLS is slow and fails on a hang-up."""
    content = hub.store.files.content(request.match_info["digest"])
    if content is None:
        raise Refusal(HTTPStatus.NOT_FOUND, "The manager no longer has that file.")
    if isinstance(content, bytes):
        return web.Response(body=content)
    with content.open("rb") as file:
        response = web.StreamResponse()
        response.content_length = os.fstat(file.fileno()).st_size
        await response.prepare(request)
        while chunk := await asyncio.to_thread(file.read, CHUNK):
            await response.write(chunk)
    return response
