"""Fuzzes the parsers with atheris, which is installed by hand:  python scripts/fuzz.py TARGET -max_total_time=60

TARGET is json, plantower, settings or table. Bad input may be refused, but only in the way that callers expect.
"""

import contextlib
import math
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["firmware_bridge", "gateway"]):
    from firmware_bridge.errors import InputError
    from firmware_bridge.protocols.formats import JSON_FORMATS, PLANTOWER_MODELS, JsonFormat
    from firmware_bridge.protocols.json_lines import JsonDecoder
    from firmware_bridge.protocols.keys import KeyMap
    from firmware_bridge.protocols.plantower import PlantowerDecoder, encode
    from firmware_bridge.tables.options import ReadOptions
    from firmware_bridge.tables.read import Reader
    from gateway.config.environment import parse_settings, read_env_file

SCRATCH = tempfile.TemporaryDirectory()
INPUT = Path(SCRATCH.name, "input.csv")
SEEDS = {
    "json": [
        b'0{"pm25_cf1":21.0,"env":{"t":[1,"2.5"],"x":nan}}\r\n',
        b'2{"PMS5003":{"PM2.5":9,"Temperature":68},"TempUnit":"F"}\n',
        b'3{"sensordatavalues":[{"value_type":"PMS_P2","value":"9"}]}\n',
        b'1{\n "pm02": -1,\n "channels": {"2": {"pm02": "9 ug/m3"}},\n}\n',
    ],
    "plantower": [bytes([index]) + encode(model, {"pm25_cf1": 7}) * 2 for index, model in enumerate(PLANTOWER_MODELS)],
    "settings": [
        b"AQGATE_MQTT_URL='mqtts://a:b@[::1]:1'\nAQGATE_NODES__A__URL=mqtt://h/a/#\nAQGATE_NODES__A__SCALE__X=2\n",
        b"AQGATE_WEB_ADDRESS=a:80\nAQGATE_STATE_DIR=~/x\nAQGATE_STATIONS__S__URL=openaq://1,2\n",
    ],
    "table": [
        b"time,node,pm25_cf1\n2027-01-02T07:00:00Z,a,1.5\n2027-01-02T07:01:00+01:00,a,-999\n",
        b'Title\n\nDate;Time;"PM2.5 (mg/m3)";Temp (F)\n13/01/2027;24:00;0,012;68\n14/01/2027;1:00 PM;NA;70\n',
        b"Status: V=Valid\nStation,A,,B,\nTime,NO2,status,NO2,status\n2027-01-02T07:00Z,1,V ugm-3,2,V ugm-3\n",
        b"from,to,sn,parameter,value\n2027-01-02T07:00Z,2027-01-03T07:00Z,a,pm25,12 ug/m3\n",
        b'{"time":"2027-01-02T07:00Z","SDS0X1":{"PM2.5":9}}\n{"time":"2027-01-02T07:01Z","temp":"68 F"}\n',
    ],
}


def whole_and_split(make_decoder, data):
    def samples(chunks):
        decoder = make_decoder()
        return [(fields, list(values)) for chunk in chunks for fields, values, _ in decoder.feed(chunk)]

    whole = samples([data])
    assert whole == samples(data[start : start + 7] for start in range(0, len(data), 7))
    for fields, values in whole:
        assert len(fields) == len(set(fields)) == len(values)
        assert all(map(math.isfinite, values))


def fuzz_json(data):
    preset = list(JSON_FORMATS.values())[sum(data[:1]) % len(JSON_FORMATS)]
    whole_and_split(lambda: JsonDecoder(KeyMap(preset, {"temp_c": "env.t.1"})), data[1:])


def fuzz_plantower(data):
    model = list(PLANTOWER_MODELS)[sum(data[:1]) % len(PLANTOWER_MODELS)]
    whole_and_split(lambda: PlantowerDecoder(model, KeyMap(JsonFormat(passes_others=True))), data[1:])


def fuzz_settings(data):
    INPUT.write_bytes(data)
    with contextlib.suppress(InputError):
        parse_settings(read_env_file(INPUT))


def fuzz_table(data):
    INPUT.write_bytes(data)
    with contextlib.suppress(InputError):
        list(Reader([INPUT], ReadOptions(timezone="Europe/Paris"), say=lambda _: None).blocks(60_000))


if __name__ == "__main__":
    target = sys.argv[1]
    corpus = Path(SCRATCH.name, "corpus")
    corpus.mkdir()
    for index, seed in enumerate(SEEDS[target]):
        (corpus / str(index)).write_bytes(seed)
    atheris.Setup([sys.argv[0], str(corpus), *sys.argv[2:]], globals()[f"fuzz_{target}"])
    atheris.Fuzz()
