"""`shoal backup` and `shoal restore`: a zip file of every stream's export, and the API keys."""

import json
import os
import secrets
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from shoal.cli.common import DEFAULT_URL, AdminKey, Url, connect, print_error, printable, say
from shoal.errors import Conflict, Invalid, Malformed, NotFound, ShoalError, Unavailable

if TYPE_CHECKING:
    from shoal.client import Client

_FORMAT = 3
_INDEX = "backup.json"
_EXPORT_TRIES = 3
_SECONDS, _RETRIES = 3600, 8  # a large stream takes a while

File = Annotated[Path, typer.Argument(metavar="FILE", help="The backup.")]


def backup(file: File, url: Url = DEFAULT_URL, key: AdminKey = None) -> None:
    """Save every stream and API key of a running service to one file."""
    if file.exists() and not file.is_file():
        raise Invalid(f"{file} is not a plain file", "Name the file to write.")
    names: list[str] = []
    with (
        connect(url, key, _SECONDS, _RETRIES) as client,
        tempfile.TemporaryDirectory(dir=file.parent) as folder,
    ):
        keys = client.request("GET", "/v1/keys/export")["keys"]
        whole, one = Path(folder, "whole"), Path(folder, "one")
        whole.touch(0o600)
        with zipfile.ZipFile(whole, "w") as archive:

            def save(name: str) -> None:
                if _export(client, name, one):
                    archive.write(one, _member(len(names)))
                    names.append(name)

            failed = _for_each([stream["name"] for stream in client.streams()], save)
            index = {"format": _FORMAT, "id": secrets.token_hex(8), "streams": names, "keys": keys}
            archive.writestr(_INDEX, json.dumps(index))
        if failed:  # it must not take the place of an earlier backup that is whole
            file = file.with_name(f"{file.name}.incomplete")
        with whole.open("rb") as written:
            os.fsync(written)
        whole.replace(file)
    _report(f"Wrote {len(names):,} streams and {len(keys):,} keys to {file}.", failed)


def restore(file: File, url: Url = DEFAULT_URL, key: AdminKey = None) -> None:
    """Add a backup's streams and keys to a running service. No stream there is replaced."""
    try:
        with zipfile.ZipFile(file) as archive:
            index = json.loads(archive.read(_INDEX))
            if index["format"] > _FORMAT:
                raise Invalid(f"The backup has format {index['format']}.", "Upgrade Shoal.")
            if damaged := archive.testzip():
                raise zipfile.BadZipFile(f"{damaged} is damaged")
            members = {name: _member(at) for at, name in enumerate(index["streams"])}
            with (
                connect(url, key, _SECONDS, _RETRIES) as client,
                tempfile.TemporaryDirectory() as folder,
            ):

                def load(name: str) -> None:
                    one = Path(archive.extract(members[name], folder))
                    # With the backup's own key, a restore that broke off can be run again.
                    client.import_stream(name, one, idempotency_key=f"restore-{index['id']}")
                    one.unlink()

                failed = _for_each(list(members), load)
                # Last, as they may close a server that asked for no key.
                keys = client.request("POST", "/v1/keys/import", {"keys": index["keys"]})["keys"]
    except (zipfile.BadZipFile, LookupError, TypeError, ValueError) as error:
        raise Malformed(
            f"This is not a whole file from `shoal backup`: {error}.",
            "One stream's export goes in with `shoal import`.",
        ) from None
    _report(f"Restored {len(members) - failed:,} streams and {keys:,} keys.", failed)


def _member(number: int) -> str:
    """By number, as a stream's name may not suit a file system."""
    return f"streams/{number}.shoal"


def _export(client: "Client", name: str, file: Path, tries: int = _EXPORT_TRIES) -> bool:
    """False for a stream that has meanwhile been deleted."""
    try:
        client.export_stream(name, file)
    except NotFound:
        return False
    except Unavailable:
        if tries > 1:
            return _export(client, name, file, tries - 1)
        client.state(name)  # raises if the server is away, which ends the whole backup
        raise Conflict(
            "its export broke off each time, as one does that Redis has no room to copy",
            "Pause its writers or give Redis more memory. The server's log has the cause.",
        ) from None
    return True


def _for_each(names: list[str], work: Callable[[str], None]) -> int:
    """How many failed for a cause of their own, which does not stop the others."""
    failed = 0
    for name in names:
        try:
            work(name)
        except (Conflict, Invalid, Malformed) as error:
            print_error(error, printable(name))
            failed += 1
    return failed


def _report(done: str, failed: int) -> None:
    say(done)
    if failed:
        raise ShoalError(f"{failed:,} of the streams were left out", "See the causes above.")
