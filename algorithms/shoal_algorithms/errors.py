"""What the library raises when it refuses an input. Nothing has changed when one is raised."""


class Refused(ValueError):
    """A request that cannot be met; the message names the cause and the remedy."""


class UnknownCluster(Refused):
    """An id that names no living cluster."""


class BadSample(Refused):
    """A sample that the model cannot take, by its row and, where one is at fault, its column."""

    def __init__(self, reason: str, row: int, column: int | None = None) -> None:
        where = f"row {row}" if column is None else f"row {row}, column {column}"
        super().__init__(f"{where}: {reason}")
        self.reason = reason
        self.row = row
        self.column = column
