"""Warming the default learner's kernels. Any compiling is shared with a second process."""

import os
import subprocess

from numba.core import event

from shoal import launch
from shoal_algorithms.warm_up import help_warm_default, warm_default


class _Helper(event.Listener):  # type: ignore[misc]
    """Starts at the first compile, so a start that finds them all cached pays nothing."""

    process: subprocess.Popen[bytes] | None = None

    def on_start(self, _: object) -> None:
        self.process = self.process or subprocess.Popen(launch.command(__name__))

    def on_end(self, _: object) -> None:
        pass


def warm_kernels() -> None:
    helper = _Helper()
    with event.install_listener("numba:compile", helper):
        warm_default()
    if helper.process:
        helper.process.kill()
        helper.process.wait()


if __name__ == "__main__":
    os.nice(5)
    help_warm_default()
