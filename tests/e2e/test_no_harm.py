"""Commands that could destroy the gateway's files, exhaust its memory, or take over a terminal."""

import gzip
import io
import json
import socket
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support.rig import AIR, free_port
from tests.support.stores import fill, history

RELEASED = Path(__file__).parents[1] / "data/release-98f1440"
MIB = 2**20


@pytest.fixture
def gateway(rig, aqgate, monkeypatch):
    """A state folder with a store, a node log and a journal, whose settings are the environment's."""
    fill(rig.state, history("a", 200))
    rig.configure("a", url="serial:///none")
    for name, value in rig.env.items():
        monkeypatch.setenv(name, value)
    aqgate("node", "import", RELEASED / "node-b.zip")
    return rig


def run(*words):
    """Returns the exit status, what it printed, and its peak memory in MiB."""
    script = (
        "import sys; from gateway.cli.main import main; status = main()\n"
        "print(*(line.split()[1] for line in open('/proc/self/status') if 'VmHWM' in line)); sys.exit(status)"
    )
    done = subprocess.run([sys.executable, "-c", script, *map(str, words)], capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr, int(done.stdout.split()[-1]) / 1024


def test_no_output_replaces_what_cannot_be_made_again(gateway, aqgate):
    folder, state = gateway.folder, gateway.state
    aqgate("backup", folder / "backup")
    aqgate("export", "--out", folder / "data.csv")
    aqgate("node", "place", "a", "--node-log", folder / "own log.txt")
    aqgate("node", "export", "b", "--out", folder / "b.zip")
    (folder / "settings").write_text("# Mine\n\nexport AQGATE_ID=roof\n")
    (folder / "link.csv").symlink_to(state / "store.sqlite")
    (folder / "hard.csv").hardlink_to(state / "calibrations/journal.jsonl")
    own = [
        "store.sqlite",
        "store.sqlite-wal",
        "node-log.jsonl",
        "calibrations/journal.jsonl",
        "models/b/pm25/white.onnx",
    ]
    precious = [place / name for place in (state, folder / "backup") for name in own]
    precious += [*state.glob("history/*"), *(folder / name for name in ("own log.txt", "b.zip", "settings"))]
    precious += [folder / "link.csv", folder / "hard.csv"]

    def contents():
        return [path.read_bytes() if path.exists() else b"" for path in precious]

    before = contents()
    for path in precious:
        for words in (
            ["replay", folder / "data.csv", "--out", path],
            ["replay", folder / "data.csv", "--out", "-", "--events", path],
            ["import", folder / "data.csv", "--out", path],
            ["export", "--out", path],
        ):
            assert "write to another file" in aqgate(*words, status=2).err
    for path in (state / "store.sqlite", folder / "settings"):
        assert "write to another file" in aqgate("node", "report", "a", "--out", path, status=2).err
    assert contents() == before
    for harmless in (folder / "data.csv", state / "mine.csv"):
        aqgate("export", "--out", harmless)


def test_places_that_are_logged_at_once_all_stay(gateway, aqgate):
    words = [sys.executable, "-m", "gateway", "node", "place", "a", "--site"]
    processes = [gateway.spawn([*words, f"site{number}"]) for number in range(6)]
    assert [process.wait() for process in processes] == [0] * 6
    assert aqgate("node", "log", "a").out.count(" at site") == 6
    assert not list(gateway.state.glob(".*"))


def test_notes_reach_the_terminal_as_text(gateway, aqgate):
    note = "new\x1b]0;title\x07 filter\r\x9b2J\u202e\na  2020-01-01  forged"
    printed = aqgate("node", "place", "a", "--note", note).out + aqgate("node", "log", "a").out
    assert (printed.count("\n"), printed.replace("\n", "").isprintable()) == (2, True)
    assert "new\\u001b]0;title" in printed
    journal = gateway.state / "calibrations/journal.jsonl"
    journal.write_text(json.dumps(json.loads(journal.read_text().splitlines()[0]) | {"reason": note}) + "\n")
    assert "\\u001b" in aqgate("models", "explain", "b").out
    assert "\x1b" not in aqgate("import", gateway.folder / "\x1b[2J.csv", "--out", "-", status=2).err


def packed_arrays(size):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("header.npy", bytes(size))
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("node.json", lambda: b" " * 100 * MIB),
        ("node-log.jsonl", lambda: b'{"time":"2027-01-01","node":"b","event":"place"}\n' * 20_000),
        ("calibrations/journal.jsonl", lambda: b"\n" * 900_000),
        ("calibrations/0123abcd/white.onnx", lambda: bytes(60 * MIB)),
        ("light.npz", lambda: packed_arrays(100 * MIB)),
        ("corrections.json.gz", lambda: gzip.compress(b"[" + b"[]," * 30 * MIB, 1)),
    ],
)
def test_a_small_archive_that_unpacks_to_much_is_refused_by_its_limit(gateway, name, make):
    with (
        zipfile.ZipFile(RELEASED / "node-c.zip") as real,
        zipfile.ZipFile(gateway.folder / "large.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as large,
    ):
        for member in set(real.namelist()) - {name}:
            large.writestr(member, real.read(member))
        large.writestr(name, make())
    status, printed, peak = run("node", "import", gateway.folder / "large.zip")
    assert (status, "over the limit of" in printed, peak < 150) == (2, True, True), printed


def test_check_tries_the_web_address(rig):
    rig.start_broker()
    port = rig.node("a")
    rig.keep_sending(lambda: port.send(AIR))
    number = free_port()
    rig.env["AQGATE_WEB_ADDRESS"] = f"127.0.0.1:{number}"

    def check():
        words = [sys.executable, "-m", "gateway", "check"]
        return rig.spawn(words, rig.env, stdout=subprocess.PIPE, text=True).communicate()[0]

    assert f"ok    web page: 127.0.0.1:{number} is free" in check()
    with socket.create_server(("127.0.0.1", number)):
        assert "FAIL  web page: AQGATE_WEB_ADDRESS" in check()
    rig.start()
    rig.until(lambda: rig.readings("a"))
    assert f"ok    web page: http://127.0.0.1:{number}/ answers" in check()
