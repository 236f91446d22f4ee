"""Online and batch clustering: arrays in, arrays out."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from shoal_algorithms.model import Model

__all__ = ["Model"]


def __getattr__(name: str) -> object:
    # Lazily, so that importing the settings or the errors loads no Numba.
    if name != "Model":
        raise AttributeError(name)
    from shoal_algorithms.model import Model

    return Model
