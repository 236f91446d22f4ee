"""Dropping the unfinished commit that a crash can leave at the end of the append-only file.

Redis would cut only the last partial command. The commit's earlier commands would stay, and be
applied at the restart after. It also refuses the zeros that a power cut can leave.
"""

import mmap
import re
import subprocess
from pathlib import Path

from shoal.logs import log

_END_OF_COMMIT = b"*1\r\n$4\r\nEXEC\r\n"


def cut_torn_tail(server: str, data_dir: Path) -> None:
    files = data_dir.glob("appendonlydir/*.incr.aof")
    newest = max(files, key=lambda path: int(path.name.split(".")[-3]), default=None)
    if newest is None or not (size := newest.stat().st_size):
        return
    with newest.open("r+b") as file:
        with mmap.mmap(file.fileno(), 0) as content:
            last_commit = content.rfind(_END_OF_COMMIT)
        if last_commit >= 0 and last_commit + len(_END_OF_COMMIT) == size:
            return
        whole = _whole_bytes(server, newest)
        # Damage before a finished commit is no torn tail: Redis refuses it, and a person decides.
        if whole is not None and last_commit < whole < size:
            file.truncate(whole)
            log.warning("an unfinished commit was dropped", extra={"fields": {"at": whole}})


def _whole_bytes(server: str, path: Path) -> int | None:
    """Started under this name, the server is its own checker."""
    checked = subprocess.run(["redis-check-aof", path], executable=server, capture_output=True)
    found = re.search(rb"ok_up_to=(\d+)", checked.stdout)
    return int(found[1]) if found else None
