"""The file that `shoal export` writes: a whole stream in a zip file of JSON and arrays.

stream.json     the format's version, the stream's definition and counters, its events
model.bin       what `Model.to_bytes` gives, once the stream has features
critiques.json  the critiqued samples with their verdicts
window/N.npy    stored samples from seq N on, and in window/N.json their labels
"""

import io
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from typing import Any, BinaryIO, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from shoal.errors import Invalid, Malformed, TooLarge
from shoal.formats.npy import array_in
from shoal.limits import MAX_ARCHIVE_BYTES, MAX_BODY_BYTES
from shoal_algorithms.model import Model

FORMAT = 1


class Contents(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    name: str
    features: tuple[str, ...]
    left_out: dict[str, str]
    settings: dict[str, Any]
    vitals: dict[str, Any]
    anchors: bytes
    events: list[dict[str, Any]]


class _Version(msgspec.Struct):
    format: int


class Exported(NamedTuple):
    model: Model
    features: tuple[str, ...]
    """The order of the columns that the model takes."""


def load_model(path: str | PathLike[str]) -> Exported:
    """The model in a file from `shoal export`, to use with no server."""
    with open(path, "rb") as file, reading(file) as archive:  # noqa: PTH123
        if not (saved := archive.model()):
            raise Invalid("The exported stream had no samples, so it has no model.")
        return Exported(Model.from_bytes(saved), archive.contents.features)


class Writer:
    """Needs no seeking, so the file can be sent while it is written."""

    def __init__(self, file: BinaryIO, contents: Contents, model: bytes, critiques: bytes) -> None:
        self._zip = zipfile.ZipFile(file, "w")
        self._zip.writestr("stream.json", msgspec.json.encode(contents))
        self._zip.writestr("model.bin", model)
        self._zip.writestr("critiques.json", critiques)

    def add_samples(self, seq: int, rows: NDArray[np.void], labels: Sequence[str | None]) -> None:
        array = io.BytesIO()
        np.save(array, rows, allow_pickle=False)
        self._zip.writestr(f"window/{seq}.npy", array.getvalue())
        self._zip.writestr(f"window/{seq}.json", msgspec.json.encode(labels))

    def close(self) -> None:
        self._zip.close()


class Reader:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._zip, self._room = archive, MAX_ARCHIVE_BYTES
        described = self._read("stream.json", MAX_BODY_BYTES)
        if (version := msgspec.json.decode(described, type=_Version).format) != FORMAT:
            raise Invalid(
                f"The file has format {version}, and this Shoal reads format {FORMAT}.",
                "Upgrade Shoal.",
            )
        self.contents = msgspec.json.decode(described, type=Contents)

    def model(self) -> bytes:
        return self._read("model.bin")

    def critiques(self) -> bytes:
        return self._read("critiques.json")

    def samples(self) -> Iterator[tuple[int, NDArray[Any], list[str | None]]]:
        for name in self._zip.namelist():
            if name.startswith("window/") and name.endswith(".npy"):
                stem = name.removesuffix(".npy")
                named = self._read(f"{stem}.json", MAX_BODY_BYTES)
                labels = msgspec.json.decode(named, type=list[str | None])
                yield (
                    int(stem.removeprefix("window/")),
                    array_in(self._read(name, MAX_BODY_BYTES)),
                    labels,
                )

    def _read(self, name: str, most: int = MAX_ARCHIVE_BYTES) -> bytes:
        member = self._zip.getinfo(name)
        if member.compress_type != zipfile.ZIP_STORED:
            raise ValueError("it was packed anew")
        self._room -= member.compress_size
        if self._room < 0 or member.compress_size > most:
            raise too_large()
        return self._zip.read(member)


def too_large() -> TooLarge:
    return TooLarge(
        f"The file is too large: an import takes {MAX_ARCHIVE_BYTES:,} bytes at most.",
        "Export fewer of the stored samples, with the option `last`.",
    )


@contextmanager
def reading(file: BinaryIO) -> Iterator[Reader]:
    """Whatever shows that the file is damaged while the block runs is raised as `Malformed`."""
    try:
        with zipfile.ZipFile(file) as archive:
            yield Reader(archive)
    except (
        *(zipfile.BadZipFile, msgspec.DecodeError, EOFError, OSError, RuntimeError),
        *(LookupError, TypeError, ValueError, OverflowError),
    ) as error:
        raise Malformed(
            f"This is not a whole file from `shoal export`: {str(error)[:200]}.",
            "Export the stream again. A table of samples goes in with `shoal push`.",
        ) from None
