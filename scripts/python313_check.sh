#!/usr/bin/env bash
# Runs the daemon's tests on Python 3.13, which current Raspberry Pi OS ships. Its TLS and its SQLite module differ.
set -euo pipefail
cd "$(dirname "$0")/.."
venv=${VENV:-.venv/3.13}

find_python() {
    if python3.13 -c '' 2>/dev/null; then
        command -v python3.13
    elif prefix=$(pyenv prefix 3.13 2>/dev/null); then
        echo "$prefix/bin/python3.13"
    else
        micromamba create --yes --quiet --prefix "$venv-python" --channel conda-forge python=3.13 >&2
        echo "$venv-python/bin/python3.13"
    fi
}

if [ ! -e "$venv/bin/pip" ]; then
    python=$(find_python)
    "$python" -m venv "$venv"
fi
"$venv/bin/pip" install --quiet --no-compile --editable . amqtt hypothesis jsonschema psutil pytest
"$venv/bin/pytest" --quiet --no-skips -p no:cacheprovider -m "not slow" \
    tests/gateway/store tests/gateway/offline tests/firmware_bridge/{protocols,transports} tests/e2e/test_{brokers,daemon}.py
