"""Reads the manager's settings again while it runs."""

import logging
from typing import Any

from fallow.config import Setting, load, settings
from fallow.errors import FallowError
from fallow.service import note_reload, tune_logging
from manager.pool import rules_of
from manager.server.hub import Hub

log = logging.getLogger(__name__)

_READ_ONCE: tuple[Setting[Any], ...] = (settings.SPOOL, settings.NETWORK_INTERFACE, settings.COLLECTOR_PORT)


def reload(hub: Hub) -> str | None:
    """What is wrong with the configuration, if anything is. Then nothing has changed."""
    try:
        (config := load("MANAGER")).check()
        rules, changes = rules_of(config), [prepare(config) for prepare in hub.on_reload]
        tune_logging("manager", config)
    except (FallowError, OSError) as error:
        log.error("The last good settings stay, because of %s", error)
        return str(error)
    for notice in config.notices():
        log.warning("%s", notice)
    hub.reconfigure(config, rules)
    for change in changes:
        change()
    note_reload(hub.first_config, config, _READ_ONCE)
    return None
