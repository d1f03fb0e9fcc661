"""The store and its outbox, without a process around them."""

import json
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from firmware_bridge.times import EVER, MINUTE, format_time
from gateway.mqtt import outbox
from gateway.payloads import encode
from gateway.store import memory, packing, queries, schema, trial
from gateway.store.store import NewMessage, Store
from gateway.store.watch import StoreWatch
from tests.support import stores
from tests.support.stores import START, deliver, event, fill, fill_format_1, history, reading, stored_readings, tend


def entry(node, minute, padding=0):
    content = {"time": format_time(minute * MINUTE), "node": node, "samples": 1, "seconds": 60, "raw": {}, "flags": []}
    return NewMessage(node, "reading", minute * MINUTE, content | {"padding": "x" * padding})


STEPS = ["a", "b", "a", "b", "take", "take", "ack", "ack", "ack last", "deny", "drop", "crash", "pack"]


@given(st.lists(st.sampled_from(STEPS), max_size=60))
def test_whatever_happens_each_node_s_readings_arrive_in_order(steps):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder, pytest.MonkeyPatch.context() as patch:
        patch.setattr(packing, "MESSAGES_A_FRAME", 2)
        store = Store(Path(folder), 10**9)
        made, flying, acknowledged, latest = {"a": [], "b": []}, [], set(), {}
        for now, step in enumerate(steps):
            if step in made:
                store.record([entry(step, now)], {})
                made[step].append(store.last_seq)
            elif step == "pack":
                store.checkpoint({})
                tend(store)
            elif step == "take":
                for message in store.outbox.take(now * 2000):
                    earlier = {seq for seq in made[message.node] if seq < message.seq}
                    assert earlier <= acknowledged | {sent.seq for sent in flying}
                    flying.append(message)
                for message in store.outbox.take_latest():
                    assert message.seq == made[message.node][-1] >= latest.get(message.node, 0)
                    latest[message.node] = message.seq
            elif step == "deny" and flying:  # an ACL goes by topic
                denied = [message for message in flying if message.node == flying[0].node]
                flying = [message for message in flying if message not in denied]
                for message in denied:
                    store.outbox.answer(message, False, now * 2000)
            elif step.startswith("ack") and flying:
                message = flying.pop(-1 if step == "ack last" else 0)
                acknowledged.add(message.seq)
                store.outbox.answer(message, True, now * 2000)
            elif step in ("drop", "crash"):
                flying = []
                if step == "crash":
                    store.close()
                    store = Store(Path(folder), 10**9)
                store.outbox.connected()
        store.outbox.connected()
        acknowledged |= {message.seq for message in deliver(store)}
        assert acknowledged == {*made["a"], *made["b"]}
        assert (store.outbox.backlog, store.lost) == (0, 0)
        store.close()


def test_a_packed_backlog_drains_in_bounded_steps_unchanged_and_is_not_sent_again(tmp_path):
    entries = history("abc", 1500)
    fill(tmp_path, entries, unpacked=100)
    store = Store(tmp_path, 10**9)
    assert [message.time for message in store.outbox.take_latest()] == [START + 1499 * MINUTE] * 3
    assert len(store.outbox.take(0)) <= outbox.MOST_IN_FLIGHT
    store.outbox.connected()
    delivered = deliver(store)
    for stream in {message.stream for message in delivered}:
        expected = [encode(each.content) for each in entries if each[:2] == stream]
        assert [message.payload for message in delivered if message.stream == stream] == expected
    assert len(delivered) == len(entries)
    store.record([], {})
    assert deliver(Store(tmp_path, 10**9)) == []


def test_noisy_readings_take_a_tenth_of_their_former_room_and_come_back_unchanged(tmp_path):
    entries = history("abcde", 1440)
    fill_format_1(tmp_path, entries, metadata={"state": b"\0learnt", "repair": b"\1", "refits": "[]"})
    former_size = stores.size_of(tmp_path)
    assert stored_readings(tmp_path) == stores.readings_of(entries)
    store = Store(tmp_path, 10**9)
    tend(store)
    assert [store.read_metadata(name) for name in ("state", "repair", "refits")] == [b"\0learnt", b"\1", "[]"]
    assert store.to_migrate == 0
    store.close()
    assert stores.size_of(tmp_path) < former_size / 10
    assert stored_readings(tmp_path) == stores.readings_of(entries)


def test_a_release_on_trial_leaves_a_store_that_the_former_one_can_use(tmp_path, monkeypatch):
    monkeypatch.setattr(trial, "MARKER", tmp_path / "on-trial")
    trial.MARKER.touch()
    fill_format_1(tmp_path, history("a", 200))

    def as_the_former_release_sees():
        with closing(sqlite3.connect(tmp_path / "store.sqlite")) as database:
            return schema.format_of(database), [len(row) for row in database.execute("SELECT * FROM messages")]

    store = Store(tmp_path, 10**9)
    store.record([reading("a", 200)], {})
    store.checkpoint({})
    tend(store)
    assert as_the_former_release_sees() == (1, [5] * 202)
    trial.MARKER.unlink()
    tend(store)
    assert as_the_former_release_sees() == (2, [6] * 2)
    assert len(stored_readings(tmp_path)) == 201


@pytest.mark.parametrize("make", [fill, fill_format_1])
def test_two_events_do_not_cost_a_search_of_all_since_the_last(tmp_path, make):
    make(tmp_path, [event("b", 0), *history("ab", 2000)], is_delivered=True)
    store = Store(tmp_path, 10**9)
    store.record([event("b", 2000), reading("a", 2000), event("b", 2001)], {})
    before = psutil.Process().io_counters().read_chars
    assert len(deliver(store)) == 3
    assert psutil.Process().io_counters().read_chars - before < 20_000


@pytest.mark.slow
def test_the_cap_takes_delivered_history_first_and_counts_any_other_loss(tmp_path):
    store = Store(tmp_path, 400_000)
    watch, causes, minutes = StoreWatch(store), [], iter(range(10**6))

    def add(count):
        for _ in range(count // 100):
            batch = [next(minutes) for _ in range(100)]
            store.record([reading(node, minute) for minute in batch for node in ("denied", "sent")], {})
            deliver(store, lambda message: message.node == "sent")
            tend(store)
            causes.extend(event.cause for event in watch.events(0))
            assert store.size <= store.limit

    def stored(node):
        with queries.opened(tmp_path) as database:
            return [(time - START) // MINUTE for time, _ in queries.readings(database, [node])]

    add(2000)
    assert (len(stored("sent")), len(stored("denied")), causes) == (2000, 2000, [])
    add(3000)
    assert (stored("denied"), store.lost) == (list(range(5000)), 0)
    assert 0 < len(stored("sent")) < 4000
    add(5000)
    assert store.lost == 10_000 - len(stored("denied")) > 0
    assert stored("denied") == list(range(store.lost, 10_000))
    assert causes == ["store_nearly_full", "store_losing"]
    assert len(deliver(store, now=10**10)) == 10_000 - store.lost
    store.record([], {})
    assert (Store(tmp_path, 400_000).lost, store.damaged) == (store.lost, 0)


def test_a_lower_cap_gives_the_room_back(tmp_path):
    fill(tmp_path, history("abcde", 3000), is_delivered=True)
    store = Store(tmp_path, 300_000)
    tend(store)
    store.close()
    assert 150_000 < stores.size_of(tmp_path) <= 300_000
    assert stored_readings(tmp_path)[-1]["time"] == format_time(START + 2999 * MINUTE)


def test_after_a_step_back_the_history_is_read_in_order_and_no_time_repeats(tmp_path):
    fill(tmp_path, [reading("a", minute) for minute in (*range(5000, 15_000), *range(5100))], unpacked=50)
    with queries.opened(tmp_path) as database:
        times = [time for time, _ in queries.readings(database)]
    assert times == sorted(set(times))
    assert (len(times), sum(time % MINUTE for time in times)) == (15_100, 100)


def test_events_are_found_in_the_segments_newest_first(tmp_path):
    fill(tmp_path, history("ab", 2200), unpacked=300)
    with queries.opened(tmp_path) as database:

        def minutes(*arguments):
            return [event["time"] for event in queries.events(database, *arguments)]

        expected = [format_time(START + minute * MINUTE) for minute in range(2107, 0, -300)]
        assert minutes("a", -EVER, -1) == expected
        assert minutes("a", -EVER, 3) == expected[:3]
        assert minutes("a", START + 10 * MINUTE, 9, START + 907 * MINUTE) == expected[-3:-1]
        assert minutes("b", -EVER, -1) == []


def test_the_queue_in_memory_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "MEMORY_CAP", 500_000)
    store = Store(tmp_path / "absent", 10**9)
    for minute in range(1000):
        store.record([entry("a", minute, 900)], {})
    delivered = deliver(store)
    assert len(delivered) == 1000 - store.lost < 600
    assert json.loads(delivered[-1].payload)["flags"] == ["not_stored"]


def test_restamping_onto_taken_minutes(tmp_path):
    store = Store(tmp_path, 10**9)
    store.record([entry("a", 9)], {})
    store.record([entry("a", minute) for minute in (10, 11, 12)], {})
    store.restamp(1, -MINUTE, is_true=True)
    readings = [json.loads(message.payload) for message in deliver(store)]
    assert [reading["time"][14:] for reading in readings] == ["09:00Z", "09:00.001Z", "10:00Z", "11:00Z"]
    assert readings[1]["flags"] == ["clock_restamped", "clock_repeated"]


def test_restamping_reaches_what_is_already_packed(tmp_path):
    store = Store(tmp_path, 10**9)
    store.record([reading("a", minute, flags=["clock_unsynchronised"]) for minute in range(200)], {})
    store.checkpoint({})
    tend(store)
    assert list(tmp_path.glob("history/*"))
    store.restamp(0, 1000 * MINUTE, is_true=True)
    tend(store)
    expected = [(format_time(START + minute * MINUTE), ["clock_restamped"]) for minute in range(1000, 1200)]
    assert [(each["time"], each["flags"]) for each in stored_readings(tmp_path)] == expected
    assert [json.loads(message.payload) for message in deliver(store)] == stored_readings(tmp_path)
