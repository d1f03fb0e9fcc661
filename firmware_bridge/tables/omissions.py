"""A read must not succeed without the pollutant or the humidity that its files have."""

import re
from collections.abc import Sequence, Set
from typing import NamedTuple

from firmware_bridge.fields import TARGETS
from firmware_bridge.tables.layout import ESTIMATE, TableLayout
from firmware_bridge.tables.losses import listing
from firmware_bridge.tables.names import metadata_kind
from firmware_bridge.tables.options import ReadOptions, Role
from firmware_bridge.tables.questions import Answer, Question
from firmware_bridge.vocabulary.quantities import (
    NameMeaning,
    Rank,
    is_other_quantity,
    recognise,
    speaks_of_humidity,
    speaks_of_particles,
)
from firmware_bridge.vocabulary.units import conversion, unit_stated


class LeftOut(NamedTuple):
    """A column or a parameter that has numbers, but gives no known field."""

    label: str  # as `--column` takes it
    name: str

    @property
    def pollutant(self) -> str:
        """Return the pollutant that its name mentions, if any."""
        term = recognise(self.name)
        return term.pollutant if term and not term.of_reference and not ESTIMATE.fullmatch(self.name) else ""


def not_given(layout: TableLayout, parameters: Sequence[str]) -> list[LeftOut]:
    """List the parameters, or else the columns of numbers, on which neither the user nor the export has ruled."""
    if layout.is_ours:
        return []
    if layout.parameter is not None:
        return [LeftOut(name, name) for name in parameters if not layout.is_given(name)]
    describing = layout.describing()
    found = []
    for column, name in enumerate(layout.header.names):
        has_numbers = any(re.match(r"\W*\d", cell) for cell in layout.header.cells(column))
        if has_numbers and column not in describing and layout.meanings[column].rank < Rank.DESCRIBED:
            found.append(LeftOut(layout.pattern(column), name))
    return found


def check_complete(fields: Set[str], left_out: Sequence[LeftOut], options: ReadOptions, has_given_field: bool) -> None:
    """`fields` and `left_out` are those of all the files that are read together."""
    role = options.role or "node"
    pollutants = {NameMeaning(field).pollutant for field in fields} - {""}
    unread = [each for each in left_out if each.pollutant in TARGETS and each.pollutant not in pollutants]
    is_co2_meter = "co2_ppm" in fields and not any(speaks_of_particles(each.name) for each in left_out)
    if not (pollutants or has_given_field or is_co2_meter) and (options.needs_pollutant or unread):
        raise about_pollutants(left_out, role, options.prefix)
    if role != "node":
        return
    if particles := [each for each in unread if each.pollutant == "pm25"]:
        raise about_pollutants(particles, role, options.prefix)
    humid = [each.label for each in left_out if speaks_of_humidity(each.name)]
    if humid and "rh_pct" not in fields:
        raise Question(
            f"{humid[0]!r} seems to be a humidity, which the correction needs; take it with {options.prefix}column "
            f"'{humid[0]}=rh_pct', or leave it out with '{humid[0]}=skip'",
            Answer("column", f"{humid[0]}=rh_pct"),
        )


def about_pollutants(left_out: Sequence[LeftOut], role: Role, option_prefix: str) -> Question:
    """Ask which column holds a pollutant. The command has a name filled in only where there is no other."""
    possible = [each for each in left_out if each.label and not is_other_quantity(each.name)]
    likely = (
        [each for each in possible if each.pollutant]
        or [each for each in possible if _seems_a_concentration(each.name)]
        or possible
    )
    ending = "" if role == "reference" else "_raw"
    wanted = f"a target ({', '.join(TARGETS)})" if role == "reference" else "a known pollutant"
    names = listing([each.label for each in likely or left_out], 12) or "its columns"
    problem = (
        f"none of {names} is {wanted}; say what they hold with {option_prefix}column 'HEADER=pm25{ending}' or "
        f"'HEADER=no2{ending}:ppb', and add @NODE for several side by side"
    )
    if not likely:
        return Question(problem)
    first = likely[0]
    header = first.label if len(likely) == 1 else "HEADER"
    field = first.pollutant + ending if first.pollutant and len(likely) == 1 else "FIELD"
    tried = f"{first.label}={first.pollutant or 'pm25'}{ending}"
    answer = Answer("column", f"{header}={field}", "" if f"{header}={field}" == tried else tried)
    return Question(problem, answer)


def _seems_a_concentration(name: str) -> bool:
    has_its_unit = bool(conversion("no2", unit_stated(name, "no2")))
    return has_its_unit or speaks_of_particles(name) or metadata_kind(name) == "value"
