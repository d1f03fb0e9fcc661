"""Stores of simulated readings, in today's format and as release 98f1440 wrote them."""

import json
import random
import sqlite3
from contextlib import closing

from firmware_bridge.times import MINUTE, format_time, parse_time
from gateway.payloads import encode
from gateway.store import queries, schema
from gateway.store.store import NewMessage, Store

START = parse_time("2026-03-01")
MEANS = {"pm25_cf1": 20, "pm25_atm": 19, "pm10_cf1": 26, "no2_we_mv": 231, "no2_ae_mv": 224}
MEANS |= {"o3_we_mv": 260, "o3_ae_mv": 240, "temp_c": 21, "rh_pct": 48}


def reading(node, minute, chance=random, **changes):
    def estimate(mean):
        value = round(abs(chance.gauss(mean, 2)), 1)
        return {
            "value": value,
            "low": round(value * 0.7, 1),
            "high": round(value * 1.3 + 2, 1),
            "by": "black" if chance.random() < 0.9 else "white",
            "white": round(abs(value + chance.gauss(0, 0.5)), 1),
            "black": value,
            "drift": "ok",
            "calibration": "c3fa9c17",
            "basis": "stock",
        }

    time = START + minute * MINUTE
    content = {
        "time": format_time(time),
        "gateway": "test",
        "node": node,
        "samples": chance.randint(55, 60),
        "seconds": 60,
        "pm25": estimate(12),
        "no2": estimate(30),
        "index": {"us_aqi_instant": chance.randint(40, 70), "us_aqi_nowcast": 55, "european_name": "fair"},
        "raw": {name: float(f"{chance.gauss(mean, mean / 20):.6g}") for name, mean in MEANS.items()},
        "flags": ["fog"] if chance.random() < 0.02 else [],
    }
    return NewMessage(node, "reading", time, content | changes)


def event(node, minute, message="Something happened."):
    time = START + minute * MINUTE
    content = {"gateway": "test", "time": format_time(time), "node": node or None, "kind": "link", "state": "raised"}
    return NewMessage(node, "event", time, content | {"cause": "silent", "subject": node, "message": message})


def history(nodes, minutes, seed=1):
    chance = random.Random(seed)
    entries = []
    for minute in range(minutes):
        entries += [reading(node, minute, chance) for node in nodes]
        if minute % 300 == 7:
            entries.append(event(nodes[0], minute))
    return entries


def tend(store):
    while store.tend():
        pass


def deliver(store, accept=lambda message: True, now=10**9):
    """Plays the broker. Returns what it took."""
    delivered = []
    while (messages := store.outbox.take(now)) or store.outbox.is_searching:
        for message in messages:
            store.outbox.answer(message, accept(message), now)
        delivered += filter(accept, messages)
    return delivered


def fill(folder, entries, unpacked=0, is_delivered=False, metadata=None):
    """A closed store in which all but the last `unpacked` are in segments."""
    folder.mkdir(exist_ok=True)
    store = Store(folder, 10**10)
    packed = len(entries) - unpacked
    for first in range(0, packed, 2000):
        store.record(entries[first : min(first + 2000, packed)], {})
        store.checkpoint(metadata or {})
        tend(store)
    store.record(entries[packed:], {})
    if is_delivered:
        deliver(store)
        store.record([], {})
    store.close()


def fill_format_1(folder, entries, is_delivered=False, metadata=None):
    folder.mkdir(exist_ok=True)
    with closing(sqlite3.connect(folder / schema.FILE_NAME)) as database:
        database.execute("PRAGMA journal_mode = WAL")
        schema.migrate(database, 1)
        rows = ((seq, *entry[:3], encode(entry.content)) for seq, entry in enumerate(entries, 1))
        database.executemany("INSERT INTO messages VALUES (?, ?, ?, ?, ?)", rows)
        delivered = "max(seq), max(seq), 0" if is_delivered else "min(seq) - 1, max(seq), count(*)"
        database.execute(f"INSERT INTO streams SELECT node, kind, {delivered} FROM messages GROUP BY node, kind")
        database.execute("INSERT INTO notes SELECT 'checkpoint', max(seq) FROM messages")
        database.executemany("INSERT INTO notes VALUES (?, ?)", (metadata or {}).items())
        database.commit()


def stored_readings(folder, nodes=None):
    with queries.opened(folder) as database:
        return [content for _, content in queries.readings(database, nodes)]


def readings_of(entries):
    return [json.loads(encode(entry.content)) for entry in entries if entry.kind == "reading"]


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
