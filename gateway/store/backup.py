"""A verified copy of the state and the calibrations that can serve as AQGATE_STATE_DIR. The daemon may be running."""

import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from firmware_bridge.atomic import DRAFT_PREFIX, drafted
from firmware_bridge.errors import InputError
from firmware_bridge.progress import Progress, counting
from gateway.outputs import check_writable
from gateway.store import queries, schema, segments
from gateway.store.copies import check_log
from gateway.store.pages import read_tolerantly
from gateway.store.room import SET_ASIDE
from gateway.store.salvage import Salvage
from gateway.store.schema import FILE_NAME, HISTORY, SEGMENTS, Damage, Segment
from gateway.store.verifying import Findings, verify_messages, verify_tables

# The store is copied by its own rules, and a draft is another writer's unfinished output.
_NOT_COPIED = (f"{FILE_NAME}*", HISTORY, SET_ASIDE)


def back_up(state_dir: Path, models_folder: Path, folder: Path, progress: Progress) -> Findings:
    """The backup appears whole or not at all, in a folder that must be new or empty.

    Of a damaged store it holds all that can be salvaged.
    """
    state_dir = state_dir.resolve()
    models_folder = models_folder.resolve()
    target = folder.resolve()
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise InputError(f"{folder} is not an empty folder; a backup never overwrites anything")
    if target.is_relative_to(state_dir) or target.is_relative_to(models_folder):
        raise InputError(f"{folder} is inside what is backed up; choose another place")
    target.parent.mkdir(parents=True, exist_ok=True)
    check_writable(target)

    def not_copied(place: str, names: list[str]) -> set[str]:
        own = _NOT_COPIED if Path(place) == state_dir else ()
        return shutil.ignore_patterns(f"{DRAFT_PREFIX}*", *own)(place, names)

    with drafted(target) as draft:
        draft.mkdir(mode=0o700)  # private until it takes the state folder's own permissions
        (draft / HISTORY).mkdir()
        # The store first: calibrations are only ever added, so every one that it names is then there to copy.
        try:
            findings = _copy_and_verify(state_dir, draft, progress)
        except (queries.DamagedStoreError, Damage):
            findings = _salvage(state_dir, draft, progress)
        with closing(schema.connect(draft / FILE_NAME, "rw")) as copy:
            copy.execute("PRAGMA journal_mode = DELETE")  # one file, which opens on a read-only medium too
        shutil.copytree(state_dir, draft, ignore=not_copied, dirs_exist_ok=True)
        if models_folder.exists() and models_folder != state_dir / "models":
            shutil.copytree(models_folder, draft / "models", ignore=not_copied, dirs_exist_ok=True)
    return findings


def _copy_and_verify(state_dir: Path, draft: Path, progress: Progress) -> Findings:
    check_log(state_dir)
    with queries.opened(state_dir) as database, closing(schema.connect(draft / FILE_NAME, "rwc")) as copy:
        try:
            database.backup(copy)
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_FULL:
                raise
            raise InputError(f"the disk of {draft.parent} has no room for the backup") from None
        listed = list(schema.read_segments(database))
        _copy_segments(state_dir, draft, listed, progress)
        # Those that the daemon has pruned meanwhile are no damage.
        with queries.opened(state_dir) as later, copy:
            still_listed = {segment.last: segment for segment in schema.read_segments(later)}
            for segment in listed:
                if segment.last not in still_listed:
                    copy.execute("DELETE FROM segments WHERE last = ?", [segment.last])
                    segments.remove(draft, segment)
                elif still_listed[segment.last] != segment:
                    schema.write_rows(copy, SEGMENTS, [still_listed[segment.last]])
    return _verified(draft, progress)


def _salvage(state_dir: Path, draft: Path, progress: Progress) -> Findings:
    for path in draft.glob(f"{FILE_NAME}*"):
        path.unlink()
    _copy_segments(state_dir, draft, list(segments.on_disk(state_dir)), progress)
    report = Salvage(state_dir, draft).run()
    findings = _verified(draft, progress)
    return Findings(findings.messages, findings.missing + report.messages, is_damaged=True)


def _copy_segments(state_dir: Path, draft: Path, listed: list[Segment], progress: Progress) -> None:
    for segment in counting("copying", listed, progress):
        with suppress(FileNotFoundError):
            segments.path_of(draft, segment).write_bytes(read_tolerantly(segments.path_of(state_dir, segment)))


def _verified(folder: Path, progress: Progress) -> Findings:
    with queries.opened(folder) as database:
        verify_tables(database)
        return verify_messages(database, folder, lambda share: progress("verifying", share))
