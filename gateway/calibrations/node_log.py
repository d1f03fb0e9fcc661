"""The nodes' log as a file: one JSON object a line, in the state folder."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, BinaryIO, Literal, Self

from pydantic import Field, ValidationError, field_serializer, field_validator, model_validator

from firmware_bridge.errors import InputError, reason_of
from firmware_bridge.times import parse_time
from gateway.config.settings import Lower, Name, Names, NodeSettings, Section
from gateway.outputs import check_writable, replacing
from gateway.terminal import as_line
from models.deployment import SENSORS, DeploymentLog, LogEntry, Move, Replacement

FILE_NAME = "node-log.jsonl"
FORMAT = 1
LARGEST_FILE = 16 * 2**20


class LogLine(Section):
    """People edit this file, so an unknown key is refused as a slip. A line without `format` has format 1."""

    format: int = 1
    time: str
    node: Annotated[Name, Lower]
    event: Literal["place", "replace"]
    site: Annotated[Name, Lower] | None = None
    indoors: bool = False
    beside: Annotated[Name, Lower] | None = None
    near: Names = ()
    sensor: str | None = None
    no2_cell: str | None = None
    no2_we_zero_mv: float | None = None
    no2_ae_zero_mv: float | None = None
    no2_mv_per_ppb: float | None = None
    note: str = Field(default="", max_length=1000)

    @field_validator("format")
    @classmethod
    def _is_known(cls, version: int) -> int:
        if version > FORMAT:
            raise ValueError(f"{version} is newer than this aqgate's {FORMAT}; upgrade aqgate")
        return version

    @field_validator("time")
    @classmethod
    def _is_a_time(cls, text: str) -> str:
        try:
            parse_time(text)
        except InputError as error:
            raise ValueError(str(error)) from None
        return text

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.beside and self.near:
            raise ValueError("beside and near exclude each other")
        if self.event == "replace" and self.sensor not in SENSORS:
            raise ValueError(f"the sensor must be one of {', '.join(SENSORS)}")
        if self._cell().no2_cell and self.sensor != "no2":
            raise ValueError("a data sheet belongs to a new no2 cell")
        return self

    @field_serializer("near")
    def _as_typed(self, stations: tuple[str, ...]) -> str:
        return ",".join(stations)

    def _cell(self) -> NodeSettings:
        return NodeSettings.model_validate({name: value for name, value in self if name.startswith("no2_")})

    @property
    def entry(self) -> LogEntry:
        if self.event == "place":
            return Move(parse_time(self.time), self.site, self.indoors, self.beside, self.near)
        cell = self._cell()
        constants = cell.constants if cell.no2_cell else {}
        return Replacement(parse_time(self.time), str(self.sensor), cell.no2_cell, constants)

    def __str__(self) -> str:
        if self.event == "replace":
            words = [f"new {self.sensor} sensor", self.no2_cell and f"with the data sheet of a {self.no2_cell}"]
        else:
            station = f"beside {self.beside}" if self.beside else "no station"
            if self.near:
                station = f"near {' and '.join(self.near)}"
            words = [self.site and f"at {self.site}", "indoors" if self.indoors else "outdoors", station]
        return ", ".join(filter(None, words)) + (f" ({as_line(self.note)})" if self.note else "")


def explained(error: ValidationError) -> str:
    first = error.errors()[0]
    return ": ".join([*map(str, first["loc"]), reason_of(first)])


def read_lines(path: Path) -> list[LogLine]:
    """In the order in which they were written; none if there is no file."""
    if not path.exists():
        return []
    if path.stat().st_size > LARGEST_FILE:
        raise InputError(f"{path} is over {LARGEST_FILE >> 20} MiB, so it is no node log")
    try:
        texts = path.read_text("utf-8-sig").split("\n")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as that") from None
    lines = []
    for number, text in enumerate(texts, 1):
        try:
            if text.strip():
                lines.append(LogLine.model_validate_json(text))
        except ValidationError as error:
            raise InputError(f"{path}, line {number}: {explained(error)}") from None
    return lines


def read_log(path: Path) -> DeploymentLog:
    return DeploymentLog((line.node, line.entry) for line in read_lines(path))


def write_lines(path: Path, lines: list[LogLine]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as out:
        out.writelines(line.model_dump_json(exclude_defaults=True) + "\n" for line in lines)


@contextmanager
def sole_editor(path: Path) -> Iterator[None]:
    """Commands that change the log take turns, from reading it until they have acted on the change."""
    path.parent.mkdir(parents=True, exist_ok=True)
    check_writable(path)
    target = path.resolve()
    lock = target.with_name(f".{target.name}.lock")
    while True:
        with os.fdopen(os.open(lock, os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW, 0o666), "rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if not _is_at(lock, file):  # whoever had the turn before has removed it
                continue
            try:
                yield
            finally:
                lock.unlink()
            return


def _is_at(path: Path, file: BinaryIO) -> bool:
    try:
        return os.path.samestat(path.stat(), os.fstat(file.fileno()))
    except FileNotFoundError:
        return False
