"""Small tables whose columns go by fixed names, such as a list of places."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from firmware_bridge.errors import InputError
from firmware_bridge.tables.header import Header
from firmware_bridge.tables.names import key
from firmware_bridge.tables.options import ReadOptions
from firmware_bridge.tables.sources import Body, Chunk, Table, open_table


@contextmanager
def named_table(
    path: Path, options: ReadOptions, headers: Mapping[str, tuple[str, ...]], needed: tuple[str, ...]
) -> Iterator[tuple[Table, Header, dict[str, int]]]:
    """`headers` gives each column's names, best first. Errors raised inside get the file's name."""
    try:
        with open_table(path, options) as table:
            for at, (_, names) in enumerate(table.head):
                keys = [key(name.partition("(")[0].partition("[")[0]) for name in names]
                found = {role: [each for each in headers[role] if each in keys] for role in headers}
                if all(found[role] for role in needed):
                    if twice := [found[role][0] for role in needed if keys.count(found[role][0]) > 1]:
                        raise InputError(f"it has two columns called {twice[0]}")
                    if not (sample := [cells for _, cells in table.head[at + 1 :]]):
                        raise InputError("it has a header but no rows")
                    columns = {role: keys.index(each[0]) for role, each in found.items() if each}
                    yield table, Header(names, [""] * len(names), table.head[at + 1][0], sample), columns
                    return
            raise InputError(f"it needs a header row with the columns {', '.join(needed)}, and must be UTF-8 text")
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def text_chunks(table: Table, header: Header, wanted: list[int]) -> Iterator[Chunk]:
    for chunk in table.chunks(Body(header.names, header.first_line, dict.fromkeys(wanted, False), wanted[0])):
        if chunk.misshapen:
            raise InputError(f"the cells of line {chunk.misshapen[0]} do not fit the header")
        yield chunk
