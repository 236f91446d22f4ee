"""Tying a child's life to that of `shoal serve`, even when that is killed outright."""

import os
import signal
import threading

SUPERVISED = "SHOAL_SUPERVISED"


def exit_with_parent() -> None:
    """Under `shoal serve`, take SIGTERM once the pipe that it holds to this process closes."""

    def watch() -> None:
        os.read(0, 1)
        os.kill(os.getpid(), signal.SIGTERM)

    if os.environ.pop(SUPERVISED, None):
        threading.Thread(target=watch, daemon=True).start()
