"""The particle sensors that are wired straight to a serial port, by the format that names them in the settings."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from firmware_bridge.protocols import plantower, sds011, sps30
from firmware_bridge.protocols.formats import JSON_FORMATS, PLANTOWER_MODELS
from firmware_bridge.protocols.frames import FrameDecoder
from firmware_bridge.protocols.keys import KeyMap


class SerialSensor(NamedTuple):
    name: str
    baud: int  # fixed in the sensor
    decoder: Callable[[KeyMap], FrameDecoder]


SERIAL_SENSORS = {
    **{
        model: SerialSensor("Plantower", 9600, partial(plantower.PlantowerDecoder, model)) for model in PLANTOWER_MODELS
    },
    "sds011": SerialSensor("SDS011", 9600, sds011.Sds011Decoder),
    "sps30": SerialSensor("SPS30", 115200, sps30.Sps30Decoder),
}
FORMATS = (*JSON_FORMATS, *SERIAL_SENSORS)


def format_heard(data: bytes) -> str | None:
    """Name a format that would read the frames in `data`."""
    if sds011.FRAMING.frames(data):
        return "sds011"
    if sps30.FRAMING.frames(data):
        return "sps30"
    return plantower.model_heard(data)
