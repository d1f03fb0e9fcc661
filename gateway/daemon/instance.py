"""Tells two gateways apart that have one id, even where one's card is a copy of the other's."""

import hashlib
from contextlib import suppress
from pathlib import Path

_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


def instance_of(state_dir: Path) -> str:
    """The same for the daemon and the commands on one machine, until it reboots."""
    boot = b""
    with suppress(OSError):
        boot = _BOOT_ID.read_bytes()
    return hashlib.sha256(boot + bytes(state_dir.resolve())).hexdigest()[:16]
