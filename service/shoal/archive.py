"""The file that `shoal export` writes: a whole stream in a zip file of JSON and arrays.

stream.json       the format's version, and the stream's definition and counters
model.bin         what `Model.to_bytes` gives, once the stream has features
window/N.npy      stored samples from seq N on, and in window/N.json their labels
window/N.tags     their tags as JSON, if they have any
parts/P/N.msgpack each other key that the stream has in Redis, a page at a time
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

from shoal.block import Tags
from shoal.errors import Invalid, Malformed
from shoal.formats.readers.npy import array_in
from shoal.limits import MAX_BODY_BYTES
from shoal.store import upgrade
from shoal.store.version import FORMAT
from shoal_algorithms.model import Model

_LARGEST_MEMBER = 512 * 2**20  # of a string in Redis


class Contents(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    name: str
    features: tuple[str, ...]
    definition: dict[str, Any]
    stats: dict[str, Any]
    extras: dict[str, bytes]
    lifetimes: dict[str, int] = {}
    """Milliseconds, for the parts that expire."""


class Exported(NamedTuple):
    model: Model
    features: tuple[str, ...]
    """The order of the columns that the model takes."""


def load_model(path: str | PathLike[str]) -> Exported:
    """The model in a file from `shoal export`, to use with no server."""
    with open(path, "rb") as file, reading(file) as archive:  # noqa: PTH123
        if not (saved := archive.model()):
            raise Invalid("The exported stream had no samples, so it has no model.")
        model, features = Model.from_bytes(saved), archive.contents.features
    if features != tuple(f"x{column}" for column in range(len(features))):
        model.feature_names = features
    return Exported(model, features)


class Writer:
    """Needs no seeking, so the file can be sent while it is written."""

    def __init__(self, file: BinaryIO, contents: Contents, model: bytes) -> None:
        self._zip = zipfile.ZipFile(file, "w")
        self._zip.writestr("stream.json", msgspec.json.encode(contents))
        self._zip.writestr("model.bin", model)

    def add_samples(
        self, seq: int, rows: NDArray[np.void], labels: Sequence[str | None], tags: Sequence[Tags]
    ) -> None:
        array = io.BytesIO()
        np.save(array, rows, allow_pickle=False)
        self._zip.writestr(f"window/{seq}.npy", array.getvalue())
        self._zip.writestr(f"window/{seq}.json", msgspec.json.encode(labels))
        if any(tags):
            self._zip.writestr(f"window/{seq}.tags", msgspec.json.encode(tags))

    def add_page(self, part: str, number: int, page: object) -> None:
        self._zip.writestr(f"parts/{part}/{number}.msgpack", msgspec.msgpack.encode(page))

    def close(self) -> None:
        self._zip.close()


class Reader:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._zip = archive
        members = archive.infolist()
        if any(member.compress_type != zipfile.ZIP_STORED for member in members):
            raise ValueError("it was packed anew")
        if sum(member.compress_size for member in members) > archive.start_dir:
            raise ValueError("its members overlap")
        self._described = described = msgspec.json.decode(self._read("stream.json", MAX_BODY_BYTES))
        if (version := described["format"]) > FORMAT:
            raise Invalid(
                f"The file has format {version}, and this Shoal reads up to {FORMAT}.",
                "Upgrade Shoal.",
            )
        self.contents = msgspec.convert(
            upgrade.export(described) if version < FORMAT else described, Contents
        )

    def model(self) -> bytes:
        return self._read("model.bin")

    def pages(self) -> Iterator[tuple[str, bytes]]:
        """Each page of each part, in the order of writing."""
        yield from upgrade.export_pages(self._described, self._read)
        for name in self._zip.namelist():
            if name.startswith("parts/"):
                yield name.split("/")[1], self._read(name)

    def samples(self) -> Iterator[tuple[int, NDArray[Any], list[str | None], list[Tags]]]:
        names = dict.fromkeys(self._zip.namelist())
        for name in names:
            if name.startswith("window/") and name.endswith(".npy"):
                stem = name.removesuffix(".npy")
                named = self._read(f"{stem}.json", MAX_BODY_BYTES)
                labels = msgspec.json.decode(named, type=list[str | None])
                tags = self._read(f"{stem}.tags") if f"{stem}.tags" in names else b"[]"
                yield (
                    int(stem.removeprefix("window/")),
                    array_in(self._read(name, MAX_BODY_BYTES)),
                    labels,
                    msgspec.json.decode(tags, type=list[Tags]),
                )

    def _read(self, name: str, most: int = _LARGEST_MEMBER) -> bytes:
        if self._zip.getinfo(name).compress_size > most:
            raise ValueError(f"{name} is too large")
        return self._zip.read(name)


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
