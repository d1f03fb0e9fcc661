"""Sensors that the kernel drives, in folders laid out like its own."""

import pytest

from firmware_bridge.transports import kernel
from tests.support.sensors import BME280, kernel_device


@pytest.fixture
def sysfs(tmp_path, monkeypatch):
    monkeypatch.setattr(kernel, "SYSFS", tmp_path)
    monkeypatch.setattr(kernel, "RETRY_SECONDS", 0)
    kernel_device(tmp_path, "hwmon0", "cpu_thermal", "thermal_zone0", {"temp1_input": 55000})
    return tmp_path


def scaled(stem, raw, offset, scale):
    return {f"{stem}_raw": raw, f"{stem}_offset": offset, f"{stem}_scale": scale}


@pytest.mark.parametrize(
    ("link", "chip", "files", "expected"),
    [
        ("iio:device0", "bme280", BME280, {"temp_c": 18.25, "rh_pct": 61.413, "pressure_hpa": 1013.25}),
        ("hwmon1", "sht4x", {"temp1_input": -250, "humidity1_input": 98000}, {"temp_c": -0.25, "rh_pct": 98}),
        (
            "iio:device1",
            "si7020",
            scaled("in_temp", 6000, -4368, 10.725) | scaled("in_humidityrelative", 8000, -786, 7.629),
            {"temp_c": 17.503, "rh_pct": 55.036},
        ),
        (
            "iio:device0",
            "bme680",
            {"in_temp_input": 21000, "in_humidityrelative_input": "45.5", "in_pressure_input": "990.25"},
            {"temp_c": 21, "rh_pct": 45.5, "pressure_hpa": 990.25},
        ),
        ("iio:device0", "hts221", scaled("in_temp", 100, 1000, 0.02), {"temp_c": 22}),
    ],
)
def test_each_driver_s_units(sysfs, link, chip, files, expected):
    folder = kernel_device(sysfs, link, chip, "1-0040", files)
    assert kernel.KernelSensor.at(folder).read() == pytest.approx(expected, abs=1e-3)


def test_scan_names_a_sensor_by_its_chip_and_not_by_its_number(sysfs, aqgate):
    assert "drives no weather sensor" in aqgate("scan", "--only", "kernel").out
    kernel_device(sysfs, "iio:device3", "bme280", "1-0076", BME280)
    lines = aqgate("scan", "--only", "kernel").out
    assert "with pressure_hpa, rh_pct, temp_c\nAQGATE_NODES__NODE1__URL=kernel://bme280\n" in lines
    assert "#AQGATE_NODES__NODE1__PART_OF=" in lines
    assert "cpu_thermal" not in lines

    kernel_device(sysfs, "iio:device0", "bme280", "1-0077", BME280)
    lines = aqgate("scan", "--only", "kernel").out
    assert "NODE1__URL=kernel://bme280@1-0077\n" in lines
    assert "NODE2__URL=kernel://bme280@1-0076\n" in lines


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("bme280", "kernel://bme280@1-0076 or kernel://bme280@1-0077"),
        ("sht3x", "dtoverlay=i2c-sensor"),
        ("bme280@1-0077", "check its wiring"),
    ],
)
def test_a_sensor_that_cannot_be_read_says_why(sysfs, aqgate, name, words):
    kernel_device(sysfs, "iio:device0", "bme280", "1-0076", BME280)
    kernel_device(sysfs, "iio:device1", "bme280", "1-0077", BME280 | {"in_temp_input": ""})
    settings = sysfs / "aqgate.env"
    settings.write_text(f"AQGATE_NODES__A__URL=kernel://{name}\nAQGATE_STATE_DIR={sysfs}/state\n")
    printed = aqgate("capture", "--env-file", settings, "--out", sysfs / "out.csv", "--seconds", 0.2, status=2)
    assert words in printed.err
