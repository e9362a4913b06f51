"""Makes the end of docs/advice.md: `python -m fallow.lint.reference`."""

from fallow.submit.advice import RULES


def reference() -> str:
    lines = []
    for needs_pool, title in ((True, "Rules that ask the pool"), (False, "Rules that need only your files")):
        lines += ["", f"## {title}", "", "| Rule | Finds | Reason | Fix |", "|---|---|---|---|"]
        rules = (rule for rule in RULES.values() if rule.needs_pool == needs_pool)
        lines += (f"| `{rule.name}` | {rule.finds} | {rule.reason} | {rule.fix} |" for rule in rules)
    return "\n".join(lines[1:]) + "\n"


if __name__ == "__main__":
    print(reference(), end="")
