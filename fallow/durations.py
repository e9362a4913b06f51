"""A length of time in words."""


def span(seconds: float) -> str:
    for unit, size, smaller, step in (("d", 86400, "h", 3600), ("h", 3600, "m", 60), ("m", 60, "s", 1)):
        if seconds >= size:
            return f"{int(seconds // size)}{unit} {int(seconds % size // step)}{smaller}"
    return f"{max(int(seconds), 0)}s"
