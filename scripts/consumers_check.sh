#!/usr/bin/env bash
# Tries docs/consumers.md against a real Home Assistant, Prometheus and InfluxDB. Run it as root, with the project's
# development environment on PATH; further arguments go to pytest. It needs:
#
#     apt-get install curl influxdb iproute2 jq mosquitto mosquitto-clients prometheus
#     micromamba create --yes --prefix ~/home-assistant --channel conda-forge python=3.14 pip
#     ~/home-assistant/bin/pip install homeassistant==2026.12.4 paho-mqtt==2.1.0 aiohasupervisor==0.11.0
#
#     scripts/consumers_check.sh ~/home-assistant/bin/python
set -euo pipefail
HOME_ASSISTANT_PYTHON=$(realpath --no-symlinks "${1:?give the path of the Python that has Home Assistant}")
export HOME_ASSISTANT_PYTHON
shift
cd "$(dirname "$0")/.."
# With only loopback, none of these servers can reach out or be reached.
exec unshare --net sh -c 'ip link set lo up && exec python -m pytest --no-skips scripts/consumers "$@"' sh "$@"
