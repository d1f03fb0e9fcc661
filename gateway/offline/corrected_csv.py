"""The one table of corrected readings, which `export` and `replay` both write."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from firmware_bridge.fields import ESTIMATE_PARTS
from firmware_bridge.local_time import local_days
from firmware_bridge.means import COMPLETE_SHARE, PeriodsOf, every
from firmware_bridge.tables.write import Column, write_header, write_rows
from firmware_bridge.tables.zones import parse_zone
from firmware_bridge.times import HOUR, MINUTE
from gateway.offline.data_package import DataPackage
from gateway.offline.rows import FLAGS, Means, ReadingRows
from gateway.outputs import output_file
from gateway.terminal import say
from gateway.wording import counted


@dataclass(frozen=True)
class TableOptions:
    out: str  # "-" is standard output
    by: str = "window"
    day_zone: str = "UTC"
    metadata: Path | None = None

    def periods(self) -> PeriodsOf:
        zone = parse_zone(self.day_zone)
        return local_days(zone) if self.by == "day" else every({"window": 1, "minute": MINUTE, "hour": HOUR}[self.by])


def write_table(
    tables: Iterable[ReadingRows],
    fields: Sequence[str],
    targets: Sequence[str],
    options: TableOptions,
    inputs: Sequence[Path],
) -> None:
    corrected = [name for target in targets for name in (target, *(f"{target}_{part}" for part in ESTIMATE_PARTS))]
    names = [*fields, *corrected, FLAGS]
    means = Means(options.periods())
    with ExitStack() as files:
        package = None
        if options.metadata:
            package = DataPackage(options.metadata, options.out, options.by, options.day_zone)
            metadata = files.enter_context(output_file(options.metadata, inputs))
            tables = package.noting(tables, targets)
        out = files.enter_context(output_file(options.out, inputs))
        write_header(out, ["node", "samples", *names])
        for rows in means.of(each.with_validity(targets) for each in tables):
            columns: dict[str, Column] = {**rows.numbers, **rows.texts}
            write_rows(out, rows.time, [rows.node, rows.samples, *(columns[name] for name in names)])
        if package:
            metadata.write(package.to_json(fields, targets))
    if means.incomplete:
        left_out = counted(means.incomplete, "mean")
        share = f"{100 * COMPLETE_SHARE:g} %"
        say(f"left out {left_out} with under {share} of the time covered; --by window gives every reading")
