"""A part of a stream's window, as the engine reads it and as users give it."""

from datetime import UTC, datetime, tzinfo
from typing import Annotated, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

Seq = Annotated[int, Field(ge=0, le=2**62)]


class Span(NamedTuple):
    """A part of the window. Every bound is inclusive, and all that are given apply."""

    from_seq: int | None = None
    to_seq: int | None = None
    last: int | None = None
    since: float | None = None
    until: float | None = None


class WindowPart(BaseModel):
    """A part of the window. Every bound is inclusive, and all that are given apply."""

    from_seq: Seq | None = None
    to_seq: Seq | None = None
    last: Seq | None = Field(None, ge=1, description="Only this many of the newest samples.")
    since: datetime | None = Field(None, description="ISO 8601, or seconds since the epoch.")
    until: datetime | None = None

    def span(self) -> Span:
        return Span(self.from_seq, self.to_seq, self.last, epoch(self.since), epoch(self.until))


class WindowChoice(WindowPart):
    """A part of the window. Every bound is inclusive, and all that are given apply."""

    # For a body. In a query, the route refuses unknown names and suggests the right one.
    model_config = ConfigDict(frozen=True, extra="forbid")


def epoch(moment: datetime | None, zone: tzinfo = UTC) -> float | None:
    return moment.replace(tzinfo=moment.tzinfo or zone).timestamp() if moment else None
