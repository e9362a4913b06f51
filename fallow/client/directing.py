"""Gives an admin's order to machines, for both faces of the command line."""

from collections.abc import Callable

from msgspec.structs import replace

from fallow.client.pool import Pool
from fallow.command import one_line, tell
from fallow.config import load, settings
from fallow.errors import FallowError
from fallow.wire import control
from fallow.wire.control import Directive, Receipt

_NAMES_SHOWN = 5


def direct(pool: Pool, directive: Directive, on_success: Callable[[Receipt], None], *, everywhere: bool) -> int:
    """With no names, no constraint and not `everywhere`, the order is for this machine. Returns the exit status.

    A machine that is out of contact is a failure only if it was named, as some of a lab's are always asleep.
    """
    if everywhere and directive.names:
        raise FallowError("Name machines or ask for all of them, but not both.")
    if not (everywhere or directive.names or directive.constraint) and pool.kind == "shared":
        directive = replace(directive, names=(load().get(settings.FULL_HOSTNAME),))
    if any(len(name) > control.LONGEST_NAME for name in directive.names):
        raise FallowError(f"A machine's name has {control.LONGEST_NAME} characters at most.")
    receipts = pool.ask(control.DIRECT, directive)
    absent = [] if directive.names else [receipt.name for receipt in receipts if receipt.is_absent]
    reached = [receipt for receipt in receipts if directive.names or not receipt.is_absent]
    for receipt in reached:
        if receipt.problem:
            tell(f"{'The manager on ' * receipt.is_manager}{one_line(receipt.name)}: {receipt.problem}")
        else:
            on_success(receipt)
    if absent:
        more = f" and {len(absent) - _NAMES_SHOWN:,} more" * (len(absent) > _NAMES_SHOWN)
        tell(f"Out of contact, and so not told: {one_line(', '.join(absent[:_NAMES_SHOWN]))}{more}.")
    if not reached:
        raise FallowError(f"No machine {'that meets the constraint ' * bool(directive.constraint)}is in contact.")
    return int(any(receipt.problem for receipt in reached))
