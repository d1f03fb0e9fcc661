"""The files of packed messages. Each holds a run of seqs, and is its summary's frame and then its messages' frames."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from pydantic_core import to_json

from firmware_bridge.atomic import drafted
from gateway.store import summaries
from gateway.store.frames import HEAD_BYTES, SUMMARY, Frame, frame_at, frames_in, length_of
from gateway.store.pages import read_tolerantly
from gateway.store.schema import EVENT, HISTORY, Segment

_NAME = re.compile(r"(\d{12})-(\d{12})\.\w+$")
_SUFFIX = ".segment"
PRUNED = ".pruned"
_LONGEST_SUMMARY = 16 * 2**20


class SegmentContents(NamedTuple):
    frames: list[Frame]
    missing: int  # messages that the catalogue lists, and damage has taken
    is_damaged: bool  # even if nothing is missing


def path_of(state_dir: Path, segment: Segment) -> Path:
    return state_dir / HISTORY / f"{segment.first:012}-{segment.last:012}{_SUFFIX}"


def on_disk(state_dir: Path, suffix: str = _SUFFIX) -> Iterator[Segment]:
    """Those that have such a file, the newest first. Only `first` and `last` are known."""
    folder = state_dir / HISTORY
    for name in sorted(os.listdir(folder), reverse=True) if folder.is_dir() else ():  # noqa: PTH208, which is slower
        seqs = _NAME.match(name) if name.endswith(suffix) else None
        if seqs:
            yield described(int(seqs[1]), int(seqs[2]), [], 0)


def described(first: int, last: int, frames: Sequence[Frame], size: int) -> Segment:
    return Segment(
        last=last,
        first=first,
        start=min((frame.start for frame in frames), default=0),
        until=max((frame.until for frame in frames), default=0),
        messages=sum(frame.messages for frame in frames),
        bytes=size,
        event_nodes=to_json(sorted({frame.node for frame in frames if frame.kind == EVENT})).decode(),
    )


def encoded(first: int, last: int, frames: Sequence[Frame]) -> tuple[Segment, bytes]:
    data = b"".join(frame.to_bytes() for frame in (summaries.to_frame(summaries.of_frames(frames)), *frames))
    return described(first, last, frames, len(data)), data


def save(state_dir: Path, segment: Segment, data: bytes) -> None:
    path = path_of(state_dir, segment)
    path.parent.mkdir(exist_ok=True)
    with drafted(path) as draft:
        draft.write_bytes(data)


def read(state_dir: Path, segment: Segment) -> SegmentContents:
    path = path_of(state_dir, segment)
    try:
        data = read_tolerantly(path)
    except FileNotFoundError:
        is_pruned = path.with_suffix(PRUNED).exists()
        return SegmentContents([], 0 if is_pruned else segment.messages, not is_pruned)
    found = list(frames_in(data))
    # A card can put a sound page in the wrong place.
    by_first = {
        frame.first: frame
        for frame in found
        if frame and frame.kind != SUMMARY and segment.first <= frame.first <= segment.last
    }
    frames = list(by_first.values())
    missing = max(segment.messages - sum(frame.messages for frame in frames), 0)
    return SegmentContents(frames, missing, missing > 0 or len(found) != len(frames) + 1 or None in found)


def read_summary(state_dir: Path, segment: Segment) -> summaries.Summary:
    """Reads only the start of the file, unless that is damaged."""
    try:
        with path_of(state_dir, segment).open("rb") as file:
            head = file.read(HEAD_BYTES).ljust(HEAD_BYTES)
            found = frame_at(head + file.read(min(length_of(head), _LONGEST_SUMMARY) - HEAD_BYTES), 0)
    except OSError:
        found = None
    if found and found[0].kind == SUMMARY:
        return summaries.from_frame(found[0])
    return summaries.of_frames(read(state_dir, segment).frames)


def give_up_room(state_dir: Path, segment: Segment) -> None:
    """The first step of pruning, which works on a full disk. It leaves an empty marker, to tell this from damage."""
    path = path_of(state_dir, segment)
    if path.exists():
        path.rename(path.with_suffix(PRUNED)).write_bytes(b"")


def remove(state_dir: Path, segment: Segment) -> None:
    path = path_of(state_dir, segment)
    path.unlink(missing_ok=True)
    path.with_suffix(PRUNED).unlink(missing_ok=True)
