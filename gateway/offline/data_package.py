"""Describes a table of corrected readings for those who receive it, as a Frictionless tabular data package."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from firmware_bridge.errors import InputError
from firmware_bridge.fields import ESTIMATE_PARTS, FIELDS
from firmware_bridge.flags import Effect, Flag
from firmware_bridge.means import COMPLETE_SHARE
from gateway.offline.rows import FLAGS, NUMBER_PARTS, ReadingRows
from gateway.version import version

_UNIT = "µg/m³"
_PM10 = "The corrected value. From a stock calibration it is a rough guide, never checked against a reference."
_PARTS = {
    "low": "The lower end of a 90 % interval for what a reference would read as an hourly mean.",
    "high": "The upper end of that interval.",
    "by": "Which model served: the simple one (white) or the flexible one (black).",
    "white": "What the simple model gave.",
    "black": "What the flexible model gave.",
    "drift": "How far the calibration still fits: ok, watch or drifted. In a mean, the worst.",
    "calibration": "The calibration's id; see `calibrations`.",
    "repair": "What repair added to the serving model's value.",
    "valid": "Whether the value may be used. It is false where there is none, or the sensor is stuck or has failed.",
}


@dataclass
class _Use:
    """Of one calibration."""

    nodes: set[str] = field(default_factory=set)
    bases: set[str] = field(default_factory=set)


class DataPackage:
    def __init__(self, path: Path, table: str, by: str, day_zone: str) -> None:
        folder = path.absolute().parent.resolve()
        table_path = Path(table).absolute().parent.resolve() / Path(table).name
        if table == "-" or not table_path.is_relative_to(folder) or table_path == folder / path.name:
            raise InputError("--metadata describes the file of --out, which must be another in its folder or below")
        self._table = table_path.relative_to(folder)
        self._by = by
        self._day_zone = day_zone
        self._flags: set[str] = set()
        self._uses: dict[tuple[str, str], _Use] = {}  # by target and id

    def noting(self, tables: Iterable[ReadingRows], targets: Sequence[str]) -> Iterator[ReadingRows]:
        """Pass the rows on, and note their flags and calibrations."""
        for rows in tables:
            codes, names = rows.texts[FLAGS]
            self._flags.update(flag for code in np.unique(codes) for flag in names[code].split(";") if flag)
            for target in targets:
                columns = rows.node, rows.texts[f"{target}_calibration"], rows.texts[f"{target}_basis"]
                sizes = [len(column.names) for column in columns]
                combinations = np.unique(np.ravel_multi_index([each.codes for each in columns], sizes, mode="wrap"))
                for codes_of_one in zip(*np.unravel_index(combinations, sizes), strict=True):
                    node, name, basis = (each.names[code] for each, code in zip(columns, codes_of_one, strict=True))
                    if name:
                        use = self._uses.setdefault((target, name), _Use())
                        use.nodes.add(node)
                        use.bases.add(basis)
            yield rows

    def to_json(self, fields: Sequence[str], targets: Sequence[str]) -> str:
        name = re.sub(r"[^a-z0-9_-]+", "-", self._table.name.lower().partition(".")[0]) or "readings"
        resource = {
            "name": name,
            "profile": "tabular-data-resource",
            "path": self._table.as_posix(),
            "format": "csv",
            "mediatype": "text/csv",
            "encoding": "utf-8",
            "schema": {"fields": list(_columns(fields, targets)), "missingValues": [""]},
        }
        if self._table.suffix.lower() == ".gz":
            resource["compression"] = "gz"
        package = {
            "name": name,
            "profile": "tabular-data-package",
            "description": self._description(),
            "software": {"name": "aqgate", "version": version()},
            "resources": [resource],
            "flags": [_flag(Flag(flag)) for flag in sorted(self._flags)],
            "calibrations": [
                {"id": calibration, "target": target, "basis": sorted(use.bases), "nodes": sorted(use.nodes)}
                for (target, calibration), use in sorted(self._uses.items())
            ],
        }
        return json.dumps(package, indent=1, ensure_ascii=False) + "\n"

    def _description(self) -> str:
        source = "Readings of low-cost air-quality sensors, raw and corrected."
        if self._by == "window":
            return f"{source} A row is one window of one node."
        period = f"day, from midnight in {self._day_zone}" if self._by == "day" else self._by
        return (
            f"{source} A row is one node's {period}. Invalid values stay out of a "
            f"mean, which needs {100 * COMPLETE_SHARE:g} % of its time, and has every flag that occurred in it."
        )


def _columns(fields: Sequence[str], targets: Sequence[str]) -> Iterator[dict[str, str]]:
    yield _column("time", "datetime", "The start of the row's period, in UTC.") | {"format": "any"}
    yield _column("node", "string", "The node's name.")
    yield _column("samples", "integer", "How many lines or frames of the node the row rests on.")
    for name in fields:
        yield _column(name, "number", "Uncorrected, as the node sent it.", FIELDS[name].unit if name in FIELDS else "")
    for target in targets:
        yield _column(target, "number", _PM10 if target == "pm10" else "The corrected value.", _UNIT)
        for part in ESTIMATE_PARTS:
            if part in NUMBER_PARTS:
                yield _column(f"{target}_{part}", "number", _PARTS[part], _UNIT)
            else:
                yield _column(f"{target}_{part}", "boolean" if part == "valid" else "string", _PARTS[part])
    yield _column(FLAGS, "string", "Joined by semicolons; see `flags`.")


def _column(name: str, kind: str, description: str, unit: str = "") -> dict[str, str]:
    column = {"name": name, "type": kind, "description": description}
    return column | {"unit": unit} if unit else column


def _flag(flag: Flag) -> dict[str, str | bool]:
    return {
        "name": flag,
        "meaning": flag.meaning.words.format(flag.subject),
        "invalidates": flag.has(Effect.INVALIDATES),
        "widens": flag.has(Effect.WIDENS),
    }
