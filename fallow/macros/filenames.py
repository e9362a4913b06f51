"""`$F`: the pieces of a file's name. Both kinds of slash separate folders, so every machine gives the same answer."""

import re

_ABSOLUTE = re.compile(r"[/\\]|[A-Za-z]:[/\\]")
_AFTER_SLASH = re.compile(r"(?<=[/\\])")


def filename_parts(path: str, letters: str, folder: str) -> str:
    """The pieces of `path` that the letters after `$F` ask for. `f` starts a relative path from `folder`."""
    if len(path) > 1 and path[0] == path[-1] and path[0] in "\"'":
        path = path[1:-1]
    if "f" in letters and path and folder and not _ABSOLUTE.match(path):
        slash = "\\" if "\\" in folder and "/" not in folder else "/"
        path = folder.removesuffix(slash) + slash + path.removeprefix("./")
    if "u" in letters:
        path = path.replace("\\", "/")
    elif "w" in letters:
        path = path.replace("/", "\\")
    if any(letter in letters for letter in "pdnx"):
        path = _select(path, letters)
    if "q" not in letters:
        return path
    return f"'{path}'" if "a" in letters else f'"{path}"'


def _select(path: str, letters: str) -> str:
    *folders, name = _AFTER_SLASH.split(path)
    dot = name.rfind(".")
    stem, extension = (name[:dot], name[dot:]) if dot > 0 else (name, "")
    if "d" in letters:
        folders = folders[-letters.count("d") :]
    elif "p" not in letters:
        folders = []
    start = "".join(folders)
    if "n" in letters:
        return start + (name if "x" in letters else stem)
    if "x" in letters:
        return start + name if start else extension[1:] if "b" in letters else extension
    return start[:-1] if "b" in letters else start
