import os
import threading
import time

import pytest

from firmware_bridge.transports.serial_collector import MOST_COLLECTED, Collector
from firmware_bridge.transports.simulated import PseudoPort


@pytest.fixture
def collecting(tmp_path):
    port = PseudoPort(tmp_path / "port")
    descriptor = os.open(port.path, os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK)
    collector = Collector()
    collector.keep_up_with(1_000_000)
    alerted = threading.Event()
    collector.add(descriptor, alerted.set)
    yield port, collector, descriptor, alerted
    collector.remove(descriptor)
    os.close(descriptor)
    port.unplug()


def test_a_flood_is_kept_in_order_and_asks_to_be_taken(collecting):
    port, collector, descriptor, alerted = collecting
    sent = b""
    deadline = time.monotonic() + 20
    while not alerted.is_set() and time.monotonic() < deadline:
        data = os.urandom(3000)
        sent += data[: port.write(data)]
        time.sleep(0.001)
    taken = collector.take()[descriptor]
    assert alerted.is_set()
    assert len(taken) >= MOST_COLLECTED
    collector.collect(from_every_port=True)
    assert taken + collector.take()[descriptor] == sent


def test_what_came_before_an_unplugging_is_kept(collecting):
    port, collector, descriptor, alerted = collecting
    port.write(b"last words")
    collector.collect(from_every_port=True)
    port.unplug()
    assert alerted.wait(20)
    assert not collector.is_plugged_in(descriptor)
    assert collector.take() == {descriptor: b"last words"}
