"""Which files make up the configuration, and the order in which they are read."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from fallow.config import settings
from fallow.config.config import Config
from fallow.config.kinds import Setting
from fallow.config.policy import template_text
from fallow.config.table import DETECTED, ENVIRONMENT, ConfigTable, literal
from fallow.macros import FileError, Macro, MacroError, Reader, Statement, command_output, located
from fallow.macros.errors import quoted

_OVERRIDE = re.compile(r"_condor_([\w.]+)", re.IGNORECASE)
_SPACED_NAME = re.compile(r"(\w[\w.]*+(?:\s+[\w.]++)+)\s*=")
_MAX_LOCAL_SOURCES = 1000


def root_files(environ: Mapping[str, str] = os.environ) -> list[Path]:
    """The files at which reading starts. Those that the environment names are listed whether or not they exist."""
    if names := environ.get("FALLOW_CONFIG"):
        return [Path(name).absolute() for name in names.split(os.pathsep) if name not in ("", "ONLY_ENV")]
    if name := environ.get("CONDOR_CONFIG"):
        return [] if name == "ONLY_ENV" else [Path(name).absolute()]
    import platformdirs

    system = platformdirs.site_config_path("fallow") if os.name == "nt" else Path("/etc/fallow")
    usual = [folder / "fallow.conf" for folder in (platformdirs.user_config_path("fallow"), system)]
    return [path for path in usual if os.path.exists(path)][:1]


def load(subsystem: str = "", environ: Mapping[str, str] = os.environ) -> Config:
    """Read the configuration as one part sees it: `STARTD.NAME` wins over `NAME` when `subsystem` is `STARTD`."""
    environ = dict(environ)
    table = ConfigTable(subsystem, environ)
    files, warnings, tested = [], [], set()
    for path in root_files(environ):
        reader = _Root(path, table, environ).read()
        files += reader.files
        warnings += reader.warnings
        tested |= reader.names
    for variable, value in environ.items():
        if found := _OVERRIDE.fullmatch(variable):
            table.define(found[1], value.strip(), ENVIRONMENT)
    return Config(table, files, warnings, sorted(tested))


class _Root:
    """One root file and the local files that it leads to."""

    def __init__(self, path: Path, table: ConfigTable, environ: Mapping[str, str]) -> None:
        self._path = path
        self._table = table
        self._environ = environ
        self._reader = Reader(table, path.parent, environ, templates=template_text, beside_file=True)
        self._done: set[Path] = set()

    def read(self) -> Reader:
        lists = {settings.LOCAL_CONFIG_DIR: self._read_folder, settings.LOCAL_CONFIG_FILE: self._read_local_file}
        # What an earlier root file listed has been read already.
        followed = {setting: self._listing(setting) for setting in lists}
        self._table.define("CONFIG_ROOT", literal(str(self._path.parent)), DETECTED)
        self._read_file(self._path)
        while setting := next((each for each in lists if self._table.get(each.name) is not followed[each][0]), None):
            (before, old_entries), (macro, entries) = followed[setting], self._listing(setting)
            followed[setting] = macro, entries
            extended = before.value != macro.value and before.value in macro.value
            named_in = Path(macro.origin.file)
            folder = named_in.parent if named_in in self._reader.files else self._path.parent
            with located(macro.origin):
                for entry in entries:
                    if not (extended and entry in old_entries):
                        lists[setting](entry, folder)
        return self._reader

    def _listing(self, setting: Setting[str | None]) -> tuple[Macro, list[str]]:
        macro = self._table.get(setting.name)
        assert macro, "every setting has a default"
        text = Config(self._table).get(setting) or ""
        if text.endswith("|"):
            return macro, [text]
        folder = Path(macro.origin.file).parent
        # Spaces separate names, unless they are part of a name that exists.
        pieces = [piece.strip() for piece in re.split(r"[,\n]", text) if piece.strip()]
        return macro, [
            name for piece in pieces for name in ([piece] if os.path.exists(folder / piece) else piece.split())
        ]

    def _read_folder(self, entry: str, folder: Path) -> None:
        excluded = Config(self._table).get(settings.LOCAL_CONFIG_DIR_EXCLUDE_REGEXP)
        try:
            names = sorted(os.listdir(folder / entry))
        except FileNotFoundError:
            return
        except OSError as error:
            raise MacroError(f"the folder {folder / entry} cannot be read: {error.strerror}.") from None
        for name in names:
            if not (excluded and excluded.search(name)) and os.path.isfile(folder / entry / name):
                self._read_file(folder / entry / name)

    def _read_local_file(self, entry: str, folder: Path) -> None:
        if entry.endswith("|"):
            if self._is_new(folder / entry):
                output = command_output(entry.removesuffix("|").strip(), folder, self._environ)
                self._finish(self._reader.read_text(output, entry))
        elif os.path.exists(folder / entry):
            self._read_file(folder / entry)
        elif Config(self._table).get(settings.REQUIRE_LOCAL_CONFIG_FILE):
            raise MacroError(
                f"{folder / entry} does not exist. Correct the name, or set REQUIRE_LOCAL_CONFIG_FILE = False."
            )

    def _read_file(self, path: Path) -> None:
        if self._is_new(path):
            self._finish(self._reader.read_file(path))

    def _is_new(self, source: Path) -> bool:
        """Each source is read once, which ends files that list each other."""
        source = Path(os.path.normpath(source))
        if source in self._done:
            return False
        if len(self._done) >= _MAX_LOCAL_SOURCES:
            raise MacroError(f"there are more than {_MAX_LOCAL_SOURCES:,} local configuration files.")
        self._done.add(source)
        return True

    def _finish(self, statements: Iterator[Statement]) -> None:
        for text, origin, _ in statements:
            if found := _SPACED_NAME.match(text):
                self._reader.warnings.append(f"{origin}: {quoted(found[1])} is ignored, as a name cannot have spaces.")
            elif not text.startswith("[") or "=" in text:  # a [Heading] is a comment
                raise FileError(
                    origin,
                    f"{quoted(text)} is not a setting. Write NAME = value, start a comment with #, "
                    "or end the line above with \\ to continue it.",
                )
