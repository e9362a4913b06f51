"""`condor_config_val`: what a setting's value is, and where it was set."""

import os
import re
import sys

from fallow.command import tell
from fallow.condor import version
from fallow.condor.flags import Command, CommandLine, Flag
from fallow.config import Config, load, settings
from fallow.config.policy import POLICIES, template_text
from fallow.config.table import DEFAULTS, DETECTED
from fallow.errors import FallowError
from fallow.macros import FileError, Macro, MacroError, Use

_SUBSYSTEMS = ("startd", "schedd", "master", "collector", "negotiator")
_IN_AD = {"IS_OWNER": "IsOwner", "NUM_CPUS": "TotalCpus", "MEMORY": "TotalMemory", "FULL_HOSTNAME": "Machine"}
_IN_TEMPLATE = re.compile(r", line [0-9]+, use \w+:\w+$")

_COMMAND = Command(
    "condor_config_val",
    "NAME... | use CATEGORY[:TEMPLATE]",
    "Show settings as this machine's configuration files define them.",
    (
        Flag("verbose", 1, "also show the file and line, and the value as written"),
        Flag("config", 2, "list the files that are read, and check them"),
        Flag("dump", 1, "show every macro, or those that the names match as regular expressions"),
        Flag("summary", 3, "show what each file and the environment set"),
        Flag("raw", 2, "do not expand macros (the default with -dump)"),
        Flag("expanded", 2, "expand macros (the default without -dump)"),
        Flag("evaluate", 2, "evaluate each value as a ClassAd expression"),
        Flag("default", 3, "show the built-in value, whatever the files say"),
        Flag("macro", 3, "expand each NAME as text, as in '$(SPOOL)/x'"),
        Flag("root-config", 4, "start from this file", ("FILE",)),
        Flag("subsystem", 3, "read the files as this subsystem does", ("NAME",)),
        *(Flag(name, 3, f"the same as -subsystem {name.upper()}") for name in _SUBSYSTEMS),
        Flag("name", 1, "show what this machine has in force: its policy and its STARTD_ATTRS", ("MACHINE",)),
        Flag("pool", 1, "with -name, fail unless this is your pool's manager", ("HOST[:PORT]",)),
    ),
)


def main() -> int:
    return _COMMAND.run(_run, sys.argv[1:])


def _run(line: CommandLine) -> int:
    if len(line.words) > 1 and line.words[0].lower() == "use":
        _show_template("".join(line.words[1:]))
        return 0
    overview = any(line.has(flag) for flag in ("config", "dump", "summary"))
    if not (line.words or overview):
        tell(_COMMAND.help())
        return 1
    if line.has("name"):
        if overview:
            raise FallowError("With -name, give the names of settings. A machine's files can be listed only on it.")
        return _show_in_force(line)
    subsystem = line.last("subsystem") or next((name for name in _SUBSYSTEMS if line.has(name)), "")
    root = line.last("root-config")
    config = load(subsystem, os.environ | {"FALLOW_CONFIG": root} if root else os.environ)
    for remark in _review(config) if overview else config.warnings:
        tell(remark)
    if line.has("config"):
        _list_files(config)
    if line.has("summary"):
        _summarise(config)
    elif line.has("dump"):
        _dump(config, line)
    elif line.has("macro"):
        for text in line.words:
            print(config.expand_text(text))
    else:
        return max([_show(config, name, line) for name in line.words], default=0)
    return 0


def _review(config: Config) -> list[str]:
    """A bad value is only a remark here: the listing is what helps to find its cause."""
    try:
        config.check()
    except FileError as error:
        return [*config.notices(), str(error)]
    return config.notices()


def _show(config: Config, name: str, line: CommandLine) -> int:
    macro, verbose = config.definition(name), line.has("verbose")
    value = macro and (macro.value if line.has("raw") else config.expand(name))
    if macro and line.has("default"):
        value = (default := _default(macro)) and (default if line.has("raw") else config.expand_text(default))
    if value is not None and line.has("evaluate"):
        value = _evaluated(value)
    if macro is None or value is None:
        tell(f"Not defined: {macro.name if macro else name.upper()}")
    else:
        print(_assignment(macro.name, value) if verbose else value)
    if verbose and macro:
        print(f" # at: {_place(config, macro)}")
        if not line.has("raw"):
            print(_comment("raw", f"{macro.name} = {macro.value}", indent=3))
        for notice in config.notices(macro.name):
            tell(notice)
    if verbose:
        print()
    return int(value is None)


def _evaluated(text: str) -> str:
    from fallow.classad import ClassAdSyntaxError, parse, unparse

    try:
        return unparse(parse(text).evaluate())
    except ClassAdSyntaxError:
        return text


def _show_in_force(line: CommandLine) -> int:
    """An agent answers no questions, but its ad holds the settings that decide what it does."""
    from fallow.classad import unparse
    from fallow.condor.printing import show
    from fallow.condor.selecting import named_ads, pool_of
    from fallow.wire import api
    from fallow.wire.ads import unpack

    machine = line.values("name")[-1].rpartition("@")[2]
    ad, status = named_ads(list(map(unpack, pool_of(line).ask(api.SLOTS, api.Nothing()))), [machine])[0], 0
    for name in line.words:
        if (attribute := _IN_AD.get(name.upper(), name)) in ad:
            value = unparse(ad.evaluate(attribute) if line.has("evaluate") else ad[attribute])
            value = str(ad[attribute]) if attribute == "Machine" else value  # a setting's text has no quotes
            show(_assignment(name.upper(), value) if line.has("verbose") else value)
        else:
            status = 1
            tell(f"Not defined: {name.upper()}. {machine} advertises only its policy, size and STARTD_ATTRS.")
    return status


def _list_files(config: Config) -> None:
    if not config.files:
        tell("No configuration file was found, so the defaults apply. FALLOW_CONFIG can name one.")
    headings = ["Configuration source:", f"Local configuration source{'s' if len(config.files) > 2 else ''}:"]
    for index, path in enumerate(config.files):
        if index < len(headings):
            tell(headings[index])
        print(f"\t{path}", flush=True)


def _summarise(config: Config) -> None:
    print(f"# condor_config_val {version.lines()[0]}")
    sources: dict[str, list[str]] = {}
    for macro in config.changes():
        if macro.origin != DETECTED and macro.value != _default(macro):
            source = _IN_TEMPLATE.sub("", macro.origin.file)
            sources.setdefault(source, []).append(_assignment(macro.name, macro.value))
    for source, assignments in sources.items():
        print(f"\n#\n# from {source}\n#", *assignments, sep="\n")


def _dump(config: Config, line: CommandLine) -> None:
    try:
        patterns = [re.compile(word, re.IGNORECASE) for word in line.words or ("",)]
    except re.error as error:
        raise FallowError(f"-dump takes regular expressions, and {error.pattern!r} is not one: {error}.") from None
    print(f"# Configuration from machine: {config.get(settings.FULL_HOSTNAME)}")
    for pattern in patterns:
        print(f"\n# Parameters with names that match {pattern.pattern}:" if pattern.pattern else "")
        for name in filter(pattern.search, config.names()):
            _dump_one(config, name, line)
    if not line.has("verbose"):
        print("# Contributing configuration file(s):", *(f"#\t{path}" for path in config.files), sep="\n")


def _dump_one(config: Config, name: str, line: CommandLine) -> None:
    macro = config.definition(name)
    assert macro, "the name came from the configuration"
    expanded = macro.value
    if line.has("expanded") or line.has("verbose"):
        try:
            expanded = config.expand(name) or ""
        except FileError as error:  # the rest of the dump is what helps to find the cause
            tell(str(error))
    print(_assignment(name, expanded if line.has("expanded") else macro.value))
    if line.has("verbose"):
        print(f" # at: {_place(config, macro)}")
        print(_comment("raw", macro.value) if line.has("expanded") else _comment("expanded", expanded))
        if default := _default(macro):
            print(_comment("default", default))


def _default(macro: Macro) -> str | None:
    default = DEFAULTS.get(macro.name.lower())
    return default.value if default else None


def _place(config: Config, macro: Macro) -> str:
    """HTCondor points at a definition's last line, and counts a template's lines from 0."""
    origin = macro.origin
    if _IN_TEMPLATE.search(origin.file):
        return f"{origin.file}+{origin.line - 1}"
    return str(origin._replace(line=config.last_line(origin)))


def _assignment(name: str, value: str) -> str:
    return "\n   ".join([f"{name} @=end", *value.split("\n")]) + "\n@end" if "\n" in value else f"{name} = {value}"


def _comment(label: str, text: str, indent: int = 5) -> str:
    heading = f" # {label}: "
    return f"\n #{' ' * indent}".join([heading, *text.split("\n")]) if "\n" in text else heading + text


def _show_template(title: str) -> None:
    category, _, rest = title.partition(":")
    name, _, arguments = rest.removesuffix(")").partition("(")
    if category.upper() == "POLICY" and not name:
        print("use POLICY accepts", *map(str.upper, POLICIES), sep="\n  ")
        return
    try:
        text = template_text(Use(category, name, (arguments,)))
    except MacroError:
        text = None
    if text is None:  # HTCondor, too, prints this on standard output and succeeds
        print(f"Not defined: use {title.upper()}")
    else:
        print(f"use {title.upper()} is", *text.splitlines(), sep="\n\t")
