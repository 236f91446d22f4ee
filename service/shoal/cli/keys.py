"""`shoal keys`."""

import time
from typing import Annotated

import typer

from shoal.cli.common import DEFAULT_URL, AdminKey, Url, connect, say
from shoal.cli.tables import print_table

keys = typer.Typer(no_args_is_help=True, help="Make, list and revoke API keys.")


@keys.command()
def create(
    role: Annotated[list[str], typer.Option(help="push, label, read or admin. May be repeated.")],
    prefix: Annotated[str, typer.Option(help="Only streams whose names start with this.")] = "",
    name: Annotated[str, typer.Option(help="To remember it by.")] = "",
    url: Url = DEFAULT_URL,
    key: AdminKey = None,
) -> None:
    """Make a key and print it, this once."""
    roles = sorted({word for given in role for word in given.lower().replace(",", " ").split()})
    with connect(url, key) as client:
        made = client.create_key(roles, prefix=prefix, name=name)
    say(f"Made key {made['id']}. Keep its secret, which is not stored:", err=True)
    say(made["key"])


@keys.command("list")
def list_keys(url: Url = DEFAULT_URL, key: AdminKey = None) -> None:
    """List the keys, without their secrets."""
    with connect(url, key) as client:
        found = client.keys()
    rows = []
    for each in found:
        created = time.strftime("%Y-%m-%d %H:%M", time.localtime(each["created"]))
        rows.append(
            [each["id"], created, ",".join(each["roles"]), f"{each['prefix']}*", each["name"]]
        )
    print_table(["ID", "CREATED", "ROLES", "STREAMS", "NAME"], rows, left=range(5))


@keys.command()
def revoke(
    key_id: Annotated[str, typer.Argument(metavar="ID", help="From `shoal keys list`.")],
    url: Url = DEFAULT_URL,
    key: AdminKey = None,
) -> None:
    """Revoke a key."""
    with connect(url, key) as client:
        client.revoke_key(key_id)
    say(f"Revoked key {key_id}.")
