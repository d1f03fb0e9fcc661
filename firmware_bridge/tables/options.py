"""What a user can say about a file that does not say it itself."""

from dataclasses import dataclass
from typing import Literal

# "corrected" keeps the corrected values of `export` or `replay`, under their targets' names, with their flags.
Role = Literal["node", "reference", "corrected"]


@dataclass(frozen=True)
class ReadOptions:
    role: Role | None = "node"  # None leaves it to the file
    timezone: str | None = None
    stamps: str | None = None  # which end of its interval a stamp marks
    date_order: str | None = None
    repeated_hour: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    same_stamp: str | None = None
    extra_cells: str | None = None
    columns: tuple[str, ...] = ()  # each is HEADER=FIELD[:UNIT][@NODE]
    missing: tuple[float, ...] = ()  # more marks for a missing value
    names: tuple[str, ...] = ()  # of the node in each file, where the file gives none
    only: tuple[str, ...] = ()  # the nodes to keep; empty keeps all
    parameters: tuple[str, ...] = ()  # those that an earlier attempt met, in a table with one row for each
    needs_pollutant: bool = False  # or else the weather alone will do
    command: str = ""  # as it was typed, for advice
    prefix: str = "--"  # how the options are spelt in advice
