"""What a user can say about a file that does not say it itself."""

from dataclasses import dataclass
from typing import Literal

# "corrected" keeps the corrected values of `export` or `replay`, under their targets' names, beside the raw fields.
Role = Literal["node", "reference", "corrected"]


@dataclass(frozen=True)
class ReadOptions:
    role: Role | None = "node"  # None leaves it to the file
    timezone: str | None = None
    stamps: str | None = None
    date_order: str | None = None
    repeated_hour: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    same_stamp: str | None = None
    columns: tuple[str, ...] = ()
    missing: tuple[float, ...] = ()
    names: tuple[str, ...] = ()
    only: tuple[str, ...] = ()
    prefix: str = "--"  # how the options are spelt in advice
