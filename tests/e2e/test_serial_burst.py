"""A pseudo-terminal holds more than a UART does, so this test drops what a real port's buffer would."""

import fcntl
import json
import os
import sys
import termios
import time

from firmware_bridge.transports.serial_collector import TTY_BUFFER
from tests.support.rig import AIR

BYTES_A_SECOND = 11_520  # 115,200 baud


def test_a_quiet_port_s_first_large_burst_arrives_whole(rig):
    rig.start_broker()
    port = rig.node("a")
    rig.env["AQGATE_WINDOW_SECONDS"] = "10"
    rig.start(settle=8)
    line = json.dumps(AIR).encode() + b"\n"
    lines = 2 * BYTES_A_SECOND // len(line)
    device = os.open(port.path, os.O_RDONLY | os.O_NOCTTY)
    rig.callback(os.close, device)
    for _ in range(lines):
        unread = int.from_bytes(fcntl.ioctl(device, termios.FIONREAD, bytes(4)), sys.byteorder)
        assert unread + len(line) < TTY_BUFFER
        port.write(line)
        time.sleep(len(line) / BYTES_A_SECOND)
    rig.stop()
    rig.env["AQGATE_WINDOW_SECONDS"] = "1"  # so that the saved window is published at once
    rig.start()
    rig.until(lambda: rig.samples("a") == lines)
