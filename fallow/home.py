"""The user's own folders for Fallow."""

from pathlib import Path
from typing import Literal

from fallow.errors import FallowError


def user_folder(kind: Literal["config", "state"]) -> Path:
    import platformdirs  # most commands in a throwaway pool need neither

    try:
        return (platformdirs.user_config_path if kind == "config" else platformdirs.user_state_path)("fallow")
    except RuntimeError as error:
        raise FallowError("This user has no home folder. Set HOME.") from error
