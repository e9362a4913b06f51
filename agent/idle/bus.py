"""What the users of D-Bus have in common."""

import os
from typing import Any
from urllib.parse import quote

from jeepney import DBusAddress, DBusErrorResponse, MatchRule, MessageFlag, new_method_call
from jeepney.io.blocking import DBusConnection, open_dbus_connection
from jeepney.wrappers import unwrap_msg

PATIENCE = 5.0
FAILURES = (OSError, EOFError, ValueError, KeyError, RuntimeError, DBusErrorResponse)
"""jeepney has no one class for a bus that is missing, misnamed or gone, or that refuses."""


def signals_from(name: str, interface: str | None = None) -> tuple[MatchRule, MatchRule]:
    """Rules for a service's signals, and for its coming and going."""
    owner = MatchRule(type="signal", sender="org.freedesktop.DBus", member="NameOwnerChanged")
    owner.add_arg_condition(0, name)
    return MatchRule(type="signal", sender=name, interface=interface), owner


def session_bus() -> DBusConnection:
    usual = f"unix:path={quote(os.environ.get('XDG_RUNTIME_DIR', ''))}/bus"
    return open_dbus_connection(os.environ.get("DBUS_SESSION_BUS_ADDRESS") or usual, auth_timeout=PATIENCE)


def ask(bus: DBusConnection, address: DBusAddress, method: str, *numbers: int, timeout: float | None) -> Any:
    """A method's one result. It never starts the service, which may belong to another desktop than the one in use."""
    call = new_method_call(address, method, "u" * len(numbers) or None, numbers)
    call.header.flags |= MessageFlag.no_auto_start
    return unwrap_msg(bus.send_and_get_reply(call, timeout=timeout))[0]
