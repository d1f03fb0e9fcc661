"""Vendors' messages through `check` and the real daemon."""

from tests.support.http_server import serve_http

WEATHER = {"BME280": {"Temperature": 17.5, "Humidity": 66, "DewPoint": 11}}
MESSAGES = {
    "/known": {"StatusSNS": {**WEATHER, "SDS0X1": {"PM2.5": 14.6}}},
    "/unknown": {**WEATHER, "GP2Y": {"Dust": 14.6}},
    "/weather": WEATHER,
    "/foggy": {"pm02": 20, "rhum": 74, "channels": {"1": {"pm02": -1}, "2": {"pm02": 20}}},
}


def configure(rig, **formats):
    rig.start_broker()
    host = serve_http(rig, lambda request: (200, {}, MESSAGES[request.path]))
    for name, format in formats.items():
        rig.configure(name, url=f"http://{host}/{name}", format=format, poll_seconds=0.2)


def test_check_never_calls_a_node_without_its_particles_ok(rig, aqgate, monkeypatch):
    configure(rig, known="tasmota", unknown="tasmota", weather="tasmota")
    for name, value in rig.env.items():
        if name.startswith("AQGATE_"):
            monkeypatch.setenv(name, value)

    def grades():
        printed = aqgate("check", "--seconds", "2", status=2).out
        assert "AQGATE_NODES__UNKNOWN__FIELDS__PM25_RAW=GP2Y.Dust" in printed
        assert "left out: AQGATE_NODES__WEATHER__FIELDS__BME280_DEWPOINT=BME280.DewPoint" in printed
        lines = [line.replace(":", " ").split() for line in reversed(printed.splitlines())]
        return {words[2]: words[0] for words in lines if words[1] == "node"}

    assert grades() == {"known": "ok", "unknown": "FAIL", "weather": "note"}
    rig.start()
    rig.until(lambda: rig.readings("weather") and rig.events("unknown"))
    rig.until(lambda: rig.health().get("ports", {}).get("unknown", {}).get("problem"))
    assert grades() == {"known": "ok", "unknown": "FAIL", "weather": "note"}


def test_an_airgradient_in_fog_with_a_dead_channel(rig):
    configure(rig, foggy="airgradient")
    rig.start()
    reading = rig.until(lambda: rig.readings("foggy"))[0]
    assert {"fog", "fault_channel:pm25_atm"} <= set(reading["flags"])
    assert reading["raw"] == {"pm25_atm_b": 20, "rh_pct": 74, "rh_ambient_pct": 100}
    assert reading["pm25"]["value"] > 0
