"""How the service starts its own processes: `python -m shoal.launch MODULE ARGUMENT...`."""

import atexit
import gc
import os
import runpy
import signal
import sys
import threading

SUPERVISED = "SHOAL_SUPERVISED"
"""Set for a child that is to end when its standard input closes, as at its parent's death."""

# The usual 700 costs a tenth of the time of importing and of compiling, and slows pushes.
_GC_THRESHOLD = 50_000


def command(module: str, *arguments: str) -> list[str]:
    """With -P, no file in the working folder can stand in for a module."""
    return [sys.executable, "-P", "-m", "shoal.launch", module, *arguments]


def collect_seldom() -> None:
    gc.set_threshold(_GC_THRESHOLD)
    atexit.register(gc.freeze)  # or Python would walk every object once more as it exits


def _end_with_input() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    if os.environ.pop(SUPERVISED, None):
        threading.Thread(target=_end_with_input, daemon=True).start()
    collect_seldom()
    runpy.run_module(sys.argv.pop(1), run_name="__main__", alter_sys=True)
