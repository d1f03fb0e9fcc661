"""Small tables whose columns go by fixed names, such as a list of places."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from firmware_bridge.errors import InputError
from firmware_bridge.tables.header import Header
from firmware_bridge.tables.options import ReadOptions
from firmware_bridge.tables.sources import Body, Chunk, Table, open_table
from firmware_bridge.vocabulary.text import key


@contextmanager
def named_table(
    path: Path, options: ReadOptions, headers: Mapping[str, tuple[str, ...]], needed: tuple[str, ...]
) -> Iterator[tuple[Table, Header, dict[str, int]]]:
    """Open a table and find its columns, whose possible names are in `headers`, best first.

    An InputError that is raised inside the `with` gets the file's name.
    """
    try:
        with open_table(path, options) as table:
            header, columns = _find_columns(table, headers, needed)
            yield table, header, columns
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _find_columns(
    table: Table, headers: Mapping[str, tuple[str, ...]], needed: tuple[str, ...]
) -> tuple[Header, dict[str, int]]:
    for index, line in enumerate(table.head):
        keys = [key(name.partition("(")[0].partition("[")[0]) for name in line.cells]
        columns = {}
        for content, names in headers.items():
            if present := [name for name in names if name in keys]:
                columns[content] = keys.index(present[0])
        if not all(content in columns for content in needed):
            continue
        for content in needed:
            name = keys[columns[content]]
            if keys.count(name) > 1:
                raise InputError(f"it has two columns called {name}")
        rows = table.head[index + 1 :]
        if not rows:
            raise InputError("it has a header but no rows")
        no_units = [""] * len(line.cells)
        return Header(line.cells, no_units, rows[0].number, [row.cells for row in rows]), columns
    raise InputError(f"it needs a header row with the columns {', '.join(needed)}, and must be UTF-8 text")


def text_chunks(table: Table, header: Header, wanted: list[int]) -> Iterator[Chunk]:
    for chunk in table.chunks(Body(header.names, header.first_line, dict.fromkeys(wanted, False), wanted[0])):
        if chunk.misshapen:
            raise InputError(f"the cells of line {chunk.misshapen[0]} do not fit the header")
        yield chunk
