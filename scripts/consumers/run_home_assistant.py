"""Runs Home Assistant with MQTT until SIGTERM, and keeps what it shows in a file.

It runs under Home Assistant's own Python. Its arguments are the folder to work in, and the broker's port.
"""

import asyncio
import json
import signal
import sys
from pathlib import Path

from homeassistant import bootstrap, runner
from homeassistant.components import persistent_notification
from homeassistant.helpers import device_registry

FOLDER = Path(sys.argv[1])


async def main():
    # The rest would need packages that are not installed.
    bootstrap.DEFAULT_INTEGRATIONS = {"sensor", "binary_sensor", "persistent_notification"}
    bootstrap.CRITICAL_INTEGRATIONS = set()
    hass = await bootstrap.async_setup_hass(runner.RuntimeConfig(config_dir=str(FOLDER), skip_pip=True))
    history = []
    notifications = []
    hass.bus.async_listen("state_changed", lambda event: history.append(change(event)))
    persistent_notification.async_register_callback(
        hass, lambda _, added: notifications.extend(each["message"] for each in added.values())
    )
    await hass.async_start()
    if not hass.config_entries.async_entries("mqtt"):
        await add_mqtt(hass)
    stopping = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopping.set)
    while not stopping.is_set():
        shown = {
            "states": {state.entity_id: state.state for state in hass.states.async_all()},
            "devices": sorted(device.name for device in device_registry.async_get(hass).devices),
            "history": history,
            "notifications": notifications,
        }
        await asyncio.to_thread(write, json.dumps(shown))
        await asyncio.sleep(0.1)
    await hass.async_stop()


def change(event):
    state = event.data["new_state"]
    return event.data["entity_id"], state and state.state


async def add_mqtt(hass):
    flow = await hass.config_entries.flow.async_init("mqtt", context={"source": "user"})
    answers = {"broker": "127.0.0.1", "port": int(sys.argv[2])}
    answers["other_settings"] = {"set_client_cert": False, "set_ca_cert": "off", "transport": "tcp"}
    result = await hass.config_entries.flow.async_configure(flow["flow_id"], answers)
    assert result["type"] == "create_entry", result


def write(text):
    (FOLDER / "shown.new").write_text(text)
    (FOLDER / "shown.new").replace(FOLDER / "shown.json")


asyncio.run(main())
