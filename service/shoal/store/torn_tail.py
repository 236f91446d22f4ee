"""Dropping the unfinished commit that a crash can leave at the end of the append-only file.

Redis would cut only the last partial command. The commit's earlier commands would stay, and be
applied at the restart after. It also refuses the zeros that a power cut can leave.
"""

import mmap
import re
from pathlib import Path

from shoal.logs import log

_END_OF_COMMIT = b"*1\r\n$4\r\nEXEC\r\n"
_OPEN_COMMIT = re.compile(rb"\*1\r\n\$5\r\nMULTI\r\n")
_COMMAND_AFTER = re.compile(rb"\r\n\*\d+\r\n\$")
_ARRAY, _STRING = re.compile(rb"\*(\d{1,10})\r\n"), re.compile(rb"\$(\d{1,10})\r\n")


def cut_torn_tail(data_dir: Path) -> None:
    files = data_dir.glob("appendonlydir/*.incr.aof")
    newest = max(files, key=lambda path: int(path.name.split(".")[-3]), default=None)
    if newest is None or not (size := newest.stat().st_size):
        return
    with newest.open("r+b") as file:
        with mmap.mmap(file.fileno(), 0) as content:
            whole = _whole_bytes(content)
            if _COMMAND_AFTER.search(content, whole) and not _OPEN_COMMIT.match(content, whole):
                return  # damage amid whole commands is for a person to judge
        if whole < size:
            file.truncate(whole)
            log.warning("an unfinished commit was dropped", extra={"fields": {"at": whole}})


def _whole_bytes(content: mmap.mmap) -> int:
    """Where the last command ends that is whole and in no open MULTI.

    Only what follows the last EXEC is read. Damage before it is no torn tail: Redis refuses
    that, and a person decides.
    """
    last_commit = content.rfind(_END_OF_COMMIT)
    whole = at = last_commit + len(_END_OF_COMMIT) if last_commit >= 0 else 0
    while not _OPEN_COMMIT.match(content, at) and (command := _ARRAY.match(content, at)):
        at = command.end()
        for _ in range(int(command[1])):
            if not (word := _STRING.match(content, at)):
                return whole
            at = word.end() + int(word[1]) + 2
            if content[at - 2 : at] != b"\r\n":
                return whole
        whole = at
    return whole
