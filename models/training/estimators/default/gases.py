"""The terms for a gas sensor, in standard deviations of the concentration.

Only the target's own cell may leave the range that it had in training: another that runs away must not take the value
with it.
"""

from collections.abc import Iterator

import numpy as np

from firmware_bridge.fields import auxiliary
from models.training.data.table import Examples
from models.training.estimators.default.roles import TRANSIENT, Role, change_kind, look_back_of, role_of
from models.training.estimators.default.terms import LEAST_UNIT, Design, RegressionTerm, Signal
from models.training.estimators.scaler import Scaler

MARGINS = {Role.OXIDANT_CELL: 2.0}  # in standard deviations beyond the training; a summer has more ozone
USUAL_MARGIN = 1.0
BEND_STDS = 0.5  # above its mean, where a signal may take another slope
OLDEST_WEIGHT = 0.25  # cells drift, so the last examples tell most of the weeks to come
FLOOR_SHARE = 0.3
RBF_ROLES = (Role.OWN, Role.OXIDANT_CELL, Role.OTHER_CELL, Role.TEMPERATURE, Role.HUMIDITY)
TRANSIENT_RELEVANCE = {Role.TEMPERATURE: 1.0, Role.HUMIDITY: 2.0}  # to the RBF features, against 1 for current values
PRODUCTS = ((Role.OWN, Role.TEMPERATURE), (Role.OWN, Role.HUMIDITY), (Role.HUMIDITY, Role.TEMPERATURE))


def gas_design(examples: Examples, scaler: Scaler) -> Design:
    unit = max(float(examples.y.std()), LEAST_UNIT)
    mean = float(examples.y.mean()) / unit
    terms = [
        RegressionTerm(
            "gas: intercept", "intercept", Signal.one(scaler.z), None, mean, is_white=True, is_essential=True
        )
    ]
    axes = []
    by_role: dict[Role, RegressionTerm] = {}
    for spec in scaler.inputs:
        role = role_of(spec.field, examples.key)
        if not spec.span_s:
            line, bend = _current_terms(scaler, spec.name, role)
            terms += [line, bend]
            by_role[role] = line
            if role in RBF_ROLES:
                axes.append(line.signal)
        elif role is not Role.AUXILIARY:
            change = _net_signal(scaler, spec.name) / _net_signal(scaler, spec.field).std
            look_back = look_back_of(spec)
            kind = change_kind(spec.field, examples.key, look_back)
            terms.append(RegressionTerm(kind, spec.name, change.within_training_range()))
            if look_back == TRANSIENT and role in TRANSIENT_RELEVANCE:
                axes.append((change * TRANSIENT_RELEVANCE[role]).within_training_range())
    terms += _products(by_role)

    age = (examples.time[-1] - examples.time) / max(np.ptp(examples.time), 1)
    return Design(
        columns=lambda z: z,
        terms=terms,
        unit=unit,
        noise=np.ones(len(examples)),
        weight=OLDEST_WEIGHT**age,
        prior_strength=2.0,
        floor_share=FLOOR_SHARE,
        rbf_axes=axes,
    )


def _current_terms(scaler: Scaler, name: str, role: Role) -> tuple[RegressionTerm, RegressionTerm]:
    net = _net_signal(scaler, name)
    words = f"{name} - {auxiliary(name)}" if auxiliary(name) in scaler.names else name
    words = f"({words} - {net.values.mean():.7g}) / {net.std:.5g}"
    signal = net.standardised()
    if role is not Role.OWN:
        signal = signal.within_training_range(MARGINS.get(role, USUAL_MARGIN))
    line = RegressionTerm(f"gas: {role}", words, signal, is_white=True)
    return line, RegressionTerm(
        f"gas: {role}, low", f"min({words}, {BEND_STDS})", signal.clipped(signal.low, BEND_STDS)
    )


def _products(by_role: dict[Role, RegressionTerm]) -> Iterator[RegressionTerm]:
    for first, second in PRODUCTS:
        if first in by_role and second in by_role:
            name = f"{first} × {second}"
            yield RegressionTerm(f"gas: {name}", name, by_role[first].signal, by_role[second].signal)


def _net_signal(scaler: Scaler, name: str) -> Signal:
    """A working electrode less its auxiliary, which takes out most of what the two share; any other input as it is."""
    signal = Signal.of_input(scaler.z, scaler, name)
    field, at, look_back = name.partition("@")
    auxiliary_input = auxiliary(field) + at + look_back
    if auxiliary(field) and auxiliary_input in scaler.names:
        return signal - Signal.of_input(scaler.z, scaler, auxiliary_input)
    return signal
