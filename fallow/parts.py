"""How one part of Fallow starts another.

This file is run by its path, with the current folder off the module path and Fallow's own folder first on it, so a
student's `agent.py` or `manager.py` is never taken for Fallow's.
"""

import os
import sys
from importlib import import_module

_MODULES = {
    "fallow-agent": "agent.cli",
    "fallow-keeper": "agent.runner.keeper.main",
    "fallow-helper": "agent.idle.helper",
    "fallow-local-manager": "manager.local",
    "fallow-courier": "fallow.client.courier.main",
    "fallow-supervisor": "fallow.client.supervisor",
}


def command(part: str, *arguments: str | os.PathLike[str]) -> list[str]:
    return [sys.executable, "-P", os.path.abspath(__file__), part, *map(str, arguments)]


if __name__ == "__main__":
    sys.path.insert(0, os.path.dirname(os.path.dirname(__file__)))
    del sys.argv[0]
    sys.exit(import_module(_MODULES[sys.argv[0]]).main())
