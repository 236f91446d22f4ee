"""What a sender can say about a body: query parameters over HTTP, options of `shoal push`."""

import codecs
import re
from contextlib import suppress
from typing import Literal
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ConfigDict, Field, field_validator

_CHARACTER_SET = re.compile(r"utf-(8|16|32)|ascii|cp\d|iso8859|mac-|koi8|gb|big5|euc_|shift_jis")

# How loggers and spreadsheets write "no reading", in lower case.
MISSING_WORDS = frozenset(
    {"", "-", "--", "---", "?", "na", "n/a", "#n/a", "nan", "-nan", "null", "none", "nil"}
    | {"<na>", "\\n", "unavailable", "unknown", "nat"}
    | {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
)


def is_encoding(name: str) -> bool:
    """Python also has codecs that are no character sets, and some take quadratic time."""
    try:
        return bool(_CHARACTER_SET.match(codecs.lookup(name).name))
    except (LookupError, ValueError):
        return False


class ReadOptions(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    ignore: tuple[str, ...] = Field(
        (), description="Fields to leave out. Columns without names go by number, from 0."
    )
    keep: tuple[str, ...] = Field(
        (), description="Columns that are readings, though they look like a row counter or text."
    )
    missing: tuple[str, ...] = Field(
        (), description="Numbers or words that stand for a missing reading, such as -200 or ERR."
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
    encoding: str | None = Field(
        None, description="Of CSV that is not UTF-8, such as cp1252 or utf-16."
    )

    @property
    def gaps(self) -> frozenset[str]:
        """The cells that say "no reading", in lower case."""
        if not self.missing:
            return MISSING_WORDS
        return MISSING_WORDS | {word.strip().lower() for word in self.missing}

    @property
    def sentinels(self) -> list[float]:
        numbers = []
        for word in self.missing:
            with suppress(ValueError):
                numbers.append(float(word.replace(",", ".")))
        return numbers

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        if name is not None and not is_encoding(name):
            raise ValueError("no such encoding; use a name such as cp1252 or utf-16")
        return name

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
