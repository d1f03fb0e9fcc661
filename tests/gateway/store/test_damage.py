"""Seeded corruptions of every file of a store. Nothing wrong is served, little is lost, and the loss is counted."""

import json
import random
import shutil
import tempfile
from pathlib import Path

import pytest

from firmware_bridge.reference import ReferenceValue
from firmware_bridge.times import EVER, HOUR
from gateway.payloads import encode
from gateway.store import queries, references, salvage
from gateway.store import store as store_module
from gateway.store.store import Store
from gateway.store.watch import StoreWatch
from tests.support import stores
from tests.support.stores import START, deliver, fill, fill_format_1, history, reading, stored_readings, tend

PAGE = 4096
ENTRIES = history("ab", 400)
LEARNING = {"snapshot": random.Random(1).randbytes(9000), "refits": "[]"}
REFERENCE = [
    ReferenceValue("hall", "pm25", START + hour * HOUR, START + (hour + 1) * HOUR, hour / 2) for hour in range(9)
]


def flip_a_bit(data, chance):
    data[chance.randrange(len(data))] ^= 1 << chance.randrange(8)


def change_a_digit(data, chance):
    place = chance.choice([index for index, byte in enumerate(data) if chr(byte) in "012345678"])
    data[place] += 1


def zero_a_page(data, chance):
    start = chance.randrange(0, len(data), PAGE)
    data[start : start + PAGE] = bytes(len(data[start : start + PAGE]))


def garble_a_sector(data, chance):
    start = chance.randrange(0, len(data), 512)
    data[start : start + 512] = chance.randbytes(len(data[start : start + 512]))


def cut_the_end(data, chance):
    del data[-chance.randrange(1, PAGE) :]


FAULTS = (flip_a_bit, change_a_digit, zero_a_page, garble_a_sector, cut_the_end)


def damage(path, fault, chance):
    data = bytearray(path.read_bytes())
    fault(data, chance)
    path.write_bytes(data)


@pytest.fixture(scope="module")
def originals():
    """A closed store, one that was killed with commits in its log, and one of format 1."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as name:
        folder = Path(name)
        fill(folder / "closed", ENTRIES, unpacked=100, metadata=LEARNING)
        references.save(folder / "closed/store.sqlite", REFERENCE)
        fill(folder / "running", ENTRIES[:-20], unpacked=80, metadata=LEARNING)
        store = Store(folder / "running", 10**9)
        for entry in ENTRIES[-20:]:
            store.record([entry], {})
        for _ in range(2):  # these stand for the last commit, which a power cut may tear
            store.record([], {"health": str(_)})
        shutil.copytree(folder / "running", folder / "killed", ignore=shutil.ignore_patterns("*-shm"))
        store.close()
        fill_format_1(folder / "format 1", ENTRIES, metadata=LEARNING)
        yield folder


def run_a_day(folder):
    """What a daemon does: it starts, records, tends the store and delivers."""
    store = Store(folder, 10**9)
    watch = StoreWatch(store)
    store.record([reading("a", 400, random.Random(1))], {})
    tend(store)
    delivered = deliver(store)
    tend(store)
    store.record([], {})
    delivered += deliver(store)
    events = list(watch.events(0))
    health = watch.health()
    learning = {name: store.read_metadata(name) for name in LEARNING}
    assert (store.failure, store.outbox.backlog) == ("", 0)
    store.close()
    return delivered, events, health, learning


@pytest.mark.slow
@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize(
    ("original", "files"),
    [("closed", "store.sqlite"), ("closed", "history/*"), ("killed", "*-wal"), ("format 1", "store.sqlite")],
)
def test_damage_costs_only_what_was_damaged(originals, original, files, fault, seeds=range(15)):
    payloads = {encode(entry.content) for entry in (*ENTRIES, reading("a", 400, random.Random(1)))}
    for seed in seeds:
        chance = random.Random(seed)
        folder = originals / "copy"
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(originals / original, folder)
        damage(chance.choice(sorted(folder.glob(files))), fault, chance)
        delivered, events, health, learning = run_a_day(folder)

        with queries.opened(folder) as database:
            kept = {encode(content) for _, content in queries.readings(database)}
            kept |= {encode(content) for content in queries.events(database, "a", -EVER, -1)}
            assert set(references.between(database, -EVER, EVER)) <= set(REFERENCE)
        missing = len(payloads) - len(kept)
        assert {encode(json.loads(message.payload)) for message in delivered} == kept, seed
        assert health["damaged"] == missing, seed
        if missing:
            assert (health["state"], events[0].cause) == ("damaged", "store_damaged"), seed
        if original == "format 1":  # it has no checksums
            assert len(kept - payloads) <= 1, seed
        else:
            assert kept <= payloads, seed
            assert all(learning[name] in (value, None) for name, value in LEARNING.items()), seed
        if files.startswith("history"):
            assert missing <= (0 if fault is flip_a_bit else 4 * 64), seed
        else:
            assert missing <= 8, seed


@pytest.mark.slow
@pytest.mark.parametrize("original", ["closed", "format 1"])
def test_no_single_page_holds_the_store_together(originals, original):
    for page in range(12):
        folder = originals / "copy"
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(originals / original, folder)
        with (folder / "store.sqlite").open("r+b") as file:
            file.seek(page * PAGE)
            file.write(bytes(PAGE))
        delivered, _, _, learning = run_a_day(folder)
        assert len({message.seq for message in delivered}) >= len(ENTRIES) - 8, page
        if page < 2:
            assert learning == LEARNING


def test_the_history_outlives_its_database(originals, tmp_path):
    shutil.copytree(originals / "closed/history", tmp_path / "history")
    _, events, _, _ = run_a_day(tmp_path)
    assert stored_readings(tmp_path)[:-1] == stores.readings_of(ENTRIES[:-100])
    assert events[0].cause == "store_damaged"


def test_readings_go_on_while_a_large_store_is_salvaged(originals, tmp_path, monkeypatch):
    monkeypatch.setattr(store_module, "BRIEF_SALVAGE_SECONDS", 0)
    monkeypatch.setattr(salvage, "PAGES_A_STEP", 10)
    shutil.copytree(originals / "format 1", tmp_path, dirs_exist_ok=True)
    damage(tmp_path / "store.sqlite", lambda data, _: data.__setitem__(slice(PAGE, 2 * PAGE), bytes(PAGE)), None)
    store = Store(tmp_path, 10**9)
    assert store.read_metadata("snapshot") == LEARNING["snapshot"]
    store.record([reading("a", 400)], {})
    assert [json.loads(message.payload)["flags"][-1] for message in deliver(store)] == ["not_stored"]
    tend(store)
    store.record([], {})
    assert (len(deliver(store)), store.damaged, store.failure) == (len(ENTRIES) + 1, 0, "")
    assert len(stored_readings(tmp_path)) == 801
