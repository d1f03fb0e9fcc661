"""Files become time-sorted Blocks. All are read and checked before the first block comes out."""

from collections.abc import Callable, Iterator, Sequence, Set
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from firmware_bridge.block import Block
from firmware_bridge.errors import InputError
from firmware_bridge.fields import FIELDS, TARGETS
from firmware_bridge.progress import Progress, unshown
from firmware_bridge.sensors import PmSensor
from firmware_bridge.tables.file import TableFile, node_name
from firmware_bridge.tables.losses import listing
from firmware_bridge.tables.names import parse_column
from firmware_bridge.tables.omissions import LeftOut, check_complete
from firmware_bridge.tables.options import ReadOptions
from firmware_bridge.tables.questions import Question, all_at_once
from firmware_bridge.tables.rows import FLAG_PREFIX, Rows
from firmware_bridge.tables.sources import open_table
from firmware_bridge.tables.spool import Spool
from firmware_bridge.tables.survey import FileSurvey, survey
from firmware_bridge.tables.windows import blocks
from firmware_bridge.times import EVER, Duration, duration_text, format_time

MOST_NODES = 10_000
_LONGEST_NAME = 200
_MOST_ATTEMPTS = 16
_FILES_DESCRIBED = 3  # of later files, only the losses are told
_SWITCHES_A_FILE = 4  # files that follow one another may overlap a little at their ends
_CLASHING_SHARE = 1 / 3  # two instruments under one name clash in half their rows


class Reader:
    """`say` takes the lines that tell what was understood."""

    def __init__(
        self,
        paths: Sequence[Path],
        options: ReadOptions,
        say: Callable[[str], None],
        progress: Progress = unshown,
    ) -> None:
        if len(options.names) not in (0, 1, len(paths)) or not all(map(node_name, options.names)):
            raise InputError(f"give --name once, or once for each of the {len(paths)} files, and never empty")
        self._paths = paths
        self._say = say
        self._progress = progress
        self.options = options  # its role is settled by the first file

    def blocks(self, window: Duration, longest: Duration = EVER) -> Iterator[Block]:
        """Where the files leave something open, read them again with an answer, so as to find all such things."""
        options = self.options
        namesakes: Set[str] = set()
        remarks: list[str] = []
        problems: list[InputError] = []
        for _ in range(_MOST_ATTEMPTS):
            with Spool() as spool:
                attempt = _Attempt(self._paths, options, namesakes, spool, self._progress)
                try:
                    attempt.read()
                except Question as question:
                    can_go_on = bool(question.answers or question.is_evident) and all(
                        path.is_file() for path in self._paths
                    )
                    if str(question) in (*map(str, problems), *remarks):
                        break
                    if question.is_evident and can_go_on:
                        remarks.append(str(question))
                    else:
                        problems.append(question)
                    if not can_go_on:
                        break
                    options = question.answered(options)
                    continue
                except InputError as problem:
                    problems.append(problem)
                if problems:
                    break
                if attempt.new_namesakes:
                    namesakes = attempt.new_namesakes
                    remarks.append(f"each file has its own {listing(sorted(namesakes))}, so they are named FILE/NODE")
                    continue
                self.options = attempt.options
                self._say("\n".join([*remarks, *attempt.report]))
                yield from attempt.blocks(window, longest)
                return
        problems = problems or [InputError(remarks[-1])]
        raise all_at_once(problems, self.options) from problems[0]


class _Attempt:
    """Reads all the files into the spool, with one set of options. `namesakes` are other nodes in each file."""

    def __init__(
        self,
        paths: Sequence[Path],
        options: ReadOptions,
        namesakes: Set[str],
        spool: Spool,
        progress: Progress,
    ) -> None:
        self.options = options
        self.report: list[str] = []
        self.new_namesakes: Set[str] = set()
        self._paths = paths
        self._namesakes = namesakes
        self._spool = spool
        self._progress = progress
        self._found = FileSurvey()
        self._is_named = bool(options.names)
        self._nodes: dict[str, int] = {}
        self._periods: dict[int, Duration] = {}  # by node, where a file states it
        self._pm_sensors: dict[int, PmSensor] = {}
        self._fields: set[str] = set()
        self._left_out: dict[LeftOut, None] = {}
        self._has_given_field = False
        self._patterns_used: set[str] = set()
        self._unzoned_file: Path | None = None
        self._overruled_file: Path | None = None

    def read(self) -> None:
        for index in range(len(self._paths)):
            self._spool_file(index)
        self._check_options()
        with _naming(self._files()):
            check_complete(self._fields, list(self._left_out), self.options, self._has_given_field)
        flags = {name for name in self._spool.fields if name.startswith(FLAG_PREFIX)}
        self._spool.fields = dict.fromkeys(sorted(self._fields | flags, key=_field_order))
        self._found = survey(self._spool)
        self._check_not_mixed()
        if not self.new_namesakes:
            self._summarise()

    def blocks(self, window: Duration, longest: Duration) -> Iterator[Block]:
        found = self._found
        nodes = self._chosen_nodes()
        cadences = found.cadences(len(self._nodes), self._periods)
        phases = found.phases_of_running_means(len(self._nodes), self._periods)
        pm_sensors = {name: self._pm_sensors[number] for name, number in nodes.items() if number in self._pm_sensors}
        span = max(found.last.values()) - found.first + 1
        for block in blocks(self._spool, nodes, cadences, phases, window):
            for start in np.unique(block.time // longest * longest).tolist():
                piece = block.between(start, start + longest)
                self._progress("working", (int(piece.time[0]) - found.first) / span)
                yield replace(piece, pm_sensors=pm_sensors)
        self._progress("", 1)

    def _node_number(self, path: Path, name: str) -> int:
        if len(self._nodes) > MOST_NODES or len(name) > _LONGEST_NAME:
            raise InputError(
                f"it has over {MOST_NODES:,} nodes, or a name over {_LONGEST_NAME} letters; is the node column right?"
            )
        if name in self._namesakes:
            name = node_name(f"{path.name.partition('.')[0]}/{name}")
        return self._nodes.setdefault(name, len(self._nodes))

    def _spool_file(self, index: int) -> None:
        path = self._paths[index]
        names = self.options.names
        name = names[index % len(names)] if names else None  # one name serves every file
        try:
            with _naming(str(path)), open_table(path, self.options) as table:
                file = TableFile(table, self.options, name, partial(self._node_number, path))
                batches = file.rows(index)
                if file.stamps.stamps == "end":
                    batches = self._moved_to_start(batches, file)
                for rows in batches:
                    self._spool.add(rows)
                    self._progress(f"reading {path.name}", table.share_read())
        finally:
            self._progress("", 1)
        self._remember(file, path)
        summary, *details = file.describe()
        if index >= _FILES_DESCRIBED:
            details = [line for line in details if line.startswith("  dropped")]
        self.report += [f"{path}: {summary}", *details]

    def _remember(self, file: TableFile, path: Path) -> None:
        self.options = replace(self.options, role=file.layout.role)
        self._is_named |= file.is_named
        self._periods |= file.stated_periods()
        self._pm_sensors |= file.pm_sensors()
        self._fields |= file.fields()
        self._left_out |= dict.fromkeys(file.left_out())
        self._has_given_field |= file.has_given_field()
        self._patterns_used |= file.layout.used_patterns
        if file.stamps.unzoned:
            self._unzoned_file = path
        if file.stamps.overruled:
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

    def _chosen_nodes(self) -> dict[str, int]:
        nodes = {name: number for name, number in self._nodes.items() if self._found.rows[number]}
        if not nodes:  # only columns that nodes share, such as humidity, held numbers
            raise InputError(f"{self._files()}: no node's own column has a usable value")
        wanted = [node_name(name) for name in self.options.only]
        if absent := [name for name in wanted if name not in nodes]:
            raise InputError(f"there is no {absent[0]!r} in {self._files()}, only {listing(sorted(nodes), 20)}")
        return {name: nodes[name] for name in wanted} or nodes

    def _check_not_mixed(self) -> None:
        """Rows under one name may look like several instruments', whose mean would be nobody's value."""
        if self.options.same_stamp:
            return
        found = self._found
        prefix = self.options.prefix
        most_switches = _SWITCHES_A_FILE * len(self._paths)
        interleaved = {name for name, number in self._nodes.items() if found.switches[number] > most_switches}
        if interleaved and self._is_named and self.options.role == "corrected" and not self._namesakes:
            self.new_namesakes = interleaved  # two gateways may each have a `garden`
            return
        average = f"only if they are one instrument's, average them with {prefix}same-stamp mean"
        if interleaved:
            naming = "--name for each file" if prefix == "--" and not self._is_named else "them different names"
            raise InputError(
                f"{self._files()} overlap in time with different values for {listing(sorted(interleaved))}; "
                f"if they are different nodes, give {naming}; {average}"
            )
        if any(clashes > max(_CLASHING_SHARE * found.rows[node], 2) for node, clashes in found.clashes.items()):
            raise InputError(
                f"{self._files()}: many stamps come more than once with different values; if a column tells devices "
                f"apart, name it with {prefix}column HEADER=node, and if it tells quantities apart, with "
                f"HEADER=parameter; {average}"
            )

    def _summarise(self) -> None:
        found = self._found
        nodes = self._chosen_nodes()
        cadences = found.cadences(len(self._nodes), self._periods)
        known = sorted({int(cadences[number]) for number in nodes.values()} - {0})
        steps = " or ".join(duration_text(cadence) for cadence in known[:3])
        every = f"every {steps}, " if steps else ""
        start = format_time(found.first)
        end = format_time(max(found.last.values()))
        self.report.append(f"  {listing(sorted(nodes))}: {every}{start} to {end}")
        if (found.phases_of_running_means(len(self._nodes), self._periods) >= 0).any():
            self.report.append("  the values are running means, so one was kept for each whole period")
        if found.repeats:
            self.report.append(f"  dropped repeated rows: {found.repeats:,}")
        if clashes := found.clashes.total():
            self.report.append(f"  averaged rows that give another value for the same stamp: {clashes:,}")

    def _files(self) -> str:
        return listing([str(path.name) for path in self._paths], 3)


def holds_corrected(path: Path, options: ReadOptions) -> bool:
    """Tell from its header whether a file has corrected values, as `export` and `replay` write them."""
    with _naming(str(path)), open_table(path, options) as table:
        return bool(TableFile(table, options, None, lambda _: 0).layout.corrected_targets)


@contextmanager
def _naming(files: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        error.args = (f"{files}: {error}",)
        raise


def _field_order(field: str) -> tuple[int, str]:
    """Give fields one order, whatever the order of the columns."""
    usual = [*TARGETS, *FIELDS]
    return usual.index(field) if field in usual else len(usual), field
