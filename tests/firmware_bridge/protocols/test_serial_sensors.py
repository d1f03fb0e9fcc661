"""The SDS011 and the SPS30."""

import csv
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firmware_bridge.protocols import plantower, sps30
from firmware_bridge.protocols.serial_sensors import format_heard
from firmware_bridge.transports.port import Port
from gateway.config.environment import parse_settings
from gateway.config.nodes import port_spec
from tests.support.decoding import cuts, decoded
from tests.support.sensors import SDS011_FRAME, SPS30_NUMBERS, Sps30, sds011_frame, sps30_reply, sps30_values


def port_of(model, **more):
    settings = {"URL": "serial:///never/opened", "FORMAT": model, **more}
    parsed = parse_settings({f"AQGATE_NODES__A__{name}": value for name, value in settings.items()})
    return Port(port_spec(parsed, "a"), lambda _: None)


@pytest.mark.parametrize(
    ("model", "first"),
    [
        ("sds011", {"pm25_raw": 0.6, "pm10_raw": 0.6}),
        ("sps30", {"pm1_raw": 5.2, "pm25_raw": 9.5, "pm4_ugm3": 12.6, "pm10_raw": 13.3, "typical_size_um": 0.8}),
    ],
)
def test_captured_frames_in_any_chunking(public_data, model, first):
    with (public_data / "frames/others.csv").open() as file:
        data = b"".join(bytes.fromhex(row["hex"]) for row in csv.DictReader(file) if row["model"].lower() == model)
    whole = decoded(port_of(model).decoder, data)
    assert len(whole) == 10
    assert {field: round(whole[0][field], 1) for field in first} == first
    for size in range(1, 70):
        assert decoded(port_of(model).decoder, data, range(0, len(data), size)) == whole


@pytest.mark.parametrize(
    ("model", "frame", "baud"), [("sds011", SDS011_FRAME, 9600), ("sps30", sps30_values(), 115200)]
)
def test_each_names_its_kind_and_leaves_nothing_unmapped(model, frame, baud):
    port = port_of(model)
    port.received(frame)
    assert (port.decoder.pm_sensor, port.spec.baud, format_heard(frame)) == (model, baud, model)
    assert port.is_understood
    assert not port.omissions()


def test_an_sps30_keeps_each_of_its_numbers_apart():
    assert decoded(port_of("sps30").decoder, sps30_values()) == [
        dict(zip(sps30.FIELDS_SENT, SPS30_NUMBERS, strict=True))
    ]


def test_scale_applies_to_a_frame():
    port = port_of("sds011", SCALE__PM25_RAW="2")
    assert decoded(port.decoder, sds011_frame(123, 9999)) == [{"pm25_raw": 24.6, "pm10_raw": 999.9}]


NOISE = st.sampled_from([b"", b"\xaa", b"\xaa\xc0", b"\xaa\xc0\1", b"\x7e", b"\x7e\0", b"\x7e\0\3\x7d"]) | st.binary(
    max_size=9
)


@given(st.sampled_from(["sds011", "sps30"]), st.lists(st.tuples(NOISE, st.integers(0, 9999)), max_size=12), cuts)
def test_no_frame_is_lost_to_noise_before_it(model, parts, at):
    def frame(tenths):
        return sds011_frame(tenths, tenths) if model == "sds011" else sps30_values([tenths / 10] * 10)

    data = b"".join(noise + frame(tenths) for noise, tenths in parts)
    got = decoded(port_of(model).decoder, data, at)
    assert [round(10 * sample["pm25_raw"]) for sample in got] == [tenths for _, tenths in parts]


@pytest.mark.parametrize(("model", "frame"), [("sds011", sds011_frame(123, 456)), ("sps30", sps30_values())])
def test_no_flipped_bit_gives_a_value(model, frame):
    for bit in range(8 * len(frame)):
        damaged = (int.from_bytes(frame) ^ 1 << bit).to_bytes(len(frame))
        assert decoded(port_of(model).decoder, damaged) == []


def converse(decoder, commands, sensor, seconds):
    """The replies are decoded late, as in the daemon."""
    samples = []
    for _ in range(seconds // 2):
        samples += decoder.feed(sensor.answer(next(commands)) + sensor.answer(next(commands)))
    return samples


@pytest.mark.parametrize("state", ["asleep", "idle", "floats", "integers"])
def test_an_sps30_is_started_from_any_state_and_again_after_a_loss_of_power(state):
    decoder = port_of("sps30").decoder
    commands = decoder.commands()
    sensor = Sps30(state)
    first = converse(decoder, commands, sensor, 50)
    assert len(first) >= 42
    assert sum("warm_up:pm25_raw" in flags for _, _, flags in first) == (0 if state == "floats" else 30)
    assert len(converse(decoder, commands, sensor, 20)) == 20
    sensor.state = "idle"
    assert len(converse(decoder, commands, sensor, 20)) >= 14


@pytest.mark.parametrize(
    ("model", "data", "words"),
    [
        ("json", SDS011_FRAME, "it sends SDS011 frames; set AQGATE_NODES__A__FORMAT=sds011"),
        ("pms5003", SDS011_FRAME, "FORMAT=sds011"),
        ("sds011", plantower.encode("pms5003", {}), "FORMAT=pms5003"),
        ("sps30", sps30_values(state=0x80), "fan or laser"),
        ("sps30", sps30_values([math.nan] * 10), "fan or laser"),
        ("sps30", sps30_reply(3), "it answers, but gives no measurement"),
    ],
)
def test_a_port_without_samples_says_why(model, data, words):
    port = port_of(model)
    port.received(data)
    assert not port.samples
    assert words in port.diagnosis()
