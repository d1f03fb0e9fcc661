"""Whether the daemon can write its state folder, and whether the store there is sound."""

import os
import pwd
import shlex
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from firmware_bridge.errors import InputError
from gateway.config.environment import SYSTEM_ENV_FILE
from gateway.config.settings import SYSTEM_STATE_DIR
from gateway.diagnostics.verdict import Verdict
from gateway.store import queries, schema
from gateway.store.causes import SANDBOX_ADVICE, free_bytes, nearest_existing, present_trouble
from gateway.store.copies import check_log
from gateway.store.schema import FILE_NAME, Damage
from gateway.store.verifying import verify_messages, verify_tables
from gateway.terminal import show_progress

UNIT = Path("/etc/systemd/system/aqgate.service")
SERVICE_USER = "aqgate"
LITTLE_SPACE = 100e6


def state_folder(folder: Path, env_file: Path | None) -> Verdict:
    is_the_service_s = bool(env_file and env_file.resolve() == SYSTEM_ENV_FILE and UNIT.is_file())
    trouble = (is_the_service_s and _closed_to_the_service(folder)) or present_trouble(folder)
    if trouble:
        return "FAIL", "state folder", trouble
    free = free_bytes(nearest_existing(folder))
    if free < LITTLE_SPACE:
        return "FAIL", "state folder", f"only {free / 1e6:.0f} MB is free at {folder}, so old readings go; make room"
    return "ok", "state folder", f"{folder}, {free / 1e9:.1f} GB free"


def store(folder: Path) -> Iterator[Verdict]:
    """Reads all of it, and changes nothing."""
    if not os.path.isfile(folder / FILE_NAME):  # noqa: PTH113, which can raise
        return
    remedy = "the daemon salvages the rest by itself; run `aqgate backup`, and check the card"
    try:
        check_log(folder)
        with queries.opened(folder) as database:
            verify_tables(database)
            findings = verify_messages(database, folder, partial(show_progress, "reading the store"))
            taken_earlier = schema.read_metadata(database, schema.DAMAGED)
            health = queries.health(database)
    except (queries.DamagedStoreError, Damage):
        yield "FAIL", "store", f"its database is damaged; {remedy}"
        return
    except (InputError, OSError) as error:
        yield "FAIL", "store", str(error)
        return
    finally:
        show_progress("", 1)
    if findings.is_damaged:
        yield "FAIL", "store", f"it is damaged, and {findings.missing} messages cannot be read; {remedy}"
    elif taken_earlier or (health and health["store"]["state"] == "damaged"):
        earlier = f"earlier damage has taken {taken_earlier or 0}; check the card"
        yield "note", "store", f"{findings.messages} messages are intact, but {earlier}"
    else:
        yield "ok", "store", f"{findings.messages} messages, all intact"


def _closed_to_the_service(folder: Path) -> str:
    """This process is outside the service's sandbox, and may be root's, so it goes by the unit and the owner."""
    writable = [SYSTEM_STATE_DIR]
    for path in (UNIT, *sorted(Path(f"{UNIT}.d").glob("*.conf"))):
        for line in path.read_text().splitlines():
            name, _, value = line.partition("=")
            if name.strip() in ("ReadWritePaths", "BindPaths"):
                writable += [Path(word.lstrip("-+").rpartition(":")[2]) for word in shlex.split(value)]
    is_open = any(folder.resolve().is_relative_to(place.resolve()) for place in writable)
    with suppress(KeyError):
        user = pwd.getpwnam(SERVICE_USER)
        found = nearest_existing(folder).stat()
        may_write = found.st_mode & (0o022 if found.st_gid == user.pw_gid else 0o002)
        is_open &= folder == SYSTEM_STATE_DIR or found.st_uid == user.pw_uid or bool(may_write)
    return "" if is_open else f"the service may not write in {folder}; {SANDBOX_ADVICE}"
