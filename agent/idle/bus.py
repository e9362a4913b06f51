"""What the users of D-Bus have in common."""

from jeepney import DBusErrorResponse, MatchRule

PATIENCE = 5.0
FAILURES = (OSError, EOFError, ValueError, KeyError, RuntimeError, DBusErrorResponse)
"""jeepney has no one class for a bus that is missing, misnamed or gone, or that refuses."""


def signals_from(name: str, interface: str | None = None) -> tuple[MatchRule, MatchRule]:
    """Rules for a service's signals, and for its coming and going."""
    owner = MatchRule(type="signal", sender="org.freedesktop.DBus", member="NameOwnerChanged")
    owner.add_arg_condition(0, name)
    return MatchRule(type="signal", sender=name, interface=interface), owner
