"""Unpatched bleak in the real process, against a private D-Bus."""

import signal

import psutil
import pytest

from tests.support.radio import ADDRESSES, LINE, OWN, PROFILES, Radio
from tests.support.rig import AIR


@pytest.fixture
def radio(rig):
    return Radio(rig)


def test_every_profile_is_found_while_another_node_is_out_of_range(rig, radio):
    rig.start_broker()
    away = "AA:BB:CC:DD:EE:FF"
    assert away not in ADDRESSES.values()
    rig.configure("away", url=f"ble://{away}")
    for name in PROFILES:
        radio.add(name)
    radio.add("own", characteristic=OWN.format(2))
    radio.add("hm10", url="ble://node-02")
    rig.start()
    rig.keep_sending(lambda: [radio.do("send", name, LINE) for name in PROFILES])
    rig.until(lambda: all(rig.readings(name) for name in PROFILES.keys() - {"unknown"}))
    assert not rig.events("away")
    assert rig.readings("microchip")[0]["raw"] == AIR
    assert OWN.format(1) in rig.until(lambda: rig.events("unknown"))[0]["message"]
    assert "out of range" in rig.until(lambda: rig.events("away"))[0]["message"]


def test_a_drop_mid_line_the_adapter_off_bluez_killed_and_a_crash(rig, radio):
    rig.start_broker()
    radio.add("nordic", timeout_seconds=2)
    rig.start()

    def says(value, after_connection):
        rig.until(lambda: radio.connections("nordic") >= after_connection)
        stop = rig.keep_sending(lambda: radio.do("send", "nordic", b'9}\n{"pm25_cf1": %d}\n' % value))
        rig.until(lambda: any(reading["raw"]["pm25_cf1"] == value for reading in rig.readings("nordic")))
        stop()
        radio.do("send", "nordic", b'\n{"pm25_cf1": 9')  # would make 99 with the start of the next

    says(1, 1)
    radio.do("drop", "nordic")
    says(2, 2)
    radio.do("power", "0")
    assert "powered" in rig.until(lambda: rig.events("nordic", "link_down"))[-1]["message"]
    radio.do("power", "1")
    says(3, 3)
    radio.process.kill()
    radio.start()
    says(4, 1)
    rig.stop(signal.SIGKILL)
    rig.start()
    says(5, 2)
    assert max(reading["raw"]["pm25_cf1"] for reading in rig.readings("nordic")) == 5


def test_500_drops_leak_no_descriptor(rig, radio):
    rig.start_broker()
    names = ["nordic", "microbit", "hm10", "microchip", "st"]
    for name in names:
        radio.add(name)
        radio.do("flaky", name, LINE)
    process = psutil.Process(rig.start().pid)

    def cycles():
        return sum(map(radio.connections, names))

    rig.until(lambda: cycles() >= 20)
    before = process.num_fds()
    rig.until(lambda: cycles() >= 520, seconds=150)
    assert process.num_fds() <= before + len(names)  # those that are connected just now
    assert sum(map(rig.samples, names)) > 450
