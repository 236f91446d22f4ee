"""The service's one family of errors. Each becomes an RFC 9457 problem document."""

from typing import Any, ClassVar


class ShoalError(Exception):
    """`detail` names the cause and `remedy` what to do; `row` counts a body's samples from 0."""

    status: ClassVar[int] = 500
    retry_after: ClassVar[int | None] = None

    def __init__(
        self,
        detail: str,
        remedy: str | None = None,
        *,
        row: int | None = None,
        field: str | None = None,
    ) -> None:
        super().__init__(detail)
        self.detail = detail
        self.remedy = remedy
        self.row = row
        self.field = field

    @property
    def placed_detail(self) -> str:
        """The detail as a sentence, after the row and field if there are any."""
        place = [] if self.row is None else [f"row {self.row}"]
        place += [] if self.field is None else [f"field {self.field!r}"]
        sentence = self.detail if self.detail.endswith((".", ".)")) else f"{self.detail}."
        return f"{', '.join(place)}: {sentence}" if place else sentence


class Malformed(ShoalError):
    status = 400


class TimedOut(Malformed):
    """A body that stopped arriving."""


class Unauthenticated(ShoalError):
    status = 401


class Forbidden(ShoalError):
    status = 403


class NotFound(ShoalError):
    status = 404


class Conflict(ShoalError):
    status = 409


class Gone(ShoalError):
    status = 410


class PreconditionFailed(ShoalError):
    status = 412


class TooLarge(ShoalError):
    status = 413


class UnsupportedType(ShoalError):
    status = 415


class Invalid(ShoalError):
    status = 422


class Overloaded(ShoalError):
    status = 429
    retry_after = 1


class Unavailable(ShoalError):
    status = 503
    retry_after = 1


def first_fault(error: Any) -> tuple[str | None, str]:
    """The field and the message of the first fault in one of pydantic's validation errors."""
    first = error.errors()[0]
    return str(first["loc"][0]) if first["loc"] else None, first["msg"].removeprefix(
        "Value error, "
    )
