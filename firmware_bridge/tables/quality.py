"""Reads the columns in which a file marks its own values as good or bad."""

import re
from collections import Counter

import numpy as np

from firmware_bridge.block import Ints, Mask
from firmware_bridge.tables.layout import TableLayout
from firmware_bridge.tables.questions import Answer, Question
from firmware_bridge.tables.write import Categorical
from firmware_bridge.vocabulary.quantities import Rank
from firmware_bridge.vocabulary.text import key, keys, words
from firmware_bridge.vocabulary.units import is_unit

_YES = keys("true yes y oui ja sí sim tak")
_NO = keys("false no n non nein nee não nie")
_PASSED = {
    *_YES,
    *keys("v va r p valid valide válido gültig geldig ok good normal pass ratified provisional preliminary supplied"),
    *keys("verified unverified validated checked"),
}
_FAILED = {
    *_NO,
    *keys("s i invalid invalide inválido ungültig ongeldig missing suspect bad fail failed failure error fault faulty"),
    *keys("rejected calibration maintenance"),
}
_ABOUT_VALIDITY = re.compile("valid|vlid|gultig|gltig|geldig|waznosc")
_INTEGER = re.compile(r"-?\d+")


class QualityColumn:
    def __init__(self, layout: TableLayout, column: int, option_prefix: str) -> None:
        meaning = layout.meanings[column]
        self.header = layout.pattern(column)
        self._name = key(layout.header.names[column])
        self._legend = layout.header.notes.legend
        self._option_prefix = option_prefix
        self._seen: Counter[str] = Counter()
        self._kept: set[str] = set()
        # A home-made node's "alarm" may only mean that the air is bad.
        self._is_threshold = "alarm" in self._name and not layout.is_instrument
        self._is_alarm = meaning.field == "alarm" and not self._is_threshold
        self._has_last_word = bool(_ABOUT_VALIDITY.search(self._name))
        self._is_overruled = not self._has_last_word and any(
            each.field == "qc" and _ABOUT_VALIDITY.fullmatch(key(name)[:5])
            for each, name in zip(layout.meanings, layout.header.names, strict=True)
        )
        self._good_codes: set[str] = set()
        if meaning.unit and meaning.rank >= Rank.DESCRIBED:  # in `HEADER=qc:CODE,CODE` they stand in the unit's place
            self._good_codes = set(map(_code, meaning.unit.split(",")))
            if meaning.rank < Rank.GIVEN:
                self._good_codes.add("")

    def failed(self, cells: Categorical, present: Mask, may_ask: bool) -> Mask:
        """Find the rows that have a value and a code that rejects it."""
        codes = [_code(name) for name in cells.names]
        if self._good_codes:
            rejects = [code not in self._good_codes for code in codes]
        else:
            if may_ask:
                self._count(codes, np.bincount(cells.codes[present], minlength=len(codes)))
            rejects = [self._passes(code) is False for code in codes]
        is_rejected: Mask = np.array(rejects, bool)[cells.codes]
        return is_rejected & present

    def _count(self, codes: list[str], counts: Ints) -> None:
        """A code that every row has tells no rows apart, so it need not be known. Nor may a kept one fail later."""
        for code, count in zip(codes, counts.tolist(), strict=True):
            self._seen += Counter({code: count})
        verdicts = {code: self._passes(code) for code in self._seen}
        unknown = [
            code for code, verdict in verdicts.items() if verdict is None or (code in self._kept and not verdict)
        ]
        self._kept |= {code for code, verdict in verdicts.items() if verdict is not False}
        if unknown and len(self._seen) > 1 and not self._is_overruled:
            rule = f"{self.header}=qc:"
            shown = ", ".join(repr(code[:20]) for code, _ in self._seen.most_common(8))
            raise Question(
                f"the quality column {self.header!r} has the codes {shown}; name those of good values with "
                f"{self._option_prefix}column '{rule}CODE,CODE', or ignore it with '{self.header}=skip'",
                Answer("column", rule + "CODE", f"{self.header}=skip"),
            )

    def _passes(self, code: str) -> bool | None:
        if not code:
            return True
        if code in self._legend:
            return _by_words(self._legend[code])
        if _INTEGER.fullmatch(code):
            return self._number_passes(int(code))
        if (self._is_alarm or "flag" in self._name) and key(code) in (*_YES, *_NO):
            return key(code) in _NO
        if self._is_threshold:
            return None
        if key(code) in _PASSED | _FAILED:
            return key(code) in _PASSED
        return None

    def _number_passes(self, code: int) -> bool | None:
        """Nought is good, unless 1 is as common: under `flag` or `status`, some files mean good by that."""
        if self._has_last_word:
            return code > 0
        if self._is_alarm or code < 0:
            return code == 0
        if self._is_threshold or not self._seen["0"] or self._seen["1"] >= self._seen["0"] + self._seen[""]:
            return None
        return code == 0


def _code(cell: str) -> str:
    """Drop a number's idle noughts, and a unit that shares the cell, as in "V ugm-3"."""
    code, _, rest = cell.strip().lower().partition(" ")
    if is_unit(rest):
        return code
    number = re.fullmatch(r"(?:\+|0x)?0*(\d+)(?:[.,]0+)?|(-\d+)[.,]0+", code)
    return (number[1] or number[2]) if number and not rest else cell.strip().lower()


def _by_words(explanation: str) -> bool | None:
    """Judge a code by what the file's legend says of it. A value that is not yet verified is provisional."""
    said = {word for word in words(explanation) if len(word) > 1}
    is_denied = bool(said & {"not", "non"}) and bool(said & {"valid", "valide", "ok", "good"})
    if is_denied or said & (_FAILED - {"non"}):
        return False
    return True if said & _PASSED else None
