"""The core's outcome for one window, as payloads."""

from collections.abc import Iterator
from math import isnan
from typing import Any, cast

from firmware_bridge.times import SECOND, format_time
from gateway.payloads import Estimate, EventPayload, Index, Reading, RepairHealth
from models.drift.states import STATES
from models.estimates import Estimates, published_basis
from models.events import Event
from models.indices import EUROPEAN_NAMES, POLLUTANTS, Indices
from models.outcome import Outcome

_ALWAYS_PRESENT = [name for name in Estimate.__annotations__ if name in Estimate.__required_keys__]


def event_payload(event: Event) -> EventPayload:
    return cast(EventPayload, vars(event) | {"time": format_time(event.time), "node": event.node or None})


def repair_health(outcome: Outcome) -> list[RepairHealth]:
    return [
        RepairHealth(
            node=node,
            target=target,
            state=standing.state.value,
            is_problem=standing.is_problem,
            stations=list(standing.stations),
            values_learnt=standing.values_learnt,
            change=round(standing.change, 1),
            message=standing.message,
        )
        for (node, target), standing in outcome.repair.items()
    ]


def readings(gateway: str, outcome: Outcome) -> Iterator[Reading]:
    """The readings of an outcome that holds one window."""
    block = outcome.block
    time = format_time(int(block.time[0]))
    fields = {name: values[:, 0].tolist() for name, values in block.fields.items()}
    flags = {flag: raised[:, 0].tolist() for flag, raised in outcome.flags.items()}
    targets = {target: list(_estimates(estimates)) for target, estimates in outcome.estimates.items()}
    indices = list(_indices(outcome.indices or Indices.blank(block.shape)))
    for row, (samples, duration) in enumerate(zip(block.samples[:, 0].tolist(), block.duration.tolist(), strict=True)):
        if not samples:
            continue
        reading = {"time": time, "gateway": gateway, "node": block.nodes[row], "samples": samples}
        reading["seconds"] = duration // SECOND
        reading |= {target: estimates[row] for target, estimates in targets.items() if estimates[row]}
        if indices[row]:
            reading["index"] = indices[row]
        reading["raw"] = {name: values[row] for name, values in fields.items() if not isnan(values[row])}
        reading["flags"] = [flag for flag, raised in flags.items() if raised[row]]
        yield cast(Reading, reading)


def _indices(indices: Indices) -> Iterator[Index | None]:
    for values in zip(*(array[:, 0].tolist() for array in indices), strict=True):
        index: dict[str, Any] = {}
        for name, value in zip(Indices._fields, values, strict=True):
            if isnan(value):
                index[name] = None
            else:
                index[name] = POLLUTANTS[int(value)] if name.endswith("_pollutant") else int(value)
        level = index["european_hourly"]
        index["european_name"] = EUROPEAN_NAMES[level - 1] if level else None
        yield cast(Index, index) if index["us_aqi_instant"] is not None else None


def _estimates(estimates: Estimates) -> Iterator[Estimate | None]:
    arrays = (
        estimates.sensed,
        estimates.served,
        estimates.value,
        estimates.low,
        estimates.high,
        estimates.by_white,
        estimates.white,
        estimates.black,
        estimates.drift,
        estimates.correction,
        estimates.repair,
    )
    for row in zip(*(array[:, 0].tolist() for array in arrays), strict=True):
        sensed, served, value, low, high, by_white, white, black, drift, correction, repair = row
        if served < 0:
            yield cast(Estimate, dict.fromkeys(_ALWAYS_PRESENT)) if sensed else None
            continue
        calibration = estimates.calibrations[served]
        estimate = Estimate(
            value=value,
            low=low,
            high=high,
            by="white" if by_white else "black",
            white=white,
            black=None if isnan(black) else black,
            drift=STATES[drift].state,
            calibration=calibration.id,
            basis=cast(Any, published_basis(calibration, correction)),
        )
        if correction:
            estimate["repair"] = repair
        elif not calibration.manifest.is_validated:
            estimate["validated"] = False
        if STATES[drift].cause:
            estimate["cause"] = STATES[drift].cause
        yield estimate
