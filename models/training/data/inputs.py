"""Which of a node's fields a calibration takes."""

from collections.abc import Collection

from firmware_bridge.errors import InputError
from firmware_bridge.fields import senses
from models.calibration.manifest import WORKING_DAY, Input
from models.training.options import TrainOptions

WEATHER = ("temp_c", "rh_pct")
# CF=1 is nearer to linear than the atmospheric channel.
SIGNALS = ("cf1", "atm", "we_mv", "diff_mv", "na", "raw")
# Cells answer to one another's gases, and share the effects of the weather.
RELATED_GASES = ("no2", "o3", "no", "co")


def plain_inputs(target: str, fields: Collection[str], options: TrainOptions) -> tuple[Input, ...]:
    """The current values to fit on, the key first."""
    if unknown := [name for name in options.inputs if name not in fields]:
        raise InputError(f"it has no values of {', '.join(unknown)}; it has {', '.join(fields)}")
    offered = list(dict.fromkeys(options.inputs)) or fields
    own = signals_of(target, offered, "atm" if options.white == "epa" else SIGNALS[0])
    if options.inputs:
        names = list(dict.fromkeys([*own, *options.inputs]))
    elif own:
        others = [] if target.startswith("pm") else [gas for gas in RELATED_GASES if gas != target]
        names = [*own, *(name for gas in others for name in signals_of(gas, fields))]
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


def signals_of(substance: str, fields: Collection[str], preferred: str = SIGNALS[0]) -> list[str]:
    """The best field of that sensor, followed by its auxiliary electrode if it has one."""
    for signal in (preferred, *SIGNALS):
        if (name := f"{substance}_{signal}") in fields and senses(substance, name):
            return [name, *([auxiliary(name)] if auxiliary(name) in fields else [])]
    return []


def auxiliary(field: str) -> str:
    """The auxiliary electrode of a working one; empty for any other field."""
    return field.replace("_we_mv", "_ae_mv") if field.endswith("_we_mv") else ""
