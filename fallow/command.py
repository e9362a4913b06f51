"""How every command ends: an exit status and, on failure, one message and no traceback."""

import os
import re
import sys
from collections.abc import Callable

from fallow.errors import FallowError

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    """Spell out the characters that would drive a terminal instead of showing on it."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n")


def tell(message: str) -> None:
    """Speak to the person, on standard error: standard output belongs to scripts."""
    print(printable(message), file=sys.stderr, flush=True)


def run_command(body: Callable[[], int], prefix: str) -> int:
    try:
        status = body()
        sys.stdout.flush()
    except BrokenPipeError:  # as in `condor_q | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (FallowError, OSError) as error:
        tell(f"{prefix}: {error}")
        return 1
    except KeyboardInterrupt:
        return 130
    return status
