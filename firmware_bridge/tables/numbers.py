"""Cells become numbers, whichever decimal mark the file uses."""

import re
import unicodedata
from contextlib import suppress

import numpy as np

from firmware_bridge.block import Floats, Mask
from firmware_bridge.tables.options import ReadOptions
from firmware_bridge.tables.questions import Answer, Question
from firmware_bridge.tables.write import Categorical

_BLANKS = {
    "",
    "na",
    "n/a",
    "nan",
    "null",
    "none",
    "-",
    "--",
    "---",
    "#n/a",
    "nodata",
    "no data",
    "unknown",
    "unavailable",
}
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234 may have decimals or thousands
_NUMBER_WITH_MARK = {
    "point": re.compile(r"[-+]?(\d+|[1-9]\d{0,2}([, '’]\d{3})+|(?=\.\d))(\.\d*)?(e[-+]?\d+)?"),
    "comma": re.compile(r"[-+]?(\d+|[1-9]\d{0,2}([. '’]\d{3})+|(?=,\d))(,\d*)?(e[-+]?\d+)?"),
}
_AS_PYTHON = {"point": str.maketrans("", "", ", '’"), "comma": str.maketrans(",", ".", ". '’")}


class Numbers:
    """Reads one file's cells, and remembers which decimal marks they have shown."""

    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._seen: set[str] = set()

    @property
    def uses_comma(self) -> bool:
        return self._options.decimal == "comma" or (not self._options.decimal and "comma" in self._seen)

    def learn_decimal_mark(self, columns: list[Categorical]) -> None:
        """Remember each decimal mark that is the only way to read some cell."""
        if not any("," in "".join(column.names) for column in columns):
            return
        for column in columns:
            for text in map(_tidied, column.names):
                marks = [mark for mark, pattern in _NUMBER_WITH_MARK.items() if pattern.fullmatch(text)]
                if len(marks) == 1:
                    self._seen.update(marks)

    def read(self, column: Categorical) -> tuple[Floats, Mask]:
        """Return the values, and which cells hold text that is no number."""
        if not self.uses_comma:
            with suppress(ValueError):
                plain = np.array([name if name not in ("", "NA") else "nan" for name in column.names], float)
                return plain[column.codes], np.zeros(len(column.codes), bool)
        values = [self._number(_tidied(name)) for name in column.names]
        text = np.array([value is None for value in values], bool)
        return np.array(values, float)[column.codes], text[column.codes]

    def _number(self, text: str) -> float | None:
        """Return NaN for an empty cell, and None for text."""
        if text in _BLANKS:
            return np.nan
        if self._options.decimal:
            marks = [self._options.decimal]
        elif _AMBIGUOUS.fullmatch(text):
            marks = [self._mark_of_ambiguous(text)]
        else:
            marks = list(_NUMBER_WITH_MARK)
        for mark in marks:
            if _NUMBER_WITH_MARK[mark].fullmatch(text):
                return float(text.translate(_AS_PYTHON[mark]))
        return None

    def _mark_of_ambiguous(self, text: str) -> str:
        if "," in text and len(self._seen) == 1:
            return next(iter(self._seen))
        if "." in text and "comma" not in self._seen:
            return "point"
        raise Question(
            f"{text} may be a number with decimals or with thousands; "
            f"give the decimal mark with {self._options.prefix}decimal point or comma",
            Answer("decimal", "MARK", "comma" if "," in text else "point"),
        )


def is_number(text: str) -> bool:
    return any(pattern.fullmatch(_tidied(text)) for pattern in _NUMBER_WITH_MARK.values())


def _tidied(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip(" \t\0").lower().replace("−", "-")
