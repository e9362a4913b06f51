"""Sends the letters that are due, and waits out a server that is down."""

import asyncio
import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import TypeVar

from fallow import clock
from fallow.backoff import Backoff
from fallow.config import Config, settings
from fallow.errors import FallowError
from manager.mail.outbox import Outbox
from manager.mail.smtp import post
from manager.server.hub import Hub

log = logging.getLogger(__name__)

Result = TypeVar("Result")
_LOOK_EVERY = 1.0
_LONGEST_PAUSE = 300.0


async def send_mail(hub: Hub) -> None:
    """Until it is cancelled."""
    outbox, backoff, complaint = Outbox(hub.store), Backoff(_LOOK_EVERY, _LONGEST_PAUSE, 2), ""
    while True:
        config = hub.config
        try:
            if not await _send_round(hub, outbox, config):
                await asyncio.sleep(_LOOK_EVERY)
                continue
        except Exception as error:
            if complaint != (complaint := str(error)):
                trace = None if isinstance(error, FallowError) else error
                log.warning("Cannot send mail, which is kept and tried again. %s", error, exc_info=trace)
            until = clock.now().steady + backoff.pause()
            while hub.config is config and clock.now().steady < until:  # new settings are tried at once
                await asyncio.sleep(_LOOK_EVERY)
        else:
            if complaint:
                log.info("Mail is going out again.")
            backoff.reset()
            complaint = ""


async def _send_round(hub: Hub, outbox: Outbox, config: Config) -> bool:
    """False if nothing was due."""
    letters = outbox.due(hub.pool, config.get(settings.MAIL_PER_HOUR), clock.now())
    await hub.committed()
    for letter in letters:
        with hub.changing() as pool:
            mail = outbox.seal(letter, pool, clock.now())
        await hub.committed()
        if mail:
            refusals = await _in_thread(partial(post, config, mail.identity, mail.recipients, mail.text))
            with hub.changing():
                outbox.settle(mail, refusals, clock.now())
            await hub.committed()
    return bool(letters)


async def _in_thread(work: Callable[[], Result]) -> Result:
    """Unlike `asyncio.to_thread`, it lets the manager stop while a server keeps it waiting."""
    future: Future[Result] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)

    threading.Thread(target=run, name="mail", daemon=True).start()
    return await asyncio.wrap_future(future)
