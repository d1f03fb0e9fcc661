"""Which of a node's fields a calibration takes."""

from collections.abc import Collection

from firmware_bridge.errors import InputError
from firmware_bridge.fields import FIELDS, GASES, SIGNALS, WEATHER, auxiliary, fields_of
from models.calibration.manifest import WORKING_DAY, Input
from models.training.options import TrainOptions

# Sensors of gases that are no target. Like the others, each answers to several gases and to the weather.
OTHER_GASES = ("nox", "nmhc", "voc", "tvoc", "c6h6", "nh3", "h2s")


def plain_inputs(target: str, fields: Collection[str], options: TrainOptions) -> tuple[Input, ...]:
    """The current values to fit on, the key first."""
    unknown = [name for name in options.inputs if name not in fields]
    if unknown:
        raise InputError(f"it has no values of {', '.join(unknown)}; it has {', '.join(fields)}")
    offered = list(dict.fromkeys(options.inputs)) or fields
    preferred = "atm" if options.white == "epa" else SIGNALS[0]
    own = signals_of(target, offered, preferred)
    if options.inputs:
        names = list(dict.fromkeys([*own, *options.inputs]))
    elif own:
        names = list(own)
        if not target.startswith("pm"):
            for gas in GASES:
                if gas != target:
                    names += signals_of(gas, fields)
            names += [name for name in fields if name not in FIELDS and is_gas_signal(name)]
        names += [name for name in WEATHER if name in fields]
    else:
        raise InputError(
            f"it has no {target} sensor among its fields ({', '.join(fields) or 'none'}); "
            "say what a column holds with --column, or name the fields to use with --inputs"
        )
    inputs = [Input(name=name, field=name, optional=name != names[0]) for name in names]
    if options.calendar:
        inputs.append(Input(name=WORKING_DAY, field=WORKING_DAY, calendar=options.calendar))
    return tuple(inputs)


def is_gas_signal(field: str) -> bool:
    return field.partition("_")[0] in (*GASES, *OTHER_GASES)


def signals_of(substance: str, fields: Collection[str], preferred: str = SIGNALS[0]) -> list[str]:
    """The best field of that sensor, followed by its auxiliary electrode if it has one."""
    candidates = fields_of(substance, fields, preferred)
    if not candidates:
        return []
    best = candidates[0]
    return [best, auxiliary(best)] if auxiliary(best) in fields else [best]
