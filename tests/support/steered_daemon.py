"""`aqgate run` on a clock whose offset, state and speed come from a file."""

import json
import sys
from pathlib import Path

from gateway.config.environment import load_settings
from gateway.daemon import loop, systemd
from gateway.daemon.clock import Clock, FastClock


def steering():
    return json.loads(Path(sys.argv[1]).read_text())


class SteeredClock(FastClock):
    def boot_time(self):
        return super().boot_time() + steering()[0]

    def is_synchronised(self):
        return steering()[1]


systemd.start_logging("info")
loop.run(load_settings(), SteeredClock(Clock().now(), speed=steering()[2]))
