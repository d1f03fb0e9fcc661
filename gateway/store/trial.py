"""While the installer tries a new release, the store keeps a format that the former release can open."""

import sys
from pathlib import Path

MARKER = Path(sys.prefix) / "on-trial"  # systemd/install.sh removes it when it accepts the release


def is_on_trial() -> bool:
    return MARKER.exists()
