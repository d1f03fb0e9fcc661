"""Reads the columns in which a file marks its own values as good or bad."""

import re

import numpy as np

from firmware_bridge.block import Mask
from firmware_bridge.errors import InputError
from firmware_bridge.tables.names import ColumnMeaning, Rank
from firmware_bridge.tables.write import Coded
from firmware_bridge.vocabulary.text import key

_PASSED = {"", "valid", "ok", "good", "true", "yes", "y", "pass", "v", "r", "p", "ratified", "provisional", "verified"}
_FAILED = {"invalid", "missing", "suspect", "bad", "false", "no", "n", "fail", "failed", "error", "s", "i"}
_YES = ("true", "yes", "y")
_NO = ("false", "no", "n")


class QualityColumn:
    def __init__(self, header: str, meaning: ColumnMeaning, option_prefix: str) -> None:
        self.header = header.strip()
        self._option_prefix = option_prefix
        self._seen: set[str] = set()
        self._good_codes: set[str] = set()
        if meaning.unit:  # in `HEADER=qc:CODE,CODE`, the good codes stand in the unit's place
            self._good_codes = {code.strip() for code in meaning.unit.lower().split(",")}
            if meaning.rank < Rank.GIVEN:
                self._good_codes.add("")

    def failed(self, cells: Coded, present: Mask) -> Mask:
        """Find the rows that have a value and a code that rejects it."""
        codes = [re.sub(r"[.,]0+$", "", name.strip().lower()) for name in cells.names]
        if self._good_codes:
            rejects = [code not in self._good_codes for code in codes]
        else:
            self._seen.update(codes[index] for index in np.unique(cells.codes[present]))
            self._refuse_unknown_codes()
            rejects = [self._passes(code) is False for code in codes]
        is_rejected: Mask = np.array(rejects, bool)[cells.codes]
        return is_rejected & present

    def _refuse_unknown_codes(self) -> None:
        """A code that every row has tells no rows apart, so it need not be known."""
        unknown = sorted(code for code in self._seen if self._passes(code) is None)
        if unknown and len(self._seen) > 1:
            raise InputError(
                f"the quality column {self.header!r} has codes such as {unknown[0][:30]!r}; name those of good values "
                f"with {self._option_prefix}column '{self.header}=qc:CODE,CODE', or ignore it with '{self.header}=skip'"
            )

    def _passes(self, code: str) -> bool | None:
        """Numbers are clear only under a header such as `valid`: under `flag`, some mean good by 0 and some by 1."""
        if "valid" in key(self.header) and re.fullmatch(r"-?\d+", code):
            return int(code) > 0
        if "flag" in key(self.header) and code in _YES + _NO:
            return code in _NO
        if code in _PASSED:
            return True
        if code in _FAILED:
            return False
        return None
