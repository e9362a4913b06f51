"""The `fallow-tray` command. It loads Qt last, so that a second start is quick and a missing Qt is explained."""

import argparse
from importlib.util import find_spec

from agent.gui.session import Session
from fallow.command import run_command
from fallow.errors import FallowError


def _run() -> int:
    parser = argparse.ArgumentParser("fallow-tray", description="See and limit the jobs that run on this computer.")
    parser.add_argument("--background", action="store_true", help="show only the tray icon, as at login")
    background: bool = parser.parse_args().background
    if not find_spec("PySide6"):
        raise FallowError("The tray needs PySide6. Get it with `pip install PySide6-Essentials`.")
    session = Session()
    if not (knocks := session.claim(knock=not background)):
        return 0
    try:
        from agent.gui import app
    except ImportError as error:
        raise FallowError(f"Qt cannot be loaded ({error}). Install the system package with that library.") from error
    return app.run(knocks, background)


def main() -> int:
    return run_command(_run, prefix="fallow-tray")
