"""What the user has said about how a file is to be read."""

from dataclasses import dataclass

from maxent.errors import ProblemError


@dataclass(frozen=True)
class Reading:
    sheet: str | None = None
    decimal: str | None = None
    separator: str | None = None
    encoding: str | None = None
    na: str | None = None  # what NA is among labels: "missing" or "label"

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ProblemError(f"The decimal mark is . or , and not {self.decimal!r}.")
        if self.na not in (None, "missing", "label"):
            raise ProblemError(f"NA is read as missing or as a label, and not as {self.na!r}.")
