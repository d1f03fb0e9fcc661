"""What a key, a header or a parameter's name says that it holds.

A name is read as a row of words from the lexicon, with or without anything between them. It names a quantity if one
word is that quantity and no word speaks of another. Words that the lexicon lacks are taken to say where it is measured.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import TypeVar

from firmware_bridge.fields import FIELDS, GASES, SECOND_CHANNEL, fields_of
from firmware_bridge.sensors import PmSensor
from firmware_bridge.vocabulary.lexicon import LEXICON, Word, WordKind
from firmware_bridge.vocabulary.text import key, words
from firmware_bridge.vocabulary.units import POLLUTANTS, conversion, unit_in_name, unit_spelt, unit_stated

Label = TypeVar("Label")

_OWN_NAMES = {key(field): field for field in FIELDS}
_LONGEST_WORD = max(map(len, LEXICON))
_UNKNOWN_COST = 100  # any reading with known words alone is better
_QUANTITY_KINDS = (WordKind.QUANTITY, WordKind.ABBREVIATION, WordKind.PARTICLE_CODE, WordKind.INITIAL)  # surest first
_PLACE_KINDS = (WordKind.UNKNOWN, WordKind.WARM_PART, WordKind.ATTRIBUTE)
_STRANGE_KINDS = (*_PLACE_KINDS, WordKind.INITIAL, WordKind.ABBREVIATION, WordKind.PARTICLE_CODE)
_NUMBER = re.compile(r"\d+$")
_HUMIDITY = re.compile(r"rh.*|.*(rh\d*|humid(?!ex).*|hum\d*)")
_PERIOD = re.compile(r"\d+ ?(h|hrs?|hours?|min|minutes?|d|days?|weeks?)\b")
_PARTICLES = re.compile(r"pm(\d|$)|dust|partic|partik|aerosol|staub|fijnstof|(^|[\W_])p[012]$", re.IGNORECASE)


class Rank(IntEnum):
    """How sure a meaning is. Of two names with one meaning, the one of higher rank is taken."""

    MENTIONED = 0  # it may be that quantity, but is never taken for it unasked
    CORRECTED = 1  # by the sensor's maker; we would rather start from the raw value
    PLACED = 2  # with words that set it apart, as in "porch PM2.5" or "mean PM2.5"
    PLAIN = 3
    EXACT = 4  # the field's own name, or one that says as much
    CHANNEL_A = 5  # beside channels A and B, the plain value is only their mean
    DESCRIBED = 6  # by a known kind of file
    GIVEN = 7  # by the user


@dataclass(frozen=True)
class NameMeaning:
    """What a name means."""

    field: str  # a known field or a bare pollutant; in a file also a kind of metadata, or any other name
    unit: str = ""
    rank: Rank = Rank.PLAIN
    place: str = ""  # the words that tell it from another of its kind
    sensor: PmSensor | None = None
    of_reference: bool = False
    node: str = ""  # where a file has several side by side
    has_given_unit: bool = False  # the user's, which holds against any that the file states

    @property
    def pollutant(self) -> str:
        substance = self.field.partition("_")[0]
        return substance if substance in POLLUTANTS and (self.field == substance or self.field in FIELDS) else ""

    def of_a_node(self) -> "NameMeaning":
        """A bare pollutant's name is kept for the corrected value, so what a node gives under it is `_raw`."""
        return replace(self, field=f"{self.field}_raw") if self.field in POLLUTANTS else self


@lru_cache(maxsize=4096)
def recognise(name: str) -> NameMeaning | None:
    """Find the known field or pollutant that a name stands for, with any unit that it states."""
    if field := _OWN_NAMES.get(key(name)):
        return NameMeaning(field, unit_in_name(field), Rank.EXACT)
    if re.fullmatch(r"\s*(No|(?i:no)\.)\s*", name):  # it counts rows
        return None
    said = _spelt_out(name)
    quantity = _quantity(said)
    if not quantity or is_other_quantity(name):
        return None
    position = said.index(quantity)
    if _senses(said[position:], WordKind.ATTRIBUTE) or (
        quantity.sense == "temp_c" and _senses(said, WordKind.WARM_PART)
    ):
        return None
    field = _field(quantity.sense, said, position)
    unit = unit_stated(name, field)
    if not unit:
        unit = next((spelling for spelling in _senses(said, WordKind.UNIT) if unit_spelt(field, spelling)), "")
    has_unit = bool(unit and conversion(field, unit))
    unknown = [word.text for word in said if word.kind in _PLACE_KINDS]
    chips = [word.text for word in said if word.kind == WordKind.CHIP]
    place = " ".join(unknown or chips)

    is_sure = _is_sure(quantity, said, has_unit) and (has_unit or not unit)
    rank = _rank(field, said, place) if is_sure else Rank.MENTIONED
    if rank == Rank.MENTIONED and quantity.kind != WordKind.QUANTITY:
        return None
    return NameMeaning(field, unit, rank, place, sensor_named(name), bool(_senses(said, WordKind.REFERENCE)))


def recognise_all(names: Mapping[Label, str]) -> dict[Label, NameMeaning]:
    """Recognise names that stand together. Some firmware counts in tenths, so beside `pm100`, `pm10` is PM1.0."""
    in_tenths = any("pm100" in words(name) for name in names.values())
    found = {}
    for label, name in names.items():
        is_pm1 = in_tenths and "pm10" in words(name)
        if term := recognise(re.sub(r"(?i)pm10", "pm1", name) if is_pm1 else name):
            found[label] = term
    return found


def candidates(terms: Mapping[Label, NameMeaning]) -> dict[tuple[str, str], list[Label]]:
    """List, for each node and field, the best of the names that could give it. More than one is a tie."""
    taken = {label: term for label, term in terms.items() if term.rank > Rank.MENTIONED}
    uncorrected = {(term.node, term.pollutant) for term in taken.values() if term.rank > Rank.CORRECTED}
    humid_places = {term.place for term in taken.values() if term.field == "rh_pct"}

    def merit(label: Label) -> tuple[int, bool, bool]:
        """A particle sensor warms its own thermometer, and a temperature should come from where the humidity does."""
        term = taken[label]
        if term.pollutant:
            return term.rank, True, True
        return term.rank, term.sensor is None, term.place in humid_places

    rivals: dict[tuple[str, str], list[Label]] = {}
    for label, term in taken.items():
        if not (term.rank == Rank.CORRECTED and term.pollutant and (term.node, term.pollutant) in uncorrected):
            rivals.setdefault((term.node, term.field), []).append(label)
    best = {}
    for slot, labels in rivals.items():
        highest = max(map(merit, labels))
        best[slot] = [label for label in labels if merit(label) == highest]
    return best


def pm_sensor(terms: Iterable[NameMeaning]) -> PmSensor | None:
    """Tell the kind of sensor behind the PM2.5 that would be corrected, if its name shows that."""
    by_field = {term.field.removesuffix(SECOND_CHANNEL): term for term in terms}
    for field in fields_of("pm25", by_field, prefer="atm"):
        return by_field[field].sensor or (None if field == "pm25_raw" else PmSensor.PLANTOWER)
    return None


def sensor_named(name: str) -> PmSensor | None:
    said = _spelt_out(name)
    if _senses(said, WordKind.CORRECTED):
        return PmSensor.CORRECTED
    return next((PmSensor(chip) for chip in _senses(said, WordKind.CHIP) if chip), None)


def is_other_quantity(name: str) -> bool:
    """Tell whether a name speaks of something that no field holds, such as an index or a count."""
    return bool(_senses(_spelt_out(name), WordKind.OTHER_QUANTITY))


def speaks_of_particles(name: str) -> bool:
    """Tell whether a name that was not understood seems to come from a particle sensor."""
    return bool(_PARTICLES.search(name) or _PARTICLES.search(key(name)) or _senses(_spelt_out(name), WordKind.CHIP))


def speaks_of_humidity(name: str) -> bool:
    """Tell whether a name that was not understood may be that of the air's relative humidity."""
    is_absolute = bool(re.search("gm3|gkg", key(name)))
    return bool(_HUMIDITY.fullmatch(key(name))) and not is_absolute and not is_other_quantity(name)


@lru_cache(maxsize=4096)
def _spelt_out(name: str) -> tuple[Word, ...]:
    """Cut a name into the fewest words. A known one may begin anywhere; an unknown one lies between two breaks."""
    pieces = words(name)
    text = "".join(pieces)
    piece_ends = dict(pairwise([0, *accumulate(map(len, pieces))]))
    best: dict[int, tuple[int, tuple[Word, ...]]] = {len(text): (0, ())}  # by where it starts: its cost and its words
    for start in reversed(range(len(text))):
        ends = range(min(start + _LONGEST_WORD, len(text)), start, -1)
        options = [(1, LEXICON[text[start:end]]) for end in ends if text[start:end] in LEXICON]
        if start in piece_ends:
            options.append((_UNKNOWN_COST, Word(text[start : piece_ends[start]], WordKind.UNKNOWN)))
        elif number := _NUMBER.match(text, start, next(end for end in piece_ends.values() if end > start)):
            options.append((_UNKNOWN_COST // 2, Word(number[0], WordKind.UNKNOWN)))  # as in "RH2"
        for cost, word in options:
            if rest := best.get(start + len(word.text)):
                total = cost + rest[0] + _cost_of_clinging(word, start, piece_ends)
                if start not in best or total < best[start][0]:
                    best[start] = total, (word, *rest[1])
    return best[0][1]


def _cost_of_clinging(word: Word, start: int, piece_ends: Mapping[int, int]) -> int:
    """A word had better end at a break. A short one that begins a piece, like the p of "path", is there by chance."""
    if start + len(word.text) in piece_ends.values():
        return 0
    is_slight = len(word.text) <= 2 and word.kind not in (WordKind.QUANTITY, WordKind.SIGNAL, WordKind.ABBREVIATION)
    return _UNKNOWN_COST if is_slight and start in piece_ends else 1


def _senses(said: Iterable[Word], kind: WordKind) -> list[str]:
    return [word.sense for word in said if word.kind == kind]


def _quantity(said: tuple[Word, ...]) -> Word | None:
    """Find the one quantity that the words name, which may be said twice, as in "Ozone (O3)"."""
    for kind in _QUANTITY_KINDS:
        if found := [word for word in said if word.kind == kind]:
            return found[0] if len({word.sense for word in found}) == 1 else None
    return None


def _field(substance: str, said: tuple[Word, ...], position: int) -> str:
    """Add the signal and the channel that the words state. A signal follows its quantity, unless it is "raw"."""
    signals = _senses(said[position + 1 :], WordKind.SIGNAL)
    if "raw" in _senses(said, WordKind.SIGNAL):
        signals.append("raw")
    channels = _senses(said, WordKind.CHANNEL)
    if channels or _senses(said, WordKind.CHIP):
        signals.append("raw")
    field = next((f"{substance}_{signal}" for signal in signals if f"{substance}_{signal}" in FIELDS), substance)
    return field + SECOND_CHANNEL if "b" in channels else field


def _rank(field: str, said: tuple[Word, ...], place: str) -> Rank:
    """A raw mass is what we want, but a raw temperature may be a converter's count."""
    is_raw = "raw" in _senses(said, WordKind.SIGNAL)
    if _senses(said, WordKind.CORRECTED):
        return Rank.CORRECTED
    if place or (is_raw and not NameMeaning(field).pollutant):
        return Rank.PLACED
    if "a" in _senses(said, WordKind.CHANNEL):
        return Rank.CHANNEL_A
    if is_raw:
        return Rank.EXACT
    return Rank.PLACED if _senses(said, WordKind.MEAN) else Rank.PLAIN


def _is_sure(quantity: Word, said: tuple[Word, ...], has_unit: bool) -> bool:
    """Tell whether the other words leave no doubt. Those after a pollutant often make it something else."""
    strange = [index for index, word in enumerate(said) if word != quantity and word.kind in _STRANGE_KINDS]
    is_last = all(index < said.index(quantity) for index in strange)
    if quantity.kind == WordKind.PARTICLE_CODE:
        return bool(_senses(said, WordKind.CHIP)) and is_last
    if quantity.kind == WordKind.INITIAL:
        return has_unit and not strange
    if quantity.kind == WordKind.ABBREVIATION:
        is_another_word = len(said) == 2 and said[1].kind in (WordKind.CHANNEL, WordKind.FILLER)
        return has_unit or not (strange or is_another_word or _senses(said, WordKind.UNIT) or said[0] != quantity)
    if _PERIOD.search(" ".join(said[index].text for index in strange)):  # a running mean, beside the value itself
        return False
    if has_unit:
        return True
    if _senses(said[said.index(quantity) :], WordKind.UNIT):
        return False
    if quantity.sense in GASES:
        return not strange
    return not quantity.sense.startswith("pm") or is_last
