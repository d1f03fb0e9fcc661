"""What the online correction expects of a calibration's error before it has seen any.

The error is a sum of terms. A row of these tables names a form of term, the signals that it is taken of, how long its
coefficient stays as it is, and how large it may be against an hour's noise. Which terms there are matters. Their exact
sizes hardly do, so there are only three.
"""

from dataclasses import dataclass
from enum import IntEnum, StrEnum
from typing import NamedTuple

from models.repair import screening
from models.repair.online.signals import SignalRole


class Form(StrEnum):
    """`terms` defines each. The names are stored."""

    ERROR_SIZE = "error_size"
    CONSTANT = "constant"
    LEVEL = "level"
    ROOT = "root"
    CURVE = "curve"
    BEND = "bend"
    GAIN = "gain"
    ROUGHNESS = "roughness"
    DAILY = "daily"
    DAILY_TIMES_LEVEL = "daily_times_level"
    HALF_DAILY = "half_daily"
    # These are taken of each signal in the row's roles.
    ANOMALY = "anomaly"
    ANOMALY_TIMES_LEVEL = "anomaly_times_level"
    HIGH_ANOMALY = "high_anomaly"
    CHANGE_1H = "change_1h"
    CHANGE_3H = "change_3h"
    CHANGE_24H = "change_24h"
    CHANGE_96H = "change_96h"
    RISE_1H = "rise_1h"
    RISE_8H = "rise_8h"


class Lifetime(IntEnum):
    """In hours. The names are stored."""

    HOURS = 2
    HALF_DAY = 12
    DAYS = 48
    WEEKS = 500
    YEAR = 10_000
    YEARS = 30_000


SMALL = 0.2
USUAL = 0.4
LARGE = 1.0
FORMULA_WIDENS = 5.0


class Belongs(StrEnum):
    """Whose error a term describes."""

    SENSOR = "sensor"
    PLACE = "place"  # it holds only where it was learnt, so the node does not take it along
    GAP = "gap"  # between the node's air and a distant station's; it is learnt, but never published


class TermPrior(NamedTuple):
    form: Form
    lifetime: Lifetime
    prior_std: float
    roles: tuple[SignalRole, ...] = ()
    belongs: Belongs = Belongs.SENSOR
    is_nimble: bool = False  # it takes up a change in the sensor; see `kalman`


@dataclass(frozen=True, eq=False)
class CorrectionModel:
    name: str  # it is stored
    priors: tuple[TermPrior, ...]
    is_nearby: bool = False
    only_clear_drift: bool = False

    @property
    def screening(self) -> screening.ScreeningRules:
        if self is GAS_NEARBY:
            return screening.NEARBY_ANY_ZERO
        return screening.NEARBY if self.is_nearby else screening.BESIDE


_CALIBRATED = (SignalRole.CALIBRATED,)
_OWN = (SignalRole.OWN,)
_TEMPERATURE = (SignalRole.TEMPERATURE,)
_WEATHER = (SignalRole.TEMPERATURE, SignalRole.HUMIDITY)
_SIZE = (SignalRole.OTHER_SIZE,)
_OXIDANT = (SignalRole.OXIDANT,)
_CELLS = (SignalRole.OXIDANT, SignalRole.CELL)
_OTHER = (SignalRole.OTHER,)

_PM_BESIDE = (
    TermPrior(Form.ERROR_SIZE, Lifetime.HOURS, USUAL),
    TermPrior(Form.CONSTANT, Lifetime.DAYS, SMALL),
    TermPrior(Form.LEVEL, Lifetime.DAYS, USUAL),
    TermPrior(Form.LEVEL, Lifetime.WEEKS, SMALL, is_nimble=True),
    TermPrior(Form.DAILY, Lifetime.WEEKS, SMALL, belongs=Belongs.PLACE),
    TermPrior(Form.CONSTANT, Lifetime.YEAR, USUAL),
    TermPrior(Form.LEVEL, Lifetime.YEAR, USUAL),
    TermPrior(Form.BEND, Lifetime.YEAR, USUAL),
    TermPrior(Form.CURVE, Lifetime.YEAR, SMALL),
    TermPrior(Form.ANOMALY, Lifetime.YEAR, USUAL, _WEATHER + _SIZE + _OTHER),
    TermPrior(Form.ANOMALY_TIMES_LEVEL, Lifetime.YEAR, USUAL, _WEATHER + _SIZE),
    TermPrior(Form.HIGH_ANOMALY, Lifetime.YEAR, USUAL, _WEATHER),
    TermPrior(Form.RISE_1H, Lifetime.YEAR, USUAL, _CALIBRATED),
    TermPrior(Form.RISE_8H, Lifetime.YEAR, USUAL, _CALIBRATED),
    TermPrior(Form.CHANGE_24H, Lifetime.YEAR, SMALL, _WEATHER),
    TermPrior(Form.CHANGE_3H, Lifetime.YEAR, SMALL, _WEATHER),
    TermPrior(Form.DAILY_TIMES_LEVEL, Lifetime.YEAR, SMALL, belongs=Belongs.PLACE),
)
_GAS_BESIDE = (
    TermPrior(Form.ERROR_SIZE, Lifetime.HALF_DAY, USUAL),
    TermPrior(Form.CONSTANT, Lifetime.DAYS, SMALL),
    TermPrior(Form.ANOMALY, Lifetime.DAYS, SMALL, _OXIDANT),
    TermPrior(Form.LEVEL, Lifetime.WEEKS, SMALL, is_nimble=True),
    TermPrior(Form.ANOMALY, Lifetime.WEEKS, SMALL, _TEMPERATURE + _CELLS + _OTHER),
    TermPrior(Form.CONSTANT, Lifetime.YEAR, 2 * LARGE),  # a cell's zero is its least certain part
    TermPrior(Form.LEVEL, Lifetime.YEAR, USUAL),
    TermPrior(Form.BEND, Lifetime.YEAR, USUAL),
    TermPrior(Form.ANOMALY, Lifetime.YEAR, USUAL, _OWN + _WEATHER + _CELLS),
    TermPrior(Form.ANOMALY_TIMES_LEVEL, Lifetime.YEAR, USUAL, _WEATHER + _OXIDANT),
    TermPrior(Form.HIGH_ANOMALY, Lifetime.YEAR, USUAL, _WEATHER),
    TermPrior(Form.CHANGE_1H, Lifetime.YEAR, SMALL, _OWN + _WEATHER + _CELLS),
    TermPrior(Form.CHANGE_3H, Lifetime.YEAR, SMALL, _WEATHER),
    TermPrior(Form.CHANGE_24H, Lifetime.YEAR, SMALL, _OWN + _WEATHER + _CELLS),
    TermPrior(Form.CHANGE_96H, Lifetime.YEAR, SMALL, _WEATHER + _CELLS),
    TermPrior(Form.DAILY, Lifetime.YEAR, SMALL, belongs=Belongs.PLACE),
    TermPrior(Form.DAILY_TIMES_LEVEL, Lifetime.YEAR, SMALL, belongs=Belongs.PLACE),
    TermPrior(Form.HALF_DAILY, Lifetime.YEAR, SMALL, belongs=Belongs.PLACE),
)

# A distant station cannot tell a day's local air from a day's error, so only lasting terms are learnt from it.
_PM_NEARBY = (
    TermPrior(Form.CONSTANT, Lifetime.YEARS, USUAL),
    TermPrior(Form.LEVEL, Lifetime.YEARS, USUAL),
    TermPrior(Form.ROOT, Lifetime.YEARS, USUAL),
    TermPrior(Form.ANOMALY, Lifetime.YEARS, USUAL, _WEATHER + _SIZE),
    TermPrior(Form.ANOMALY_TIMES_LEVEL, Lifetime.YEARS, USUAL, _WEATHER + _SIZE),
    TermPrior(Form.RISE_1H, Lifetime.YEARS, USUAL, _CALIBRATED),
    TermPrior(Form.RISE_8H, Lifetime.YEARS, USUAL, _CALIBRATED),
    TermPrior(Form.ROUGHNESS, Lifetime.YEARS, USUAL, belongs=Belongs.GAP),
)
# NO₂ differs from street to street, and a slope fitted to a distant station would flatten the node's own peaks. So the
# station teaches mostly the zero and how the weather moves it, and the slope only within the usual range.
_GAS_NEARBY = (
    TermPrior(Form.CONSTANT, Lifetime.YEAR, 5 * LARGE),
    TermPrior(Form.LEVEL, Lifetime.YEARS, SMALL),
    TermPrior(Form.ROUGHNESS, Lifetime.YEARS, USUAL, belongs=Belongs.GAP),
    TermPrior(Form.ANOMALY, Lifetime.YEARS, USUAL, _WEATHER),
    TermPrior(Form.ANOMALY, Lifetime.YEARS, SMALL, (SignalRole.CELL,)),
    TermPrior(Form.HIGH_ANOMALY, Lifetime.YEARS, USUAL, _TEMPERATURE),
    TermPrior(Form.DAILY, Lifetime.YEARS, SMALL, belongs=Belongs.GAP),
    TermPrior(Form.HALF_DAILY, Lifetime.YEARS, SMALL, belongs=Belongs.GAP),
    TermPrior(Form.ERROR_SIZE, Lifetime.HALF_DAY, USUAL, belongs=Belongs.GAP),
)
# Once a calibration has been fitted, whatever it lacks against a distant station is the gap between the two places.
# Only its gain may drift, from nothing at the time of the fit.
_DRIFT = (
    TermPrior(Form.GAIN, Lifetime.YEAR, 1.25 * LARGE),
    *(prior._replace(belongs=Belongs.GAP) for prior in _PM_NEARBY),
)


def _for_a_formula(priors: tuple[TermPrior, ...]) -> tuple[TermPrior, ...]:
    """Most of a formula's error is this sensor's own, and lasts. A short visit must not take it for the weather's."""
    is_own = (Form.CONSTANT, Form.LEVEL, Form.ANOMALY, Form.ANOMALY_TIMES_LEVEL)
    return tuple(
        prior._replace(prior_std=FORMULA_WIDENS * prior.prior_std)
        if prior.lifetime is Lifetime.YEAR and prior.form in is_own
        else prior._replace(is_nimble=False)
        for prior in priors
    )


PM_BESIDE = CorrectionModel("pm_beside", _PM_BESIDE)
GAS_BESIDE = CorrectionModel("gas_beside", _GAS_BESIDE)
PM_FORMULA_BESIDE = CorrectionModel("pm_formula_beside", _for_a_formula(_PM_BESIDE))
GAS_FORMULA_BESIDE = CorrectionModel("gas_formula_beside", _for_a_formula(_GAS_BESIDE))
PM_NEARBY = CorrectionModel("pm_nearby", _PM_NEARBY, is_nearby=True)
GAS_NEARBY = CorrectionModel("gas_nearby", _GAS_NEARBY, is_nearby=True)
DRIFT_NEARBY = CorrectionModel("drift_nearby", _DRIFT, is_nearby=True, only_clear_drift=True)
_ALL = PM_BESIDE, GAS_BESIDE, PM_FORMULA_BESIDE, GAS_FORMULA_BESIDE, PM_NEARBY, GAS_NEARBY, DRIFT_NEARBY
MODELS = {model.name: model for model in _ALL}


def model_beside(target: str, is_sure: bool = True) -> CorrectionModel:
    if target.startswith("pm"):
        return PM_BESIDE if is_sure else PM_FORMULA_BESIDE
    return GAS_BESIDE if is_sure else GAS_FORMULA_BESIDE


def model_nearby(target: str, is_sure: bool) -> CorrectionModel:
    """How far stations across town may move a value depends on how sure its calibration is."""
    if is_sure:
        return DRIFT_NEARBY
    return PM_NEARBY if target.startswith("pm") else GAS_NEARBY
