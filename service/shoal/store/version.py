"""The number of the stored format."""

from shoal.errors import Conflict

FORMAT = 3


def check_format(stream: str, stored: bytes | None) -> None:
    if stored is not None and int(stored) > FORMAT:
        raise Conflict(
            f"stream {stream!r} is stored in format {int(stored)}; this Shoal reads up to {FORMAT}",
            "Upgrade Shoal.",
        )
