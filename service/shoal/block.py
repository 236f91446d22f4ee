"""Samples as a body or a file brought them, before they meet a stream's features."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray


@dataclass(slots=True)
class Block:
    values: NDArray[np.float64]
    """Shape (samples, fields), C order. NaN is a missing reading; infinity never occurs."""

    names: tuple[str, ...] | None = None
    """One per column, or None where the columns go by position."""

    times: NDArray[np.float64] | None = None
    """Seconds since the epoch, one per sample. NaN or None means the time of arrival."""

    left_out: dict[str, str] = field(default_factory=dict)
    """Fields that are no features, each with the reason: "text", "empty", "row counter"."""
