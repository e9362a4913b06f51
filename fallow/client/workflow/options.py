"""What a DAG is submitted with, and the names of the files that its run makes."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from fallow.config import Config, load, settings
from fallow.dag.graph import Dag
from fallow.dag.walk import Throttles
from fallow.macros import FileError, MacroTable, Reader

LOG_VARIABLE = "_CONDOR_DAGMAN_LOG"
_LIMITS = {
    "max_jobs": ("-MaxJobs", settings.DAGMAN_MAX_JOBS_SUBMITTED),
    "max_idle": ("-MaxIdle", settings.DAGMAN_MAX_JOBS_IDLE),
    "max_pre": ("-MaxPre", settings.DAGMAN_MAX_PRE_SCRIPTS),
    "max_post": ("-MaxPost", settings.DAGMAN_MAX_POST_SCRIPTS),
    "max_hold": ("-MaxHold", settings.DAGMAN_MAX_HOLD_SCRIPTS),
}
_SETTINGS = {setting.name for _, setting in _LIMITS.values()} | {settings.DAGMAN_ALWAYS_RUN_POST.name}


class Options(Struct, frozen=True):
    """None leaves a choice to the configuration."""

    files: tuple[str, ...]
    max_jobs: int | None = None
    max_idle: int | None = None
    max_pre: int | None = None
    max_post: int | None = None
    max_hold: int | None = None
    always_post: bool | None = None
    config: str | None = None
    priority: int = 0
    batch_name: str | None = None
    auto_rescue: bool = True
    rescue_from: int = 0
    use_dag_dir: bool = False
    force: bool = False
    no_mail: bool = False
    import_env: bool = False

    def arguments(self) -> Iterator[str]:
        """For `condor_dagman`."""
        for file in self.files:
            yield from ("-Dag", file)
        valued = {
            **{flag: getattr(self, field) for field, (flag, _) in _LIMITS.items()},
            "-Config": self.config,
            "-Priority": self.priority or None,
            "-Batch-Name": self.batch_name,
            "-AutoRescue": int(self.auto_rescue),
            "-DoRescueFrom": self.rescue_from,
        }
        for flag, value in valued.items():
            yield from () if value is None else (flag, str(value))
        switches = {
            "-AlwaysRunPost": self.always_post is True,
            "-DontAlwaysRunPost": self.always_post is False,
            "-UseDagDir": self.use_dag_dir,
            "-Force": self.force,
            "-suppress_notification": self.no_mail,
            "-import_env": self.import_env,
        }
        yield from (flag for flag, is_on in switches.items() if is_on)


class Tuning:
    """A flag wins over the DAG's CONFIG file, and that over the usual configuration."""

    def __init__(self, options: Options, dag: Dag, folder: Path) -> None:
        self.warnings: list[str] = []
        config = self._load(options.config or dag.config, folder)
        jobs, idle, pre, post, self.max_hold = (
            config.get(setting) if (given := getattr(options, field)) is None else int(given)
            for field, (_, setting) in _LIMITS.items()
        )
        self.throttles = Throttles(jobs, idle, pre, post)
        given = options.always_post
        self.always_post = config.get(settings.DAGMAN_ALWAYS_RUN_POST) if given is None else given

    def _load(self, file: str | None, folder: Path) -> Config:
        config = load("DAGMAN")
        if file is None:
            return config
        table = MacroTable()
        for statement in Reader(table, folder, os.environ).read_file(Path(file)):
            raise FileError(statement.origin, "this is not understood. Write `NAME = value`.")
        self.warnings += (
            f"{macro.origin}: {macro.name} has no effect on a DAG in Fallow."
            for macro in table
            if macro.name.upper() not in _SETTINGS
        )
        return load("DAGMAN", {**os.environ, **{f"_CONDOR_{macro.name}": macro.value for macro in table}})


class Files:
    """They lie beside the first DAG file, under its name."""

    def __init__(self, folder: Path, files: tuple[str, ...]) -> None:
        self.folder, self.name = folder, files[0]
        self._rescue_stem = f"{files[0]}{'_multi' * (len(files) > 1)}.rescue"
        self.journal, self.nodes_log = self.path("journal"), self.path("nodes.log")
        self.halt, self.lock = self.path("halt"), self.path("lock")

    def path(self, ending: str) -> Path:
        return self.folder / f"{self.name}.{ending}"

    def rescue(self, number: int) -> str:
        return f"{self._rescue_stem}{number:03}"

    def rescue_numbers(self) -> list[int]:
        stem = self.folder / self._rescue_stem
        pattern = re.compile(re.escape(stem.name) + "([0-9]{3}|[1-9][0-9]{3,8})")
        return sorted(int(found[1]) for name in os.listdir(stem.parent) if (found := pattern.fullmatch(name)))

    def rescue_to_use(self, options: Options) -> int:
        """0 for none."""
        return options.rescue_from or (max(self.rescue_numbers(), default=0) if options.auto_rescue else 0)

    def next_rescue(self) -> int:
        return max(self.rescue_numbers(), default=0) + 1
