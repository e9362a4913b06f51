"""The configuration: HTCondor's files and names, read into typed settings.

    config = load("STARTD")
    config.get(settings.NUM_CPUS)    # an int, or a FileError that names the file and line

Every command loads it, so nothing slow is imported or detected until a value needs it.
"""

from fallow.config import settings
from fallow.config.config import Config
from fallow.config.kinds import Setting
from fallow.config.loading import load, root_files, salvage

__all__ = ["Config", "Setting", "load", "root_files", "salvage", "settings"]
