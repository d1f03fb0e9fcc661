"""Blocks cut smaller, for commands that need memory of their own beside the core's."""

from collections.abc import Iterable, Iterator

from firmware_bridge.block import Block

CELLS_A_PIECE = 30_000  # node-windows; the core is no faster on more


def in_pieces(blocks: Iterable[Block]) -> Iterator[Block]:
    for block in blocks:
        windows = max(CELLS_A_PIECE // len(block.nodes), 1)
        for first in range(0, len(block.time), windows):
            yield block.windows(slice(first, first + windows))
