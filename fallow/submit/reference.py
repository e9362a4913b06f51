"""Makes the end of docs/submit-files.md: `python -m fallow.submit.reference`."""

import textwrap

from fallow.submit.commands import COMMANDS


def reference() -> str:
    lines = ["## Commands", "", "| Command | Other names | Attribute | Meaning |", "|---|---|---|---|"]
    for command in COMMANDS:
        if command.honoured:
            aliases = ", ".join(f"`{alias}`" for alias in command.aliases)
            lines.append(f"| `{command.name}` | {aliases} | `{command.attribute}` | {command.help} |")
    lines += ["", "## Commands that are accepted but ignored", "", "Each gets a warning, and the jobs run without it."]
    for opening, sets_attribute in (("These set their attribute in the job's ad", True), ("These do not", False)):
        names = (each.name for each in COMMANDS if not each.honoured and bool(each.attribute) == sets_attribute)
        listed = ", ".join(f"`{name}`" for name in sorted(names))
        lines += ["", textwrap.fill(f"{opening}: {listed}.", 120)]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(reference(), end="")
