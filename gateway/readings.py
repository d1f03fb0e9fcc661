"""The core's outcome for one window, as payloads."""

from collections.abc import Iterator
from math import isnan
from typing import cast

from firmware_bridge.block import Floats
from firmware_bridge.times import format_time
from gateway.payloads import Estimate, EventPayload, Index, Reading
from models.drift.states import STATES
from models.estimates import Estimates, Outcome
from models.events import Event
from models.indices import EUROPEAN_NAMES


def event_payload(event: Event) -> EventPayload:
    return cast(EventPayload, vars(event) | {"time": format_time(event.time), "node": event.node or None})


def readings(gateway: str, outcome: Outcome, indices: dict[str, Floats]) -> Iterator[Reading]:
    """The readings of an outcome that holds one window."""
    block = outcome.block
    time = format_time(int(block.time[0]))
    fields = {name: values[:, 0].tolist() for name, values in block.fields.items()}
    flags = {name: raised[:, 0].tolist() for name, raised in outcome.flags.items()}
    targets = {target: list(_estimates(estimates)) for target, estimates in outcome.estimates.items()}
    by_node = {name: values[:, 0].tolist() for name, values in indices.items()}
    for row, (samples, duration) in enumerate(zip(block.samples[:, 0].tolist(), block.duration.tolist(), strict=True)):
        if samples:
            reading = {"time": time, "gateway": gateway, "node": block.nodes[row], "samples": samples}
            reading["seconds"] = duration // 1000
            reading |= {target: estimates[row] for target, estimates in targets.items() if estimates[row]}
            if by_node and not isnan(by_node["us_aqi_instant"][row]):
                reading["index"] = _index({name: values[row] for name, values in by_node.items()})
            reading["raw"] = {name: values[row] for name, values in fields.items() if not isnan(values[row])}
            reading["flags"] = [name for name, raised in flags.items() if raised[row]]
            yield cast(Reading, reading)


def _index(values: dict[str, float]) -> Index:
    levels = {name: None if isnan(value) else int(value) for name, value in values.items()}
    european = levels["european_hourly"]
    return cast(Index, levels | {"european_name": european and EUROPEAN_NAMES[european - 1]})


def _estimates(e: Estimates) -> Iterator[Estimate | None]:
    arrays = e.sensed, e.served, e.value, e.low, e.high, e.by_white, e.white, e.black, e.drift, e.repair
    for sensed, served, value, low, high, by_white, white, black, state, repair in zip(
        *(a[:, 0].tolist() for a in arrays), strict=True
    ):
        if served < 0:
            yield cast(Estimate, dict.fromkeys(_ALWAYS_PRESENT)) if sensed else None
            continue
        calibration, drift = e.calibrations[served], STATES[state]
        estimate = Estimate(
            value=value,
            low=low,
            high=high,
            by="white" if by_white else "black",
            white=white,
            black=None if isnan(black) else black,
            drift=drift.state,
            calibration=calibration.id,
            basis=calibration.manifest.basis,
        )
        if not isnan(repair):
            estimate["repair"], estimate["basis"] = repair, "repaired"
        if drift.cause:
            estimate["cause"] = drift.cause
        yield estimate


_ALWAYS_PRESENT = [name for name in Estimate.__annotations__ if name in Estimate.__required_keys__]
