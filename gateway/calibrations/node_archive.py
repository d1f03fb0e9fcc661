"""A node's calibrations, light corrections and log as one zip file, for its move to another gateway."""

import json
import re
import tempfile
import zipfile
import zlib
from pathlib import Path

from firmware_bridge.errors import InputError
from firmware_bridge.fields import TARGETS
from gateway.calibrations import node_log
from gateway.calibrations.archive import ID, JOURNAL, Archive
from gateway.calibrations.explain import saved_tracks
from gateway.calibrations.install import Calibrations
from gateway.config.settings import Settings
from gateway.outputs import check_writable
from models.calibration.folder import FILES, Calibration
from models.calibration.registry import DEFAULT
from models.repair import saving

FORMAT, CONTENTS, LIGHT = 1, "node.json", "light.npz"
LARGEST_CONTENT, MOST_FILES = 512 * 2**20, 10_000
_MEMBER = rf"{CONTENTS}|{LIGHT}|{node_log.FILE_NAME}|calibrations/({JOURNAL}|{ID}/({'|'.join(FILES)}))"


def pack(settings: Settings, node: str, out: Path) -> str:
    if out.exists():
        raise InputError(f"{out} exists already; choose another name")
    calibrations = Calibrations(settings)
    calibrations.check_known(node)
    registry = calibrations.registry(node)
    if registry.problems:
        raise InputError(f"{next(iter(registry.problems.values()))}; mend that first, or move it away")
    check_writable(out)
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=out.absolute().parent) as scratch:
        folder, installed = Path(scratch, "node"), {}
        archive = Archive(folder)
        lines = node_log.read_lines(settings.state_dir / node_log.FILE_NAME)
        node_log.write_lines(folder / node_log.FILE_NAME, [line for line in lines if line.node == node])
        for record in calibrations.archive.records():
            if record.node == node:
                archive.add(record)
                for name in filter(None, [record.calibration, record.former]):
                    if (calibrations.archive.folder / name).exists():
                        archive.keep(calibrations.archive.find(name))
        for target in TARGETS:
            if found := registry.installed(node, target):
                archive.keep(found)
                installed[target] = found.id
        if tracks := {key: track.packed() for key, track in saved_tracks(calibrations).items() if key[0] == node}:
            (folder / LIGHT).write_bytes(saving.to_bytes(tracks))
        (folder / CONTENTS).write_text(json.dumps({"format": FORMAT, "node": node, "installed": installed}))
        with zipfile.ZipFile(draft := Path(scratch, "node.zip"), "w", zipfile.ZIP_DEFLATED) as file:
            for path in filter(Path.is_file, sorted(folder.rglob("*"))):
                file.write(path, path.relative_to(folder))
        draft.rename(out)
    return f"{node} is in {out}. Copy its AQGATE_NODES__{node.upper()}__ settings too; its readings stay here."


def unpack(settings: Settings, source: Path) -> str:
    """Everything is read and checked before anything is written."""
    with tempfile.TemporaryDirectory() as scratch, Calibrations(settings) as calibrations:
        folder = Path(scratch)
        node, names = _extracted(source, folder)
        brought = Archive(folder)
        kept = [Calibration.load(path) for path in brought.folder.glob("*/")]
        installed, lines = [brought.find(name) for name in names], node_log.read_lines(folder / node_log.FILE_NAME)
        known = node_log.read_lines(log_file := settings.state_dir / node_log.FILE_NAME)
        records = [record for record in brought.records() if record.node == node]

        for calibration in kept:
            calibrations.archive.keep(calibration)
        for calibration in installed:
            if calibrations.registry(node).parent(node, target := calibration.manifest.target) != calibration.id:
                calibration.save(settings.models_folder / node / target)
        if (folder / LIGHT).exists():
            calibrations.archive.bring_light(node, (folder / LIGHT).read_bytes())
        node_log.write_lines(log_file, known + [line for line in lines if line.node == node and line not in known])
        journalled = calibrations.archive.records()
        for record in (record for record in records if record not in journalled):
            calibrations.archive.add(record)
        calibrations.has_written = True
    settled = "" if node in settings.node_names else f" Add its AQGATE_NODES__{node.upper()}__ settings."
    arrived = f"{node} is here, with {len(kept)} calibrations and {len(lines)} log entries."
    return f"{arrived}{settled} Say where it now stands with `aqgate node place`."


def _extracted(source: Path, folder: Path) -> tuple[str, list[str]]:
    """The node's name, and the ids of the calibrations that were installed for it."""
    try:
        with zipfile.ZipFile(source) as file:
            members = [member for member in file.infolist() if re.fullmatch(_MEMBER, member.filename)]
            if len(members) > MOST_FILES or sum(member.file_size for member in members) > LARGEST_CONTENT:
                raise InputError(f"{source} holds over {LARGEST_CONTENT >> 20} MiB or {MOST_FILES} files")
            file.extractall(folder, members)
        contents = json.loads((folder / CONTENTS).read_bytes())
        if contents["format"] > FORMAT:
            raise InputError(f"{source} is from a newer aqgate; upgrade this one")
        node = node_log.LogLine(time="2000-01-01", node=contents["node"], event="place").node
        if node == DEFAULT:
            raise ValueError(node)
        return node, [str(name) for name in contents["installed"].values()]
    except (zipfile.BadZipFile, zlib.error, ValueError, KeyError, TypeError, AttributeError, RuntimeError, EOFError):
        pass
    except FileNotFoundError:
        if not source.exists():
            raise
    raise InputError(f"{source} is damaged, or was not made by `aqgate node export`")
