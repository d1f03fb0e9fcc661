"""A command that is stopped while it writes leaves the folder as it was."""

import signal
import subprocess
import sys

import pytest

from tests.support.colocation import dust, write

# The signal comes at the last moment: the draft is whole, and about to take the output's place.
REPLAY = """
import os, signal, sys
from gateway.cli.main import main
number, handler = int(sys.argv[1]), getattr(signal, sys.argv[2])
signal.signal(number, handler)
os.fsync = lambda _: os.kill(os.getpid(), number)
sys.exit(main(["replay", *sys.argv[3:]]))
"""


def replay_and_signal(folder, number, handler):
    nodes = write(folder, *dust(2))[0]
    (folder / "out.csv").write_text("earlier")
    words = [str(number.value), handler, nodes, "--out", folder / "out.csv"]
    return subprocess.run([sys.executable, "-c", REPLAY, *words], capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    ("number", "handler", "status"),
    [
        (signal.SIGINT, "default_int_handler", 130),
        (signal.SIGTERM, "SIG_DFL", -signal.SIGTERM),
        (signal.SIGHUP, "SIG_DFL", -signal.SIGHUP),
    ],
)
def test_no_part_file_is_left(tmp_path, number, handler, status):
    ended = replay_and_signal(tmp_path, number, handler)
    assert ended.returncode == status
    assert "Traceback" not in ended.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["nodes.csv", "out.csv", "reference.csv"]
    assert (tmp_path / "out.csv").read_text() == "earlier"


def test_a_command_under_nohup_outlives_its_terminal(tmp_path):
    assert replay_and_signal(tmp_path, signal.SIGHUP, "SIG_IGN").returncode == 0
    assert "pm25" in (tmp_path / "out.csv").read_text()
