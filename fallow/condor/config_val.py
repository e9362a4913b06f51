"""`condor_config_val`: what a setting's value is, and where it was set."""

import re
import sys

from fallow.command import tell
from fallow.condor.flags import Command, CommandLine, Flag
from fallow.config import Config, load, settings
from fallow.config.policy import POLICIES, template_text
from fallow.config.table import DEFAULTS
from fallow.errors import FallowError
from fallow.macros import FileError, MacroError, Use

_SUBSYSTEMS = ("startd", "schedd", "master", "collector", "negotiator")

_COMMAND = Command(
    "condor_config_val",
    "NAME... | use CATEGORY[:TEMPLATE]",
    "Show settings as this machine's configuration files define them.",
    (
        Flag("verbose", 1, "also show the file and line, and the value as written"),
        Flag("config", 3, "list the files that are read"),
        Flag("dump", 2, "show every macro, or those that the names match as regular expressions"),
        Flag("raw", 2, "do not expand macros (the default with -dump)"),
        Flag("expand", 2, "expand macros (the default without -dump)"),
        Flag("subsystem", 3, "read the files as this subsystem does", ("NAME",)),
        *(Flag(name, 3, f"the same as -subsystem {name.upper()}") for name in _SUBSYSTEMS),
    ),
)


def main() -> int:
    return _COMMAND.run(_run, sys.argv[1:])


def _run(line: CommandLine) -> int:
    if len(line.words) > 1 and line.words[0].lower() == "use":
        return _show_template("".join(line.words[1:]))
    if not (line.words or line.has("dump") or line.has("config")):
        tell(_COMMAND.help())
        return 1
    config = load(line.last("subsystem") or next((name for name in _SUBSYSTEMS if line.has(name)), ""))
    status = 0
    if line.has("config"):
        _list_files(config)
    if line.has("dump"):
        _dump(config, line)
    else:
        status = max([_show(config, name, line) for name in line.words], default=0)
    if line.has("config") or line.has("dump"):
        for notice in config.notices():
            tell(notice)
    return status


def _show(config: Config, name: str, line: CommandLine) -> int:
    macro = config.definition(name)
    value = macro and (macro.value if line.has("raw") else config.expand(name))
    if not macro or not value:
        tell(f"Not defined: {name}")
        return 1
    if not line.has("verbose"):
        print(value)
        return 0
    print(_assignment(macro.name.upper(), value))
    print(f" # at: {macro.origin}")
    print(f" # raw: {macro.name.upper()} = {macro.value}\n")
    for notice in config.notices(macro.name):
        tell(notice)
    return 0


def _list_files(config: Config) -> None:
    if not config.files:
        tell("No configuration file was found, so the defaults apply. FALLOW_CONFIG can name one.")
    headings = ["Configuration source:", f"Local configuration source{'s' if len(config.files) > 2 else ''}:"]
    for index, path in enumerate(config.files):
        if index < len(headings):
            tell(headings[index])
        print(f"\t{path}", flush=True)


def _dump(config: Config, line: CommandLine) -> None:
    print(f"# Configuration from machine: {config.get(settings.FULL_HOSTNAME)}\n")
    for word in line.words or ("",):
        try:
            pattern = re.compile(word, re.IGNORECASE)
        except re.error as error:
            raise FallowError(f"-dump takes regular expressions, and {word!r} is not one: {error}.") from None
        if word:
            print(f"# Parameters with names that match {word}:")
        for name in filter(pattern.search, config.names()):
            _dump_one(config, name, line)
    print("# Contributing configuration file(s):")
    for path in config.files:
        print(f"#\t{path}")


def _dump_one(config: Config, name: str, line: CommandLine) -> None:
    macro = config.definition(name)
    assert macro, "the name came from the configuration"
    expanded = macro.value
    if line.has("expand") or line.has("verbose"):
        try:
            expanded = config.expand(name) or ""
        except FileError as error:  # the rest of the dump is what helps to find the cause
            tell(str(error))
    print(_assignment(name, expanded if line.has("expand") else macro.value))
    if not line.has("verbose"):
        return
    print(f" # at: {macro.origin}")
    if expanded != macro.value:
        print(f" # raw: {macro.value}" if line.has("expand") else f" # expanded: {expanded}")
    default = DEFAULTS.get(name.lower())
    if default and default.value and default != macro:
        print(f" # default: {default.value}")


def _assignment(name: str, value: str) -> str:
    return f"{name} @=end\n{value}\n@end" if "\n" in value else f"{name} = {value}"


def _show_template(title: str) -> int:
    category, _, rest = title.partition(":")
    name, _, arguments = rest.removesuffix(")").partition("(")
    if category.upper() == "POLICY" and not name:
        print("use POLICY accepts", *POLICIES, sep="\n  ")
        return 0
    try:
        text = template_text(Use(category, name, (arguments,)))
    except MacroError:
        text = None
    if text is None:
        tell(f"Not defined: use {title.upper()}")
        return 1
    print(f"use {title.upper()} is", *text.splitlines(), sep="\n\t")
    return 0
