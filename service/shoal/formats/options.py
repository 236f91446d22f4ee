"""What a sender can say about a body: query parameters over HTTP, options of `shoal push`."""

from typing import Literal
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, field_validator


class ReadOptions(BaseModel):
    model_config = ConfigDict(frozen=True)

    ignore: tuple[str, ...] = Field(
        (), description="Fields to leave out. Columns without names go by number, from 0."
    )
    keep: tuple[str, ...] = Field(
        (), description="Columns that are readings, though they look like a row counter or text."
    )
    missing: tuple[FiniteFloat, ...] = Field(
        (), description="Numbers that stand for a missing reading, such as -200."
    )
    time_field: str | None = Field(
        None, description="The field that holds the time, where its name does not show it."
    )
    timezone: str | None = Field(
        None, description="The zone of times that state none, such as Europe/Rome. UTC if unset."
    )
    date_order: Literal["dmy", "mdy", "ymd"] | None = Field(
        None, description="Settles dates such as 01/02/2024."
    )
    decimal: Literal["point", "comma"] | None = Field(
        None, description="Settles numbers such as 1,234 in CSV."
    )

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str | None) -> str | None:
        if name is not None:
            try:
                ZoneInfo(name)
            except (KeyError, ValueError, OSError):
                raise ValueError("no such time zone; use a name such as Europe/Rome") from None
        return name


DEFAULT_OPTIONS = ReadOptions()
