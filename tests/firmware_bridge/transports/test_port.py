"""A port's limits and its second channel."""

from firmware_bridge.transports.port import BURST_BYTES, LAYOUTS_A_WINDOW, Port
from gateway.config.environment import parse_settings
from gateway.config.nodes import port_spec

SPEC = port_spec(parse_settings({"AQGATE_NODES__A__URL": "serial:///never/opened"}), "a")


def test_a_field_that_the_main_port_sends_becomes_the_second_channel():
    samples = []
    main = Port(SPEC, samples.extend)
    part = Port(SPEC, samples.extend, main)
    main.received(b'{"pm25_cf1": 1}\n')
    part.received(b'{"pm25_cf1": 2, "rh_pct": 50}\n')
    assert [fields for fields, _, _ in samples] == [("pm25_cf1",), ("pm25_cf1_b", "rh_pct")]


def test_ever_new_layouts_are_refused_until_the_next_window():
    port = Port(SPEC, lambda _: None)
    lines = [b'{"a%d": 1, "b%d": 2}\n' % divmod(number, 20) for number in range(LAYOUTS_A_WINDOW + 1)]
    port.received(b"".join(lines))
    assert port.samples == LAYOUTS_A_WINDOW
    port.new_window()
    port.received(lines[-1])
    assert port.samples == LAYOUTS_A_WINDOW + 1


def test_a_flood_is_dropped_and_the_next_line_is_read():
    port = Port(SPEC, lambda _: None)
    line = b'{"pm25_cf1": 1}\n'
    port.received(line * BURST_BYTES)
    assert port.decoder.complaint == "it floods its port"
    port.received(line)
    assert port.samples == 1


def test_a_long_key_is_suggested_whole():
    key = "outdoor_station_behind_the_old_school_building_north_side.Dust_level"
    port = Port(SPEC, lambda _: None)
    port.received(f'{{"{key}": 7, "temp_c": 20}}\n'.encode())
    assert port.diagnosis().endswith(f"FIELDS__PM25_RAW={key}")
