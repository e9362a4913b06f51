"""The settings that each script in STARTD_CRON_JOBLIST has."""

import re
from typing import Any

from fallow.config import kinds
from fallow.config.kinds import Setting, T

SETTINGS: list[Setting[Any]] = []
_STEM = "STARTD_CRON_<NAME>_"


def _declare(name: str, kind: kinds.Kind[T], default: str, help: str) -> Setting[T]:
    setting = Setting(_STEM + name, kind, default, help)
    SETTINGS.append(setting)
    return setting


EXECUTABLE = _declare("EXECUTABLE", kinds.PATH, "", "The program. No shell is used.")
ARGS = _declare("ARGS", kinds.OPTIONAL_TEXT, "", "Its arguments, written as in a submit file.")
ENV = _declare("ENV", kinds.OPTIONAL_TEXT, "", "Variables to add to the agent's, written as in a submit file.")
CWD = _declare("CWD", kinds.PATH, "/", "The folder that it runs in.")
MODE = _declare("MODE", kinds.one_of("Periodic", "WaitForExit", "OneShot"), "Periodic", "When it runs.")
PERIOD = _declare(
    "PERIOD",
    kinds.PERIOD,
    "0",
    "From one start to the next for `Periodic`, which needs it. From an exit to the next start for `WaitForExit`.",
)
PREFIX = _declare("PREFIX", kinds.PREFIX, "", "Put before the name of each attribute that it prints.")
KILL = _declare("KILL", kinds.BOOLEAN, "False", "Whether a `Periodic` script is killed when its next run is due.")
TIMEOUT = _declare(
    "TIMEOUT", kinds.POSITIVE_PERIOD, "10m", "It is killed after this long without exiting or printing `-`."
)
RECONFIG_RERUN = _declare("RECONFIG_RERUN", kinds.BOOLEAN, "False", "Whether each reload starts it afresh.")


def of(script: str, setting: Setting[T]) -> Setting[T]:
    return setting._replace(name=setting.name.replace("<NAME>", script))


def script_of(name: str) -> str | None:
    """The script whose setting a macro of this name would be."""
    matches = (re.fullmatch(of(r"(\w+)", setting).name, name.upper()) for setting in SETTINGS)
    return next((found[1] for found in matches if found), None)
