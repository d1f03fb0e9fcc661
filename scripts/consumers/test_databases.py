"""The daemon, on simulated nodes, into a real Prometheus and a real InfluxDB."""

import json
import os
import re
import signal
import subprocess
from contextlib import suppress
from urllib.parse import urlencode
from urllib.request import urlopen

from tests.support.rig import AIR, free_port, is_listening, program

MQTT_PORT = 1883  # as in the example; the namespace is ours alone
INFLUXDB = "http://127.0.0.1:8086"


def fetch(url, data=None):
    with suppress(OSError), urlopen(url, data, timeout=5) as response:
        return json.load(response)
    return {}


def test_each_alert_fires_for_its_cause_alone(rig, example):
    rules = rig.folder / "rules.yaml"
    rules.write_text(example("groups:"))
    subprocess.run([program("promtool"), "check", "rules", rules], check=True)
    rules.write_text(re.sub(r"for: \w+", "for: 3s", example("groups:")))
    page = f"127.0.0.1:{free_port()}"
    job = {"job_name": "aqgate", "static_configs": [{"targets": [page]}], "authorization": {"credentials": "a-token"}}
    config = {"global": {"scrape_interval": "1s", "evaluation_interval": "1s"}, "rule_files": [str(rules)]}
    (rig.folder / "prometheus.yaml").write_text(json.dumps(config | {"scrape_configs": [job]}))
    rig.env |= {"AQGATE_WEB_ADDRESS": page, "AQGATE_WEB_TOKEN": "a-token"}
    air = dict(AIR)
    port = rig.node("a", timeout_seconds=2)
    stop_node = rig.keep_sending(lambda: port.send(air))
    rig.set_clock()
    rig.start_broker()
    rig.start()
    api = f"127.0.0.1:{free_port()}"
    options = f"--config.file={rig.folder}/prometheus.yaml", f"--storage.tsdb.path={rig.folder}/tsdb"
    rig.spawn([program("prometheus"), *options, f"--web.listen-address={api}"])

    def until_firing(*names):
        def firing():
            alerts = fetch(f"http://{api}/api/v1/alerts")["data"]["alerts"]
            return {(alert["labels"]["alertname"], alert["state"]) for alert in alerts}

        rig.until(lambda: firing() == {(name, "firing") for name in names})

    rig.until(lambda: fetch(f"http://{api}/api/v1/query?query=aqgate_us_aqi_instant").get("data", {}).get("result"))
    until_firing()
    air["pm25_cf1"] = 300
    until_firing("UnhealthyAir")
    stop_node()
    until_firing("NodeNeedsVisit")
    rig.keep_sending(lambda: port.send(AIR))
    rig.stop_broker()
    until_firing("ReadingsNotDelivered")
    rig.start_broker()
    rig.set_clock(synchronised=False)
    until_firing("ClockNotSynchronised")
    rig.set_clock()
    subprocess.run([program("prlimit"), f"--pid={rig.gateway.pid}", "--fsize=0"], check=True)  # as a dead card
    until_firing("ReadingsNotStored")
    rig.stop(signal.SIGKILL)
    until_firing("GatewayDown")


def test_influxdb_gets_each_reading_once_and_at_its_own_time(rig, example):
    def query(text):
        address = f"{INFLUXDB}/query?{urlencode({'db': 'aqgate', 'q': text})}"
        (series,) = fetch(address, b"")["results"][0].get("series", [{"columns": [], "values": []}])
        return [dict(zip(series["columns"], row, strict=True)) for row in series["values"]]

    folders = {f"INFLUXDB_{name}_DIR": str(rig.folder / name) for name in ("META", "DATA", "DATA_WAL")}
    rig.spawn([program("influxd"), "-config", os.devnull], folders | {"INFLUXDB_REPORTING_DISABLED": "true"})
    rig.until(lambda: is_listening(8086))
    query("CREATE DATABASE aqgate")
    rig.open_port = MQTT_PORT
    rig.start_broker()
    settings = {"BROKER": "127.0.0.1", "INFLUXDB": INFLUXDB, "TOKEN": "none"}
    program("mosquitto_sub")
    lines = rig.spawn(["sh", "-c", example("mosquitto_sub")], settings, start_new_session=True)
    rig.callback(os.killpg, lines.pid, signal.SIGKILL)
    port = rig.node("a")
    stop_node = rig.keep_sending(lambda: port.send(AIR | {"no2_we_mv": 230, "no2_ae_mv": 220}))
    rig.start()
    rig.until(lambda: len(rig.readings("a")) > 2)
    rig.stop_broker()
    rig.until(lambda: len(rig.stored("a")) > len(rig.readings("a")) + 3)
    rig.start_broker()
    stop_node()
    rig.until(lambda: len(rig.readings("a")) == len(rig.stored("a")))
    rig.stop()
    rig.client.publish("aqgate/test/nodes/a/reading", rig.payloads("nodes/a/reading")[0], qos=1)
    rig.until(lambda: len(query("SELECT * FROM air")) == len(rig.readings("a")))
    assert query("SELECT * FROM air") == [
        {"time": each["time"], "gateway": "test", "node": "a", "pm25": each["pm25"]["value"], **each["raw"]}
        for each in rig.readings("a")
    ]
