"""A script, as the configuration describes it."""

import os
import re
import stat
from collections.abc import Callable
from enum import Enum
from pathlib import Path
from typing import NamedTuple

from fallow.config import Config, cron, settings
from fallow.config.kinds import Setting, T
from fallow.config.table import DEFAULT
from fallow.macros import FileError


class Mode(Enum):
    PERIODIC = "Periodic"
    WAIT_FOR_EXIT = "WaitForExit"
    ONE_SHOT = "OneShot"


class Script(NamedTuple):
    name: str
    executable: Path
    arguments: tuple[str, ...]
    environment: dict[str, str]
    folder: Path
    mode: Mode
    period: float
    prefix: str
    kill: bool
    timeout: float
    rerun: bool


def scripts(config: Config) -> list[Script]:
    """Raises FileError for the first mistake."""
    return [_script(config, name) for name in config.get(settings.STARTD_CRON_JOBLIST)]


def hindrance(script: Script) -> tuple[Setting[Path], str] | None:
    """What keeps a script from running, and the setting that leads to it. The kernel's errors name the wrong file."""
    path, first = script.executable, b""
    try:
        if not script.folder.is_dir():
            return cron.CWD, f"there is no folder {script.folder}. Correct the name."
        if not stat.S_ISREG(mode := path.stat().st_mode):
            return cron.EXECUTABLE, f"{path} is not a file. Name the program."
        if not mode & 0o111:
            return cron.EXECUTABLE, f"{path} is not executable. Run `chmod +x` on it."
        with path.open("rb") as file:
            first = file.readline(256)
    except PermissionError:  # the agent may be allowed more than whoever asks
        return None
    except (OSError, ValueError):
        return cron.EXECUTABLE, f"there is no file {path}. Correct the name."
    if not first.startswith(b"#!"):
        is_text = b"\0" not in first
        return (cron.EXECUTABLE, f"{path} does not begin with #!. Add a line such as #!/bin/sh.") if is_text else None
    if first.endswith(b"\r\n"):
        return cron.EXECUTABLE, f"{path} has Windows line endings (CRLF). Save it with Unix ones (LF)."
    interpreter = os.fsdecode(b"".join(first[2:].split()[:1]))
    if not os.path.isfile(script.folder / interpreter):
        return cron.EXECUTABLE, f"the #! line of {path} names `{interpreter}`, which is not there. Correct that line."
    return None


def _script(config: Config, name: str) -> Script:
    def get(setting: Setting[T]) -> T:
        return config.get(cron.of(name, setting))

    def lacks(setting: Setting[T], wanted: str) -> FileError:
        macro = cron.of(name, setting).name
        return FileError(config.origin(macro) or listed, f"the script {name} needs {macro}. Set it to {wanted}.")

    listed = config.origin(settings.STARTD_CRON_JOBLIST.name) or DEFAULT
    if not re.fullmatch(r"\w+", name):
        raise FileError(listed, f"STARTD_CRON_JOBLIST lists `{name}`. A script's name has only letters, digits and _.")
    if not config.expand(cron.of(name, cron.EXECUTABLE).name):
        raise lacks(cron.EXECUTABLE, "the program's full path")
    arguments, environment = _as_in_a_submit_file(config, name)
    script = Script(
        name=name,
        executable=get(cron.EXECUTABLE),
        arguments=arguments,
        environment=environment,
        folder=get(cron.CWD),
        mode=Mode(get(cron.MODE)),
        period=get(cron.PERIOD),
        prefix=get(cron.PREFIX),
        kill=get(cron.KILL),
        timeout=get(cron.TIMEOUT),
        rerun=get(cron.RECONFIG_RERUN),
    )
    if script.mode is Mode.PERIODIC and not script.period:
        raise lacks(cron.PERIOD, "a time such as 5m")
    return script


def _as_in_a_submit_file(config: Config, name: str) -> tuple[tuple[str, ...], dict[str, str]]:
    """The arguments and the environment."""
    arguments, environment = (cron.of(name, setting) for setting in (cron.ARGS, cron.ENV))
    if not (config.get(arguments) or config.get(environment)):
        return (), {}
    from fallow.submit import lists, values  # most agents never need to load the submit language

    def read(setting: Setting[str | None], convert: Callable[[str], T], nothing: T) -> T:
        try:
            return convert(text) if (text := config.get(setting)) else nothing
        except values.BadValueError as error:
            raise FileError(config.origin(setting.name) or DEFAULT, f"{setting.name}: {error}") from None

    words: tuple[str, ...] = read(arguments, lambda text: lists.arguments(text).words, ())
    return words, read(environment, lambda text: lists.environment(text, ";"), {})
