"""Nodes on the network, against mosquitto and local HTTP servers."""

from tests.support.http_server import serve_http


def test_nodes_on_mqtt_and_http(rig):
    rig.start_broker()
    purpleair = {"lat": 38.0293, "ssid": "my-wifi", "pm2_5_atm": 10, "pm2_5_atm_b": 10, "current_humidity": 50}
    host = serve_http(rig, lambda request: (200 if request.path.startswith("/json") else 404, {}, purpleair))
    rig.configure("purple", url=f"http://{host}/json?live=true", format="purpleair", poll_seconds=0.2)
    rig.configure("unformatted", url=f"http://{host}/json", poll_seconds=0.2)
    rig.configure("lost", url=f"http://me:s3cr3t@{host}/nothing?key=s3cr3t", poll_seconds=0.2)
    rig.configure("tasmota", url=f"mqtt://127.0.0.1:{rig.port}/tele/+/SENSOR", format="tasmota")
    rig.configure("esp", url=f"mqtt://127.0.0.1:{rig.port}/loft", format="esphome", fields__co2_ppm="scd41")
    rig.client.publish("tele/hall/SENSOR", '{"PMS5003": {"PM2.5": 999}}', qos=1, retain=True).wait_for_publish()
    rig.start()
    states = {"pm_2_5": "10", "humidity": "50.0", "scd41": "600", "version": "2026.12.1", "temperature": "nan"}

    def send():
        rig.client.publish("tele/hall/SENSOR", '{"PMS5003": {"PM2.5": 10}}', retain=True)
        for name, state in states.items():
            rig.client.publish(f"loft/sensor/{name}/state", state)

    rig.until(lambda: rig.readings("purple"))
    rig.keep_sending(send)
    rig.until(
        lambda: (
            len(rig.readings("esp")) > 1
            and rig.readings("tasmota")
            and rig.events("lost")
            and rig.readings("unformatted")
        )
    )
    assert {reading["pm25"]["white"] for node in ("purple", "tasmota") for reading in rig.readings(node)} == {6.7}
    assert rig.readings("unformatted")[0]["raw"]["pm25_atm"] == 10
    assert rig.readings("esp")[1]["raw"] == {"pm25_raw": 10, "rh_pct": 50, "co2_ppm": 600}
    assert "404" in rig.events("lost")[0]["message"]
    assert not [secret for secret in ("38.0293", "my-wifi", "s3cr3t") if secret in rig.log + str(rig.messages)]
