"""A request that the manager turns down."""

from http import HTTPStatus

from fallow.errors import FallowError


class Refusal(FallowError):
    """Raised before anything has been changed, so there is nothing to undo."""

    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status
