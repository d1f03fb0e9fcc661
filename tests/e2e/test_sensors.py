"""An SDS011, an SPS30 and a BME280, from `scan` into the daemon."""

import pytest

from gateway.diagnostics import scan
from tests.support.sensors import BME280, SleepingSds011, Sps30, kernel_device, sds011_frame, wire


@pytest.fixture(autouse=True)
def short_probes(monkeypatch):
    monkeypatch.setattr(scan, "PROBE_SECONDS", {"sps30": 0.5, "sds011": 1.8})


def test_what_scan_finds_gives_readings(rig, aqgate):
    rig.start_broker()
    streaming, asked, asleep = (rig.node(name) for name in ("streaming", "asked", "asleep"))
    rig.keep_sending(lambda: streaming.write(sds011_frame(200, 300)), every=0.05)
    bme280 = kernel_device(rig.folder / "sys", "iio:device0", "bme280", "1-0076", BME280)
    paths = streaming.path, asked.path, asleep.path, bme280

    lines = aqgate("scan", *paths, "--seconds", 0.3).out
    assert "NODE1__FORMAT=sds011" in lines
    assert lines.count("scan --probe") == 2
    assert not any(port.read() for port in (streaming, asked, asleep))

    sps30 = Sps30()
    wire(rig, sps30, asked)
    wire(rig, SleepingSds011(), asleep)
    lines = aqgate("scan", *paths, "--seconds", 0.3, "--probe").out
    assert not streaming.read()
    assert "BAUD" not in lines
    settings = [line.removeprefix("#").split("=") for line in lines.splitlines() if "AQGATE_NODES__NODE" in line]
    rig.env = {name: value for name, value in rig.env.items() if "NODES" not in name} | dict(settings)

    sps30.state = "idle"
    rig.start()
    rig.until(lambda: len(rig.readings("node1")) > 1 and rig.readings("node2") and rig.readings("node3"))
    reading = rig.readings("node1")[1]
    assert reading["raw"] == {
        "pm25_raw": 20,
        "pm10_raw": 30,
        "temp_c": 18.25,
        "rh_pct": 61.413,
        "pressure_hpa": 1013.25,
    }
    assert reading["pm25"]["value"] > 0
    assert "missing:rh_pct" not in reading["flags"]
    assert rig.readings("node2")[0]["raw"].items() >= {"pm1_raw": 5.25, "pm25_raw": 9.5, "pm10_raw": 13.25}.items()
    assert rig.readings("node3")[0]["raw"] == {"pm25_raw": 0.6, "pm10_raw": 0.6}
