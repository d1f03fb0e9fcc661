"""A bad card, a full one, and the migration, under the real process."""

import json
import os
import pwd
import random
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from firmware_bridge.times import EVER
from gateway.store import queries, references, schema
from tests.support import stores
from tests.support.rig import AIR
from tests.support.stores import fill, fill_format_1, history

# Its folder and the Python that runs the tests may both be root's alone, so the user changes once all is loaded.
AS_NOBODY = """
import os, pkgutil, pwd, sys, encodings.idna, concurrent.futures.thread, gateway.cli.run, gateway.daemon.loop
import gateway.cli.main as cli, gateway.config.environment
os.setuid(pwd.getpwnam("nobody").pw_uid)
sys.exit(cli.main(["run"]))
"""


def command(rig, *words, status=0):
    process = rig.spawn(
        [sys.executable, "-m", "gateway", *words], rig.env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    printed, _ = process.communicate()
    assert (process.returncode, "Traceback" in printed) == (status, False), printed
    return printed


def start_with_a_node(rig, **options):
    port = rig.node("a")
    rig.start(**options)
    rig.keep_sending(lambda: port.send(AIR))


def replace_in(path, old, new):
    data = path.read_bytes()
    assert old in data
    path.write_bytes(data.replace(old, new))


def small_disk(rig, size):
    """The state folder becomes a file system of that many bytes."""
    rig.state.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", rig.state]).returncode:
        pytest.skip("this user may not mount")
    rig.callback(subprocess.run, ["umount", "--lazy", rig.state])


def fill_disk(rig):
    with (rig.state / "filler").open("ab", buffering=0) as file, pytest.raises(OSError, match="No space"):
        while True:
            file.write(bytes(4096))


@pytest.mark.parametrize("make", [fill, fill_format_1])
def test_damaged_payloads_cost_only_themselves(rig, make):
    entries = history("a", 100)
    entries[50].content["raw"]["mark"] = 1234.5
    entries[-1].content["raw"]["mark"] = 6789.5
    make(rig.state, entries, **({"unpacked": 60} if make is fill else {}))
    replace_in(rig.state / "store.sqlite", b'"mark":1234.5', b'"mark":1284.5' if make is fill else b'"mark":1234,5')
    replace_in(rig.state / "store.sqlite", b'"mark":6789.5}', b'"mark":6789.5|')
    rig.start_broker()
    rig.configure("a", url="serial:///none")
    assert "2 messages cannot be read" in command(rig, "check", "--seconds", "0.1", status=2)
    assert "2 of its messages" in command(rig, "backup", rig.folder / "copy", status=2)
    assert "up to 2 messages cannot be read" in command(rig, "export")
    start_with_a_node(rig)
    rig.until(lambda: len(rig.readings("a")) > 99 and rig.health().get("lost") == 2)
    assert rig.readings("a")[:98] == [each for each in stores.readings_of(entries) if "mark" not in each["raw"]]
    assert (rig.health()["store"]["state"], rig.health()["store"]["damaged"]) == ("damaged", 2)
    assert "2 of its messages" in rig.until(lambda: rig.events(cause="store_damaged"))[0]["message"]
    assert "verified messages" in command(rig, "backup", rig.folder / "later")


def test_a_zeroed_page_in_the_database_and_one_in_old_history_are_salvaged_and_counted(rig):
    entries = history("a", 3000)
    fill(rig.state, entries, unpacked=200, is_delivered=True)
    for path, page in ((rig.state / "store.sqlite", 1), (min(rig.state.glob("history/*")), 5)):
        with path.open("r+b") as file:
            file.seek(page * 4096)
            file.write(bytes(4096))
    rig.start_broker()
    start_with_a_node(rig)
    damaged = rig.until(lambda: rig.readings("a") and rig.health().get("store", {}).get("damaged"))
    originals = stores.readings_of(entries)
    kept = [each for each in rig.stored("a") if each["time"] <= originals[-1]["time"]]
    assert 3000 - damaged == len(kept) >= 3000 - 3 * 64
    assert set(map(json.dumps, kept)) <= set(map(json.dumps, originals))
    assert "not_stored" not in rig.readings("a")[0]["flags"]
    assert "earlier damage has taken" in command(rig, "check")


def test_a_migration_with_little_room_goes_on_through_kills(rig):
    entries = history("abc", 10_000)
    fill_format_1(rig.folder / "former", entries, metadata={"kept": b"learnt"})
    former_size = stores.size_of(rig.folder / "former")
    small_disk(rig, former_size + 900_000)  # less than the packed history takes
    shutil.copy(rig.folder / "former/store.sqlite", rig.state)
    rig.node("a")
    chance = random.Random(1)
    progress = set()
    for attempt in range(1, 25):  # each runs longer, so that a slow machine gets somewhere too
        rig.start(settle=attempt * chance.uniform(0.01, 0.05))
        rig.stop(signal.SIGKILL)
        with queries.opened(rig.state) as database:
            progress.add(schema.read_metadata(database, schema.PACKED))
        if len(progress) > 2:
            break
    assert len(progress) > 2
    rig.start_broker()
    rig.start()
    rig.until(lambda: len(rig.messages) > len(entries) and rig.health()["store"]["to_migrate"] == 0)
    rig.until(lambda: rig.health()["backlog"] == 0)
    assert (rig.health()["lost"], rig.health()["store"]["damaged"], rig.stop()) == (0, 0, 0)
    assert rig.readings("c") == [each for each in stores.readings_of(entries) if each["node"] == "c"]
    assert stores.stored_readings(rig.state) == stores.readings_of(entries)
    assert stores.size_of(rig.state) < former_size / 10
    with queries.opened(rig.state) as database:
        assert schema.read_metadata(database, "kept") == b"learnt"


@pytest.mark.parametrize(("make", "minutes"), [(fill, 25_000), (fill_format_1, 8000)])
def test_on_a_full_disk_the_oldest_readings_make_room(rig, make, minutes):
    entries = history("a", minutes)
    make(rig.folder / "made", entries, is_delivered=True)
    small_disk(rig, 8_000_000)
    shutil.copytree(rig.folder / "made", rig.state, dirs_exist_ok=True)
    fill_disk(rig)
    rig.start_broker()
    start_with_a_node(rig)
    rig.until(lambda: len(rig.readings("a")) > 3)
    assert rig.health()["store"]["state"] in ("ok", "nearly_full")
    assert (rig.health()["store"]["max_mb"] < 8, rig.health()["store"]["damaged"]) == (True, 0)
    stored = rig.stored("a")
    assert (stores.readings_of(entries[-1:])[0] in stored, rig.readings("a")[2] in stored) == (True, True)
    assert minutes * 0.4 < len(stored) < minutes


def test_each_failure_of_the_disk_is_named(rig):
    small_disk(rig, 4_000_000)
    subprocess.run(["mount", "-o", "remount,ro", rig.state], check=True)
    rig.start_broker()
    start_with_a_node(rig)

    def problem():
        return rig.health().get("store", {}).get("problem") or ""

    rig.until(lambda: "mounted read-only" in problem())
    assert "mounted read-only" in command(rig, "check", status=2)
    rig.gateway.send_signal(signal.SIGSTOP)
    subprocess.run(["mount", "-o", "remount,rw", rig.state], check=True)
    fill_disk(rig)
    rig.gateway.send_signal(signal.SIGCONT)
    rig.until(lambda: "the disk is full" in problem())
    (rig.state / "filler").unlink()
    rig.until(lambda: not problem())
    with schema.connect(rig.state / "store.sqlite", "rw") as other:
        other.execute("BEGIN IMMEDIATE")
        rig.until(lambda: "another program holds a lock" in problem())
    other.close()
    rig.until(lambda: not problem())
    published = rig.readings("a")
    assert rig.stored("a")[: len(published)] == published


@pytest.mark.skipif(os.geteuid() != 0, reason="it needs two users")
def test_root_leaves_the_state_folder_to_its_owner(rig):
    rig.state.mkdir()
    nobody = pwd.getpwnam("nobody").pw_uid
    os.chown(rig.state, nobody, -1)
    rig.start_broker()
    start_with_a_node(rig, umask=0o077)
    rig.until(lambda: len(rig.readings("a")) > 1)
    time.sleep(0.3)
    rig.stop(signal.SIGKILL)
    assert {path.stat().st_uid for path in rig.state.rglob("*")} == {nobody}
    command(rig, "node", "place", "a", "--site", "roof")
    command(rig, "status")
    assert {path.stat().st_uid for path in rig.state.rglob("*")} == {nobody}


@pytest.mark.skipif(os.geteuid() != 0, reason="it needs two users")
def test_a_state_folder_of_another_user_is_refused_with_its_cause(rig):
    rig.node("a")
    rig.env["AQGATE_STATE_DIR"] = "/usr/aqgate-state"
    assert rig.spawn([sys.executable, "-c", AS_NOBODY], rig.env).wait(30) == 2
    assert "/usr belongs to root, and nobody may not write there" in rig.log


def test_the_first_release_s_state_folder_is_migrated_and_its_backlog_delivered_unchanged(rig):
    with zipfile.ZipFile(Path(__file__).parents[1] / "data/release-98f1440/state.zip") as file:
        file.extractall(rig.state)
    with closing(schema.connect(rig.state / "store.sqlite", "rw")) as database:
        query = "SELECT node, kind, payload FROM messages JOIN streams USING (node, kind) WHERE seq > delivered"
        waiting = database.execute(f"{query} ORDER BY seq").fetchall()
        learning = database.execute("SELECT * FROM notes WHERE name IN ('state', 'repair')").fetchall()
        stations = list(references.between(database, -EVER, EVER))
    assert (len(waiting) > 10, len(learning), len(stations) > 10) == (True, 2, True)
    exported = command(rig, "export", "--by", "window")
    rig.env["AQGATE_ID"] = name = json.loads(waiting[0][2])["gateway"]
    rig.node("a")
    rig.start()
    rig.until(lambda: list(rig.state.glob("history/*.segment")))
    rig.stop()
    assert command(rig, "export", "--by", "window") == exported
    with queries.opened(rig.state) as database:
        assert [(key, schema.read_metadata(database, key)) for key, _ in learning] == learning
        assert repr(list(references.between(database, -EVER, EVER))) == repr(stations)
    rig.start_broker()
    rig.start()
    for node, kind in {row[:2] for row in waiting if row[0]}:
        expected = [payload for *stream, payload in waiting if stream == [node, kind]]
        topic = f"aqgate/{name}/nodes/{node}/{kind}".removeprefix("aqgate/test/")
        rig.until(lambda: rig.payloads(topic)[: len(expected)] == expected)  # noqa: B023
