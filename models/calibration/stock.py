"""The calibrations that ship with aqgate, and which of them suit a node. scripts/fit_stock.py makes their folders."""

from enum import StrEnum
from functools import cache
from pathlib import Path

from firmware_bridge.sensors import PmSensor
from models.calibration.folder import Calibration

STOCK = Path(__file__).with_name("stock_folders")
PM_TARGETS = ("pm25", "pm10")
TYPICAL_CELLS = ("no2-typical", "no2-typical-diff")  # for a cell without a data sheet that has stations nearby
CHANNELS = ("atm", "cf1", "raw")  # best first: the EPA's smoke curve was made for the atmospheric one


class Curve(StrEnum):
    ATMOSPHERIC = "atm"
    CF1 = "cf1"
    GENERIC = "generic"
    SPS30 = "sps30"
    SDS011 = "sds011"
    CORRECTED = "corrected"


def curve_for(sensor: PmSensor | None, channel: str) -> Curve:
    """Only a Plantower has named channels. One that does not say which it gives is taken to give the atmospheric."""
    if sensor not in (None, PmSensor.PLANTOWER):
        return Curve(str(sensor))
    if channel == "cf1":
        return Curve.CF1
    return Curve.ATMOSPHERIC if sensor or channel == "atm" else Curve.GENERIC


def stock_for_particles(target: str, sensor: PmSensor | None) -> list[Calibration]:
    """One for each channel, since only the readings show which a node has."""
    return [_on_channel(f"{target}-{curve_for(sensor, channel)}", channel) for channel in CHANNELS]


@cache
def stock(name: str) -> Calibration:
    return Calibration.load(STOCK / name)


def all_stock() -> list[Calibration]:
    for_particles = [stock_for_particles(target, sensor) for target in PM_TARGETS for sensor in (None, *PmSensor)]
    for_cells = [stock(folder.name) for folder in sorted(STOCK.glob("no2-*"))]
    return list(dict.fromkeys([*(each for line in for_particles for each in line), *for_cells]))


@cache
def _on_channel(name: str, channel: str) -> Calibration:
    """The same graphs, fed from that channel's fields."""

    def moved(field: str) -> str:
        return f"{field.partition('_')[0]}_{channel}" if field.startswith("pm") else field

    calibration = stock(name)
    manifest = calibration.manifest
    if moved(manifest.key.field) == manifest.key.field:
        return calibration
    return calibration.with_manifest(
        inputs=[spec.model_copy(update={"field": moved(spec.field)}) for spec in manifest.inputs],
        key=manifest.key.model_copy(update={"field": moved(manifest.key.field)}),
    )
