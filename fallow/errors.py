"""The base of every error that is meant for a person to read."""


class FallowError(Exception):
    """Says what happened, where, and what to do next. Commands print it without a traceback."""
