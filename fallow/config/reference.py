"""Prints the settings reference: `python -m fallow.config.reference > docs/settings.md`."""

from fallow.config import cron, settings
from fallow.config.policy import TUNABLES

_INTRODUCTION = """\
# Settings

<!-- Made by `python -m fallow.config.reference > docs/settings.md`. Edit fallow/config/settings.py instead. -->

[Configuration](configuration.md) describes the files and their syntax. Numbers and truth values can be expressions,
such as `5 * 60`. Sizes can have a unit, such as `2GiB`. A time is in seconds, or has one of the units `s`, `m`, `h` and
`d`, as in `2h`. So can a policy setting or macro that counts seconds, if that is its whole value. Commas or spaces
separate the items of a list; put a path that has either in double quotes."""


def page() -> str:
    lines = [_INTRODUCTION]
    for title, section in [*settings.SECTIONS.items(), ("Each script", cron.SETTINGS)]:
        lines += _heading(title, "Setting", "Type", "Default", "Meaning")
        for setting in section:
            older = "".join(f" The items of `{name}` are added." for name in setting.also)
            default = f"`{setting.default}`" if setting.default else "none"
            lines.append(_row(f"`{setting.name}`", setting.kind.description, default, setting.help + older))
    lines += _heading("Macros that tune the policy", "Macro", "Default", "Meaning")
    lines += [_row(f"`{tunable.name}`", f"`{tunable.default}`", tunable.help) for tunable in TUNABLES]
    return "\n".join(lines)


def _heading(title: str, *columns: str) -> list[str]:
    return ["", f"## {title}", "", _row(*columns), "|" + "---|" * len(columns)]


def _row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


if __name__ == "__main__":
    print(page())
