"""The store and its outbox, without a process around them."""

import json
import tempfile
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from firmware_bridge.times import MINUTE, format_time
from gateway.mqtt import outbox
from gateway.store import store as store_module
from gateway.store.store import NewMessage, Store
from gateway.store.watch import StoreWatch


def entry(node, minute, padding=0):
    content = {"time": format_time(minute * MINUTE), "node": node, "raw": {}, "flags": [], "padding": "x" * padding}
    return NewMessage(node, "reading", minute * MINUTE, content)


def deliver(store, accept=lambda message: True, now=10**9):
    delivered = []
    while messages := store.outbox.take(now):
        assert len(messages) <= outbox.MOST_IN_FLIGHT
        for message in messages:
            store.outbox.answer(message, accept(message), now)
        delivered += filter(accept, messages)
    return delivered


@given(
    st.lists(
        st.sampled_from(["a", "b", "take", "take", "ack", "ack", "ack last", "deny", "drop", "crash"]), max_size=60
    )
)
def test_whatever_happens_each_node_s_readings_arrive_in_order(steps):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        store = Store(Path(folder), 10**9)
        made, flying, acknowledged, latest = {"a": [], "b": []}, [], set(), {}
        for now, step in enumerate(steps):
            if step in made:
                store.record([entry(step, now)], {})
                made[step].append(store.last_seq)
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
        assert store.outbox.backlog == 0
        store.close()


def test_a_long_backlog_drains_in_bounded_steps_and_is_not_sent_again(tmp_path):
    store = Store(tmp_path, 10**9)
    store.record([entry(node, minute) for minute in range(1500) for node in "abc"], {})
    assert [message.time for message in store.outbox.take_latest()] == [1499 * MINUTE] * 3
    delivered = deliver(store)
    assert [message.time for message in delivered if message.node == "b"] == list(range(0, 1500 * MINUTE, MINUTE))
    store.record([], {})
    assert deliver(Store(tmp_path, 10**9)) == []


def test_the_cap_takes_delivered_history_first_and_counts_any_other_loss(tmp_path):
    store = Store(tmp_path, 2_000_000)
    watch, causes, minutes = StoreWatch(store), [], iter(range(10**6))

    def add(batches):
        for _ in range(batches):
            store.record(
                [
                    entry(node, minute, 900)
                    for minute in [next(minutes) for _ in range(25)]
                    for node in ("denied", "sent")
                ],
                {},
            )
            deliver(store, lambda message: message.node == "sent")
            causes.extend(event.cause for event in watch.events(0))

    def stored(node):
        return [message.time // MINUTE for message in store.since(0) if message.node == node]

    add(35)
    assert (len(stored("sent")), len(stored("denied")), causes) == (875, 875, ["store_nearly_full"])
    add(15)
    assert store.size <= store.cap
    assert (stored("denied"), store.lost) == (list(range(1250)), 0)
    assert 0 < len(stored("sent")) < 875
    add(50)
    assert store.lost == 2500 - len(stored("denied")) > 0
    assert stored("denied") == list(range(store.lost, 2500))
    assert causes == ["store_nearly_full", "store_losing"]
    assert Store(tmp_path, 2_000_000).lost == store.lost


def test_the_queue_in_memory_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(store_module, "MEMORY_CAP", 500_000)
    store = Store(tmp_path / "absent", 10**9)
    for minute in range(1000):
        store.record([entry("a", minute, 900)], {})
    delivered = deliver(store)
    assert len(delivered) == 1000 - store.lost < 600
    assert json.loads(delivered[-1].payload)["flags"] == ["not_stored"]


def test_a_store_damaged_while_running_is_set_aside(tmp_path):
    store = Store(tmp_path, 10**9)
    store.record([entry("a", minute, 900) for minute in range(400)], {})
    store.close()
    with (tmp_path / "store.sqlite").open("r+b") as file:
        file.seek(20 * 4096)
        file.write(b"\xff" * 40_000)
    damaged = (tmp_path / "store.sqlite").read_bytes()
    store = Store(tmp_path, 10**9)
    deliver(store)
    store.record([entry("a", 400)], {})
    assert [message.time for message in deliver(store)] == [400 * MINUTE]
    assert (tmp_path / "damaged-1.sqlite").read_bytes() == damaged
    assert Store(tmp_path, 10**9).lost == 400


def test_restamping_onto_taken_minutes(tmp_path):
    store = Store(tmp_path, 10**9)
    store.record([entry("a", 9)], {})
    store.record([entry("a", minute) for minute in (10, 11, 12)], {})
    store.restamp(1, -MINUTE, is_true=True)
    readings = [json.loads(message.payload) for message in deliver(store)]
    assert [reading["time"][14:] for reading in readings] == ["09:00Z", "09:00.001Z", "10:00Z", "11:00Z"]
    assert readings[1]["flags"] == ["clock_restamped", "clock_repeated"]
