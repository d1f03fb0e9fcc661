"""A node's calibrations, online corrections and log as one zip file, for its move to another gateway."""

import gzip
import re
import tempfile
import zipfile
import zlib
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel

from firmware_bridge.atomic import drafted
from firmware_bridge.errors import InputError
from firmware_bridge.fields import TARGETS
from gateway.calibrations import journal, node_log
from gateway.calibrations.archive import BROUGHT_SUFFIXES, Archive
from gateway.calibrations.install import Calibrations
from gateway.calibrations.saved_learning import last_saved
from gateway.config.settings import Lower, Name, Settings
from gateway.outputs import check_expendable, check_writable
from models.calibration.folder import FILES, ID_PATTERN, Calibration
from models.calibration.registry import DEFAULT, NodeTarget, Registry
from models.repair.node_repair import NodeRepair
from models.snapshot.codec import decode, encode
from models.snapshot.format1 import decode_format1
from models.snapshot.records import Snapshot

FORMAT = 2
CONTENTS_FILE = "node.json"
CORRECTIONS_FILES = {2: "corrections.json.gz", 1: "light.npz"}  # by format
MIB = 2**20
# Limits on what is unpacked, since a small archive can claim to hold anything.
LARGEST_CONTENT = 128 * MIB
LARGEST_GRAPH = 16 * MIB
LARGEST_CORRECTIONS = 6 * MIB  # which are packed once more inside the archive
LARGEST_TEXT = 1 * MIB
MOST_FILES = 10_000
MOST_LINES = 10_000

_CALIBRATION_FILE = rf"calibrations/({journal.FILE_NAME}|{ID_PATTERN}/({'|'.join(FILES)}))"
_MEMBER = "|".join([CONTENTS_FILE, *CORRECTIONS_FILES.values(), node_log.FILE_NAME, _CALIBRATION_FILE])
_ZIP_MAGIC = b"PK"


class Contents(BaseModel):
    format: int
    node: Annotated[Name, Lower]
    installed: dict[str, str]  # the calibrations' ids, by target


def pack(settings: Settings, node: str, out: Path) -> str:
    if out.exists():
        raise InputError(f"{out} exists already; choose another name")
    calibrations = Calibrations(settings)
    calibrations.check_known(node)
    registry = calibrations.registry(node)
    if registry.problems:
        raise InputError(f"{next(iter(registry.problems.values()))}; mend that first, or move it away")
    check_expendable(out)
    check_writable(out)
    with tempfile.TemporaryDirectory() as scratch, drafted(out) as draft:
        folder = Path(scratch)
        _gather(calibrations, registry, node, folder)
        with zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as file:
            for path in filter(Path.is_file, sorted(folder.rglob("*"))):
                file.write(path, path.relative_to(folder))
            _check_sizes(out, file.infolist())
    return f"{node} is in {out}. Copy its AQGATE_NODES__{node.upper()}__ settings too; its readings stay here."


def unpack(settings: Settings, source: Path) -> str:
    """Everything is read and checked before anything is written. One calibration at a time is in memory."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        contents = _extract(source, folder)
        node = contents.node
        brought = Archive(folder)
        kept = list(brought.folder.glob("*/"))
        for path in kept:
            Calibration.load(path)
        for calibration_id in contents.installed.values():
            brought.find(calibration_id)
        lines = [line for line in node_log.read_lines(folder / node_log.FILE_NAME) if line.node == node]
        corrections_file = folder / CORRECTIONS_FILES[contents.format]
        corrections = corrections_file.read_bytes() if corrections_file.exists() else None
        if corrections:
            decode_corrections(corrections, brought)

        log_file = settings.state_dir / node_log.FILE_NAME
        with Calibrations(settings) as calibrations, node_log.sole_editor(log_file):
            known_lines = node_log.read_lines(log_file)
            for path in kept:
                calibrations.archive.keep(Calibration.load(path))
            for calibration in map(brought.find, contents.installed.values()):
                target = calibration.manifest.target
                if calibrations.registry(node).parent(node, target) != calibration.id:
                    calibration.save(settings.models_folder / node / target)
            if corrections:
                calibrations.archive.leave_for_daemon(node, BROUGHT_SUFFIXES[0], corrections)
            node_log.write_lines(log_file, known_lines + [line for line in lines if line not in known_lines])
            journalled = calibrations.archive.journal.entries()
            for entry in brought.journal.entries():
                if entry.node == node and entry not in journalled:
                    calibrations.archive.journal.add(entry)
    reminder = "" if node in settings.node_names else f" Add its AQGATE_NODES__{node.upper()}__ settings."
    arrived = f"{node} is here, with {len(kept)} calibrations and {len(lines)} log entries."
    return f"{arrived}{reminder} Say where it now stands with `aqgate node place`."


def decode_corrections(data: bytes, archive: Archive) -> dict[NodeTarget, NodeRepair]:
    """Those of format 1 are a zip file of arrays."""
    decoded = decode_format1(None, data, archive.find) if data.startswith(_ZIP_MAGIC) else decode(data, archive.find)
    if decoded.problems:
        raise InputError(decoded.problems[0])
    return decoded.snapshot.repairs


def _gather(calibrations: Calibrations, registry: Registry, node: str, folder: Path) -> None:
    state_dir = calibrations.settings.state_dir
    lines = node_log.read_lines(state_dir / node_log.FILE_NAME)
    node_log.write_lines(folder / node_log.FILE_NAME, [line for line in lines if line.node == node])

    archive = Archive(folder)
    for entry in calibrations.history(node):
        archive.journal.add(entry)
        for calibration_id in filter(None, [entry.calibration, entry.former]):
            if calibrations.archive.has(calibration_id):
                archive.keep(calibrations.archive.find(calibration_id))
    installed = list(filter(None, (registry.installed(node, target) for target in TARGETS)))
    for calibration in installed:
        archive.keep(calibration)

    repairs = last_saved(state_dir).snapshot.repairs
    packed = {key: repair.packed() for key, repair in repairs.items() if key[0] == node}
    if packed:
        (folder / CORRECTIONS_FILES[FORMAT]).write_bytes(encode(Snapshot(repairs=packed)))
    ids = {str(calibration.manifest.target): calibration.id for calibration in installed}
    (folder / CONTENTS_FILE).write_text(Contents(format=FORMAT, node=node, installed=ids).model_dump_json())


def _extract(source: Path, folder: Path) -> Contents:
    damaged = InputError(f"{source} is damaged, or was not made by `aqgate node export`")
    try:
        if source.stat().st_size > LARGEST_CONTENT:
            raise InputError(f"{source} is over {LARGEST_CONTENT // MIB} MiB, so it is no node's archive")
        with zipfile.ZipFile(source) as file:
            members = [member for member in file.infolist() if re.fullmatch(_MEMBER, member.filename)]
            _check_sizes(source, members)
            file.extractall(folder, members)
        _check_contents(source, folder)
        contents = Contents.model_validate_json((folder / CONTENTS_FILE).read_bytes())
    except FileNotFoundError:
        if not source.exists():
            raise
        raise damaged from None
    except (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, ValueError, RuntimeError, EOFError):
        raise damaged from None
    if contents.format > FORMAT:
        raise InputError(f"{source} is from a newer aqgate; upgrade this one")
    if contents.node == DEFAULT or contents.format not in CORRECTIONS_FILES:
        raise damaged
    return contents


def _check_sizes(archive: Path, members: list[zipfile.ZipInfo]) -> None:
    if len(members) > MOST_FILES or sum(member.file_size for member in members) > LARGEST_CONTENT:
        raise InputError(f"{archive} holds over {LARGEST_CONTENT // MIB} MiB or {MOST_FILES} files")
    for member in members:
        _check_method(member)
        largest = LARGEST_GRAPH if member.filename.endswith(".onnx") else LARGEST_TEXT
        if member.filename in CORRECTIONS_FILES.values():
            largest = LARGEST_CORRECTIONS
        if member.file_size > largest:
            raise InputError(f"{member.filename} in {archive} is over the limit of {largest // MIB} MiB")


def _check_method(member: zipfile.ZipInfo) -> None:
    """Python unpacks the other methods without regard to the size that a member claims."""
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise zipfile.BadZipFile(member.filename)


def _check_contents(archive: Path, folder: Path) -> None:
    for path in folder.rglob("*.jsonl"):
        if len(path.read_bytes().splitlines()) > MOST_LINES:
            raise InputError(f"{path.name} in {archive} is over the limit of {MOST_LINES} lines")
    for name in CORRECTIONS_FILES.values():
        if (folder / name).exists() and _unpacked_size(folder / name) > LARGEST_CORRECTIONS:
            raise InputError(f"{name} in {archive} is over the limit of {LARGEST_CORRECTIONS // MIB} MiB")


def _unpacked_size(corrections: Path) -> int:
    """It stops counting once past the limit."""
    if not corrections.read_bytes().startswith(_ZIP_MAGIC):
        with gzip.open(corrections) as stream:
            return len(stream.read(LARGEST_CORRECTIONS + 1))
    size = 0
    with zipfile.ZipFile(corrections) as file:
        for member in file.infolist():
            _check_method(member)
            size += member.file_size
    return size
