"""Every kind of box by name."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

from firmware_bridge.times import Duration
from models.calibration.manifest import Input
from models.training.data.table import Examples
from models.training.estimators import linear, networks, published
from models.training.estimators.default import boxes, roles
from models.training.estimators.model import Model
from models.training.options import TrainOptions

WHITE_BOXES: dict[str, Callable[[Examples], Model]] = {
    "robust": boxes.fit_robust,
    "mlr": linear.fit_mlr,
    "blr": linear.fit_blr,
    "blr-log": linear.fit_log_blr,
    "pcr": linear.fit_pcr,
    "epa": published.fit_epa,
    "alphasense": published.fit_alphasense,
}
NETWORKS = {"ann": networks.fit_ann, "bnn": networks.fit_bnn}
ONE_CUT = (0.7,)  # for the kinds that are slow to fit


@dataclass(frozen=True)
class BlackBox:
    kind: str
    fit: Callable[[Examples], Model]
    # What it takes besides the plain inputs, given those, the fields that it may add, and the averaging time.
    extra_inputs: Callable[[tuple[Input, ...], Collection[str], Duration], Iterable[Input]] = lambda *_: ()
    cuts: tuple[float, ...] = (0.4, 0.6, 0.8)  # where it is refitted and tried on what follows
    margin: float = 0.25  # how far beyond the key's range it is trusted, as a share of that range
    leeway: float = 1.5  # how far from the white box it is trusted, in that box's largest errors


def black_box(options: TrainOptions) -> BlackBox:
    """SciPy and PyTorch are imported only for the kinds that need them."""
    kind = options.black
    if options.own_model:
        return BlackBox("own", options.own_model.fit)
    if kind == "lstm":
        from models.training.estimators import lstm

        return BlackBox(kind, lstm.fit_lstm, lstm.extra_inputs, cuts=ONE_CUT)
    if kind in ("gpr", "pcr-gpr"):
        from models.training.estimators import gaussian_process

        fit = gaussian_process.fit_gpr if kind == "gpr" else gaussian_process.fit_pcr_gpr
        return BlackBox(kind, fit, cuts=ONE_CUT)
    if kind == "ensemble":
        # It fades to a line of its own, so it is trusted further than a free-form model.
        return BlackBox(kind, boxes.fit_ensemble, roles.extra_inputs, margin=1.0, leeway=3.0)
    return BlackBox(kind, NETWORKS[kind])
