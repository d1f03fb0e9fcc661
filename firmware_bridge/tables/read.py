"""Files become time-sorted Blocks. All are read and checked before the first block comes out."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from firmware_bridge.block import Block, Ints
from firmware_bridge.errors import InputError
from firmware_bridge.fields import FIELDS, TARGETS
from firmware_bridge.tables.file import TableFile, node_name
from firmware_bridge.tables.losses import listing
from firmware_bridge.tables.names import parse_column
from firmware_bridge.tables.options import ReadOptions
from firmware_bridge.tables.sources import open_table
from firmware_bridge.tables.spool import Rows, Spool
from firmware_bridge.tables.windows import FileSurvey, blocks, survey
from firmware_bridge.times import duration_text, format_time

_FILES_DESCRIBED = 3


class Reader:
    """`say` takes the lines that tell what was understood; `progress` takes a task and the share of it that is done."""

    def __init__(
        self,
        paths: Sequence[Path],
        options: ReadOptions,
        say: Callable[[str], None],
        progress: Callable[[str, float], None] = lambda task, share: None,
    ) -> None:
        if len(options.names) not in (0, 1, len(paths)) or not all(map(node_name, options.names)):
            raise InputError(f"give --name once, or once for each of the {len(paths)} files, and never empty")
        self._paths, self._say, self._progress = paths, say, progress
        self.options = options  # its role is settled by the first file
        self._is_named = bool(options.names)
        self._nodes: dict[str, int] = {}
        self._periods: dict[int, int] = {}
        self._fields: set[str] = set()
        self._patterns_used: set[str] = set()
        self._zones: dict[str, Path] = {}

    def blocks(self, window: int) -> Iterator[Block]:
        with Spool() as spool:
            for index in range(len(self._paths)):
                self._spool_file(index, spool)
            self._check_options()
            spool.fields = dict.fromkeys(sorted(self._fields, key=_place))
            found = survey(spool)
            cadences, nodes = found.cadences(len(self._nodes), self._periods), self._chosen(found)
            self._check_not_mixed(found)
            self._summarise(found, nodes, cadences)
            span = max(found.last.values()) - found.first + 1
            for block in blocks(spool, nodes, cadences, window):
                self._progress("working", (int(block.time[0]) - found.first) / span)
                yield block
            self._progress("", 1)

    def _spool_file(self, index: int, spool: Spool) -> None:
        path, names = self._paths[index], self.options.names
        try:
            with open_table(path, self.options) as table:
                file = TableFile(table, self.options, names[index % len(names)] if names else None, self._nodes)
                rows = file.rows(index)
                for some in self._moved_to_start(rows, file) if file.clock.stamps == "end" else rows:
                    spool.add(some)
                    self._progress(f"reading {path.name}", table.share_read())
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        finally:
            self._progress("", 1)
        self.options = replace(self.options, role=file.layout.role)
        self._is_named |= file.is_named
        self._periods |= file.stated_periods()
        self._fields |= file.fields()
        self._patterns_used |= file.layout.used_patterns
        self._zones |= {what: path for what in ("overruled", "unzoned") if getattr(file.clock, what)}
        first, *rest = file.describe()
        if index >= _FILES_DESCRIBED:
            rest = [line for line in rest if line.startswith("  dropped")]
        self._say("\n".join([f"{path}: {first}", *rest]))

    def _moved_to_start(self, rows: Iterator[Rows], file: TableFile) -> Iterator[Rows]:
        with Spool() as spool:
            for some in rows:
                spool.add(some)
            cadences = survey(spool).cadences(len(self._nodes), file.stated_periods())
            for some in spool.spans(1):
                if not cadences.all():
                    raise InputError(
                        "its stamps mark the end of an interval, and one stamp cannot tell how long that is"
                    )
                yield replace(some, time=some.time - cadences[some.node])

    def _check_options(self) -> None:
        prefix = self.options.prefix
        for spec in self.options.columns:
            if (pattern := parse_column(spec)[0]) not in self._patterns_used:
                raise InputError(f"{prefix}column {spec!r}: no column or parameter is called {pattern!r}")
        if len(self._zones) == 2:
            raise InputError(
                f"{prefix}timezone would settle stamps without a zone in {self._zones['unzoned']}, but also replace "
                f"the zone stated in {self._zones['overruled']}; run `aqgate import` on each kind alone"
            )

    def _chosen(self, found: FileSurvey) -> dict[str, int]:
        nodes = {name: number for name, number in self._nodes.items() if found.rows[number]}
        wanted = [node_name(name) for name in self.options.only]
        if absent := [name for name in wanted if name not in nodes]:
            raise InputError(f"there is no {absent[0]!r} in {self._files()}, only {listing(sorted(nodes), 20)}")
        return {name: nodes[name] for name in wanted} or nodes

    def _check_not_mixed(self, found: FileSurvey) -> None:
        """Rows under one name may look like several instruments', whose mean would be nobody's value."""
        if self.options.same_stamp:
            return
        average = f"to average them, give {self.options.prefix}same-stamp mean"
        if not self._is_named and found.turns.total() > 4 * len(self._paths):
            apart = "if they are different nodes, give --name for each file; " * (self.options.prefix == "--")
            raise InputError(f"{self._files()} overlap in time with different values; {apart}{average}")
        if any(clashes > max(found.rows[node] / 3, 2) for node, clashes in found.clashes.items()):
            raise InputError(
                f"{self._files()}: many stamps come more than once with different values; if a column tells them "
                f"apart, name it with {self.options.prefix}column HEADER=node; {average}"
            )

    def _summarise(self, found: FileSurvey, nodes: dict[str, int], cadences: Ints) -> None:
        steps = " or ".join(map(duration_text, sorted(set(cadences[list(nodes.values())].tolist()) - {0})[:3]))
        start, end = format_time(found.first), format_time(max(found.last.values()))
        self._say(f"  {listing(sorted(nodes))}: {f'every {steps}, ' if steps else ''}{start} to {end}")
        if found.repeats:
            self._say(f"  dropped repeated rows: {found.repeats:,}")
        if clashes := found.clashes.total():
            self._say(f"  averaged rows that give another value for the same stamp: {clashes:,}")

    def _files(self) -> str:
        return listing([str(path.name) for path in self._paths], 3)


def _place(field: str) -> tuple[int, str]:
    """One order of fields, whatever the order of the columns."""
    usual = [*TARGETS, *FIELDS]
    return usual.index(field) if field in usual else len(usual), field
