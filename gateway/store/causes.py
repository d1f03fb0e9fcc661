"""Says why the store cannot be used, and what to do. SQLite gives the same few words for many causes."""

import errno
import os
import pwd
import resource
import sqlite3
from contextlib import suppress
from pathlib import Path

from gateway.store.schema import FILE_NAME, HISTORY, is_damage

LEAST_FREE_BYTES = 256 * 1024  # with less, a commit may find no room
SANDBOX_ADVICE = "run systemd/install.sh again, which opens that folder to the service"


def cause_of(error: Exception, state_dir: Path) -> str:
    """For an error in writing."""
    words = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
    if is_damage(error):
        return f"it is damaged ({words}); check the card"
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    number = getattr(error, "errno", None)
    if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
        return "another program holds a lock on it; close that program"
    found = wrong_setup(state_dir) or _wrong_files(state_dir) or _exhausted(state_dir)
    if found:
        return found
    if number == errno.EDQUOT:
        return "this user's disk quota is used up; raise it, or lower AQGATE_STORE_MAX_MB"
    if number == errno.EIO or code == sqlite3.SQLITE_IOERR:
        return "the disk reports an input/output error; see `dmesg`, and replace the card"
    if code == sqlite3.SQLITE_FULL or number == errno.ENOSPC:
        return "the disk is full; free some space"
    return words


def wrong_setup(state_dir: Path) -> str:
    """Why this process will never be able to write there, however sound the disk is. Empty if it can."""
    existing = nearest_existing(state_dir)
    if not existing.is_dir():
        return f"{existing} is not a folder; set AQGATE_STATE_DIR to one"
    if _is_read_only(existing):
        return f"the service may not write in {state_dir}; {SANDBOX_ADVICE}" if _is_sandboxed(existing) else ""
    if not os.access(existing, os.W_OK | os.X_OK):
        return _denied(existing, state_dir)
    return ""


def free_bytes(folder: Path) -> int:
    disk = os.statvfs(folder)
    return disk.f_bavail * disk.f_frsize


def is_full(folder: Path) -> bool:
    with suppress(OSError):
        return free_bytes(folder) < LEAST_FREE_BYTES
    return False


def present_trouble(state_dir: Path) -> str:
    """What would keep this process from writing the store now. Empty if nothing would."""
    return wrong_setup(state_dir) or _wrong_files(state_dir)


def _wrong_files(state_dir: Path) -> str:
    if _is_read_only(nearest_existing(state_dir)):
        return "the disk is mounted read-only, as Linux does after errors; see `dmesg`, and check the card"
    for name in (FILE_NAME, f"{FILE_NAME}-wal", f"{FILE_NAME}-shm", HISTORY):
        path = state_dir / name
        if not path.exists():
            continue
        if path.is_dir() != (name == HISTORY):
            return f"{path} is {'a' if path.is_dir() else 'not a'} folder; move it away"
        if not os.access(path, os.R_OK | os.W_OK):
            return _denied(path, state_dir)
    return ""


def _exhausted(state_dir: Path) -> str:
    existing = nearest_existing(state_dir)
    disk = os.statvfs(existing)
    if is_full(existing):
        return "the disk is full; free some space"
    if disk.f_files and not disk.f_favail:
        return "the disk has room for no more files; delete some"
    if existing != state_dir:
        return f"{state_dir} is gone; mount its disk"
    largest_file, _ = resource.getrlimit(resource.RLIMIT_FSIZE)
    if largest_file != resource.RLIM_INFINITY:
        return f"this process may write no file over {largest_file} bytes; lift that limit"
    return ""


def _denied(path: Path, state_dir: Path) -> str:
    user = _user_name(os.geteuid())
    if path.stat().st_uid == os.geteuid():
        return f"the permissions of {path} forbid writing; run: chmod -R u+rwX {path}"
    owner = _user_name(path.stat().st_uid)
    if path.is_relative_to(state_dir):
        mend = f"sudo chown -R {user} {state_dir}"
    elif os.access(path, os.X_OK):
        mend = f"sudo install -d -o {user} {state_dir}"
    elif "INVOCATION_ID" in os.environ and not path.stat().st_mode & 0o777:
        return f"the service cannot see {path}; {SANDBOX_ADVICE}"
    else:
        mend = f"sudo chmod o+x {path}"
    return f"{path} belongs to {owner}, and {user} may not write there; run as {owner}, or run: {mend}"


def nearest_existing(path: Path) -> Path:
    return next(place for place in (path, *path.absolute().parents) if os.path.exists(place))  # noqa: PTH110, which can raise


def _is_read_only(folder: Path) -> bool:
    return bool(os.statvfs(folder).f_flag & os.ST_RDONLY)


def _is_sandboxed(folder: Path) -> bool:
    """systemd makes a service's own view read-only, while the file system beneath stays writable."""
    if "INVOCATION_ID" not in os.environ:
        return False
    device = folder.stat().st_dev
    for line in Path("/proc/self/mountinfo").read_text(errors="replace").splitlines():
        _, _, numbers, *_, options = line.split()
        if numbers == f"{os.major(device)}:{os.minor(device)}":
            return options.startswith("rw") or any(map(folder.is_relative_to, ("/home", "/root")))
    return False


def _user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)
