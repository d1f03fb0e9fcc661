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
from firmware_bridge.tables.rows import Rows
from firmware_bridge.tables.sources import open_table
from firmware_bridge.tables.spool import Spool
from firmware_bridge.tables.survey import FileSurvey, survey
from firmware_bridge.tables.windows import blocks
from firmware_bridge.times import Duration, duration_text, format_time

_FILES_DESCRIBED = 3  # of later files, only the losses are told
_SWITCHES_A_FILE = 4  # files that follow one another may overlap a little at their ends
_CLASHING_SHARE = 1 / 3  # two instruments under one name clash in half their rows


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
        self._paths = paths
        self._say = say
        self._progress = progress
        self.options = options  # its role is settled by the first file
        self._is_named = bool(options.names)
        self._nodes: dict[str, int] = {}
        self._periods: dict[int, Duration] = {}  # by node, where a file states it
        self._fields: set[str] = set()
        self._patterns_used: set[str] = set()
        self._unzoned_file: Path | None = None
        self._overruled_file: Path | None = None

    def blocks(self, window: Duration) -> Iterator[Block]:
        with Spool() as spool:
            for index in range(len(self._paths)):
                self._spool_file(index, spool)
            self._check_options()
            spool.fields = dict.fromkeys(sorted(self._fields, key=_field_order))
            found = survey(spool)
            cadences = found.cadences(len(self._nodes), self._periods)
            nodes = self._chosen_nodes(found)
            if not nodes:  # only columns that nodes share, such as humidity, held numbers
                raise InputError(f"{self._files()}: no node's own column has a usable value")
            self._check_not_mixed(found)
            self._summarise(found, nodes, cadences)
            span = max(found.last.values()) - found.first + 1
            for block in blocks(spool, nodes, cadences, window):
                self._progress("working", (int(block.time[0]) - found.first) / span)
                yield block
            self._progress("", 1)

    def _spool_file(self, index: int, spool: Spool) -> None:
        path = self._paths[index]
        names = self.options.names
        name = names[index % len(names)] if names else None  # one name serves every file
        try:
            with open_table(path, self.options) as table:
                file = TableFile(table, self.options, name, self._nodes)
                batches = file.rows(index)
                if file.clock.stamps == "end":
                    batches = self._moved_to_start(batches, file)
                for rows in batches:
                    spool.add(rows)
                    self._progress(f"reading {path.name}", table.share_read())
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        finally:
            self._progress("", 1)
        self._remember(file, path)
        summary, *details = file.describe()
        if index >= _FILES_DESCRIBED:
            details = [line for line in details if line.startswith("  dropped")]
        self._say("\n".join([f"{path}: {summary}", *details]))

    def _remember(self, file: TableFile, path: Path) -> None:
        self.options = replace(self.options, role=file.layout.role)
        self._is_named |= file.is_named
        self._periods |= file.stated_periods()
        self._fields |= file.fields()
        self._patterns_used |= file.layout.used_patterns
        if file.clock.unzoned:
            self._unzoned_file = path
        if file.clock.overruled:
            self._overruled_file = path

    def _moved_to_start(self, rows: Iterator[Rows], file: TableFile) -> Iterator[Rows]:
        """Move stamps from the end of their interval to its start. Only the whole file shows how long that is."""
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
            pattern = parse_column(spec).pattern
            if pattern not in self._patterns_used:
                raise InputError(f"{prefix}column {spec!r}: no column or parameter is called {pattern!r}")
        if self._unzoned_file and self._overruled_file:
            raise InputError(
                f"{prefix}timezone would settle stamps without a zone in {self._unzoned_file}, but also replace "
                f"the zone stated in {self._overruled_file}; run `aqgate import` on each kind alone"
            )

    def _chosen_nodes(self, found: FileSurvey) -> dict[str, int]:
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
        if not self._is_named and found.switches.total() > _SWITCHES_A_FILE * len(self._paths):
            takes_names = self.options.prefix == "--"
            apart = "if they are different nodes, give --name for each file; " if takes_names else ""
            raise InputError(f"{self._files()} overlap in time with different values; {apart}{average}")
        if any(clashes > max(_CLASHING_SHARE * found.rows[node], 2) for node, clashes in found.clashes.items()):
            raise InputError(
                f"{self._files()}: many stamps come more than once with different values; if a column tells them "
                f"apart, name it with {self.options.prefix}column HEADER=node; {average}"
            )

    def _summarise(self, found: FileSurvey, nodes: dict[str, int], cadences: Ints) -> None:
        known = sorted({int(cadences[number]) for number in nodes.values()} - {0})
        steps = " or ".join(duration_text(cadence) for cadence in known[:3])
        every = f"every {steps}, " if steps else ""
        start = format_time(found.first)
        end = format_time(max(found.last.values()))
        self._say(f"  {listing(sorted(nodes))}: {every}{start} to {end}")
        if found.repeats:
            self._say(f"  dropped repeated rows: {found.repeats:,}")
        if clashes := found.clashes.total():
            self._say(f"  averaged rows that give another value for the same stamp: {clashes:,}")

    def _files(self) -> str:
        return listing([str(path.name) for path in self._paths], 3)


def _field_order(field: str) -> tuple[int, str]:
    """Give fields one order, whatever the order of the columns."""
    usual = [*TARGETS, *FIELDS]
    return usual.index(field) if field in usual else len(usual), field
