"""Rebuilds the stock calibrations, and prints how the fitted parts do on sources left out of their fits.

The white boxes are published or physical formulas. A Plantower's PM2.5 also has a black box: a small, bounded
correction to the EPA's, fitted to the co-locations that are licensed CC0 or MIT: M. Whalen's in Virginia and E.
Considine's in Denver. The folders of the data sheets are made only where they are missing, which keeps their ids.
"""

import shutil
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import least_squares, minimize

from benchmarks.colocations import SITES, spec_of
from benchmarks.public_data import DATA
from firmware_bridge.fields import UGM3_PER_PPB, auxiliary
from models.calibration.folder import Calibration, sha256
from models.calibration.manifest import PREDICTION, Box, Input, KeyInput, Manifest
from models.calibration.stock import STOCK, TYPICAL_CELLS, Curve
from models.estimates import INTERVAL_STDS
from models.training.estimators import formulas
from models.training.estimators.stock_curves import CURVES, GENERIC_PER_RH, GENERIC_SLOPE, UNSEEN_FINE
from models.training.onnx.graph import Graph
from models.training.onnx.numpy_backend import NumpyBackend


class Interval(NamedTuple):
    """From `base + share × value` below the value to `upward` times as far above it.

    A sensor reads far too low, in dust or with a failing fan, more often than it reads far too high. The sizes were set
    so that nine hours in ten are held over the public sites, and six in ten at the worst of them.
    """

    base: float
    share: float
    upward: float


PLANTOWER = Interval(base=2.7, share=0.33, upward=2.5)
UNKNOWN = Interval(base=2.4, share=0.35, upward=3.1)
COARSE = Interval(base=8.0, share=0.5, upward=3.0)  # assumed: these sensors hardly see coarse particles
PLANTOWER_CURVES = (Curve.ATMOSPHERIC, Curve.CF1)
NOTES = {
    Curve.ATMOSPHERIC: "The US EPA's correction. Fitted with data of M. Whalen (CC0) and E. Considine (MIT).",
    Curve.CF1: "The US EPA's correction. Fitted with data of M. Whalen (CC0) and E. Considine (MIT).",
    Curve.GENERIC: "A cautious curve for a sensor of unknown kind. Name the kind with SENSOR or --sensor.",
    Curve.SPS30: "The maker's value, dried by a physical model of growth in damp air. Checked at one site.",
    Curve.SDS011: "The maker's value, dried by a physical model of growth in damp air. Not checked at any site.",
    Curve.CORRECTED: "The maker's corrected value, as it is. Not checked at any site.",
}
VALIDATED = (*PLANTOWER_CURVES, Curve.GENERIC, Curve.SPS30)
BLACK_BOX_SITES = ("virginia", "denver-globeville", "denver-njh")
BOUND_UG = 0.5
BOUND_SHARE = 0.05
SHRINKAGE = 3.0
USUAL_FINE_SHARE = 0.6  # of PM10, for a node that gives no PM2.5
SENSOR_FAULT = 500  # µg/m³: no reference at those sites comes near it
UNKNOWN_RH_WIDENS = 1.25
TYPICAL_MV_PER_PPB = 0.25  # Alphasense's NO₂ cells on their own boards give about 0.2 to 0.3
TYPICAL_CELL_STD = 20.0  # µg/m³; assumed, until the errors against the stations are known
PERCENTILES = np.linspace(0, 100, 101)


def on_values(curve, pm, rh):
    backend = NumpyBackend()
    return backend.value(CURVES[curve](backend.constant(pm), backend.constant(rh))).clip(0)


def read_site(site):
    nodes = pd.read_csv(DATA / "sites" / site / "nodes.csv", parse_dates=["time"])
    reference = pd.read_csv(DATA / "sites" / site / "reference.csv", parse_dates=["time"])
    field = next(name for name in ("pm25_atm", "pm25_cf1", "pm25_raw") if name in nodes)
    nodes = nodes.assign(raw=nodes[field], rh_pct=nodes.get("rh_pct", formulas.ASSUMED_RH))
    hours = nodes.groupby(["node", nodes.time.dt.floor("h")])[["raw", "rh_pct"]].mean().reset_index()
    hours = hours.join(reference.set_index("time").pm25.resample("h").mean(), on="time").dropna()
    hours = hours[hours.raw < SENSOR_FAULT]
    epa = on_values(Curve.CF1 if field == "pm25_cf1" else Curve.ATMOSPHERIC, hours.raw, hours.rh_pct)
    return hours.assign(site=site, source=spec_of(site)["source"], field=field, epa=epa, weight=1 / len(hours))


def error_ratios(hours, values):
    """Over the EPA's formula, by source."""
    errors = hours.assign(own=(values - hours.pm25).abs(), formula=(hours.epa - hours.pm25).abs())
    by_site = errors.groupby(["source", "site"])[["own", "formula"]].mean()
    return np.exp(np.log(by_site.own / by_site.formula).groupby("source").mean())


def generic_line(hours, constants):
    slope, per_hundred_rh, intercept = constants
    return slope * hours.raw * (1 - per_hundred_rh * (hours.rh_pct - formulas.ASSUMED_RH) / 100) + intercept


def fit_generic(hours):
    """The plain mean of the ratios makes it cautious: a bad source counts for more than a good one."""

    def loss(constants):
        return error_ratios(hours, generic_line(hours, constants)).mean()

    return minimize(loss, [1, 0.5, 1], method="Nelder-Mead", options={"xatol": 0.01, "fatol": 1e-3}).x


def correction_terms(log_level, rh, weights):
    return weights[0] + weights[1] * (log_level - 2) + weights[2] * (rh - 50) / 25


def corrected(hours, weights):
    terms = correction_terms(np.log1p(hours.epa), hours.rh_pct, weights)
    return hours.epa + (BOUND_UG + BOUND_SHARE * hours.epa) * np.tanh(terms)


def fit_correction(hours):
    def residuals(weights):
        error = corrected(hours, weights) - hours.pm25
        return np.concatenate([np.sqrt(hours.weight * np.hypot(error, 0.5)), np.sqrt(SHRINKAGE) * weights])

    return least_squares(residuals, np.zeros(3)).x


def print_left_out(name, hours, fit, predict):
    ratios = pd.concat(
        error_ratios(own, predict(own, fit(hours[hours.source != source]))) for source, own in hours.groupby("source")
    )
    print(f"{name}, over the EPA's formula on a source left out: {ratios.round(2).to_dict()}")
    print(f"  all {np.exp(np.log(ratios).mean()):.2f}")


def channel_of(curve):
    return str(curve) if curve in PLANTOWER_CURVES else "raw"


def exported(graph, mean, interval, rh):
    std = (interval.base + interval.share * mean) / INTERVAL_STDS
    return graph.export(mean=mean, std=std if rh is None else std * (1 + (UNKNOWN_RH_WIDENS - 1) * rh.missing()))


def humidity_of(graph, curve):
    return None if curve is Curve.CORRECTED else graph.input("rh_pct")


def pm25_graph(curve, interval, weights=None):
    graph = Graph()
    rh = humidity_of(graph, curve)
    mean = CURVES[curve](graph.input(f"pm25_{channel_of(curve)}"), rh).op("Relu")
    if weights is not None:
        terms = correction_terms((mean + 1).op("Log"), rh.if_missing(formulas.ASSUMED_RH), weights)
        mean = (mean + (BOUND_UG + BOUND_SHARE * mean) * terms.op("Tanh")).op("Relu")
    return exported(graph, mean, interval, rh)


def optional(*fields):
    return [Input(name=field, field=field, optional=True) for field in fields]


def pm25_calibration(curve, hours, weights):
    is_plantower = curve in PLANTOWER_CURVES
    interval = PLANTOWER if is_plantower else UNKNOWN
    field = f"pm25_{channel_of(curve)}"
    white = black = pm25_graph(curve, interval)
    white_box = black_box = Box(kind="epa" if is_plantower else str(curve), sha256=sha256(white))
    if is_plantower:
        black = pm25_graph(curve, interval, weights)
        details = {"weights": weights.round(4).tolist()}
        black_box = Box(kind="bounded correction", sha256=sha256(black), details=details)
    quantiles = np.percentile(hours.raw, PERCENTILES).round(2).tolist()
    manifest = Manifest(
        target="pm25",
        basis="stock",
        inputs=[Input(name=field, field=field), *([] if curve is Curve.CORRECTED else optional("rh_pct"))],
        white=white_box,
        black=black_box,
        key=KeyInput(field=field, seen=(0, round(hours.raw.max())), quantiles=quantiles),
        residual_limit=round((corrected(hours, weights) - hours.epa).abs().max() + BOUND_UG, 1),
        upward=interval.upward,
        is_validated=curve in VALIDATED,
        is_for_unknown_sensor=curve is Curve.GENERIC,
        note=NOTES[curve],
    )
    return Calibration(manifest, white, black)


def pm10_calibration(curve):
    """The corrected fine part and the sensor's own coarse part, so that it is never below the stock PM2.5's curve."""
    graph = Graph()
    field, fine_field = (f"{size}_{channel_of(curve)}" for size in ("pm10", "pm25"))
    pm10 = graph.input(field)
    fine = graph.input(fine_field).if_missing(USUAL_FINE_SHARE * pm10)
    rh = humidity_of(graph, curve)
    formula = exported(graph, CURVES[curve](fine, rh).op("Relu") + (pm10 - fine).op("Relu"), COARSE, None)
    box = Box(kind="fine + coarse", sha256=sha256(formula))
    whole_range = (0, 20000)  # it is no surer in clean air than in smoke
    manifest = Manifest(
        target="pm10",
        basis="stock",
        inputs=[Input(name=field, field=field), *optional(fine_field, *([] if rh is None else ["rh_pct"]))],
        white=box,
        black=box,
        key=KeyInput(field=field, seen=whole_range, quantiles=np.linspace(*whole_range, 101).tolist()),
        residual_limit=100,
        upward=COARSE.upward,
        is_validated=False,
        note="The corrected PM2.5 plus the sensor's own estimate of the coarse part. Not checked at any site.",
    )
    return Calibration(manifest, formula, formula)


def no2_calibration(cell):
    """The cell's own constants are inputs, which the gateway fills from the node's settings."""
    graph = Graph()
    names = ("no2_we_mv", "no2_ae_mv", "no2_we_zero_mv", "no2_ae_zero_mv", "no2_mv_per_ppb", "temp_c")
    working, auxiliary, working_zero, auxiliary_zero, sensitivity, temperature = map(graph.input, names)
    mean = formulas.alphasense_no2(cell, working - working_zero, auxiliary - auxiliary_zero, temperature, sensitivity)
    # Assumed, not measured: 15 ppb and a quarter of the value, and half as much again without a temperature.
    std = (29 + 0.25 * mean.op("Abs")) * (1 + 0.5 * temperature.missing())
    formula = graph.export(mean=mean, std=std)
    box = Box(kind="alphasense", sha256=sha256(formula))
    ordinary = (-100, 400)  # µg/m³: twice the EU's hourly limit, and below zero by two intervals
    manifest = Manifest(
        target="no2",
        basis="datasheet",
        inputs=[Input(name=name, field=name, optional=name == "temp_c") for name in names],
        white=box,
        black=box,
        key=KeyInput(field=PREDICTION, seen=ordinary, quantiles=np.linspace(*ordinary, 101).tolist()),
        residual_limit=100,
        note=f"Alphasense AAN 803 for the {cell.upper()}. There are no data to fit a black box to.",
    )
    return Calibration(manifest, formula, formula)


def typical_cell_calibration(field):
    """Its zero is anyone's guess, so it only gives self-calibration a start."""
    graph = Graph()
    signal = graph.input(field)
    inputs = [Input(name=field, field=field)]
    if auxiliary(field):
        signal = signal - graph.input(auxiliary(field))
        inputs.append(Input(name=auxiliary(field), field=auxiliary(field)))
    mean = signal / TYPICAL_MV_PER_PPB * UGM3_PER_PPB["no2"]
    formula = graph.export(mean=mean, std=mean * 0 + TYPICAL_CELL_STD)
    box = Box(kind="typical cell", sha256=sha256(formula))
    any_zero = (-1e5, 1e5)
    manifest = Manifest(
        target="no2",
        basis="stock",
        inputs=inputs,
        white=box,
        black=box,
        key=KeyInput(field=PREDICTION, seen=any_zero, quantiles=np.linspace(*any_zero, 101).tolist()),
        residual_limit=100,
        is_validated=False,
        needs_station=True,
        note="A typical cell's sensitivity. Stations nearby teach it the zero, the weather's effect and the rest.",
    )
    return Calibration(manifest, formula, formula)


def main():
    hours = pd.concat([read_site(site) for site in SITES if "pm25" in spec_of(site)["targets"]], ignore_index=True)
    unnamed = hours[hours.field == "pm25_raw"]
    print_left_out("The generic curve", unnamed, fit_generic, generic_line)
    shipped = GENERIC_SLOPE, 100 * GENERIC_PER_RH, UNSEEN_FINE
    print(f"  fitted to all: {fit_generic(unnamed).round(2)}; shipped: {np.round(shipped, 2)}")
    licensed = hours[hours.site.isin(BLACK_BOX_SITES)]
    print_left_out("The Plantower's black box", licensed, fit_correction, corrected)

    weights = fit_correction(licensed)
    calibrations = {f"pm25-{curve}": pm25_calibration(curve, licensed, weights) for curve in Curve}
    calibrations |= {f"pm10-{curve}": pm10_calibration(curve) for curve in Curve}
    for name, field in zip(TYPICAL_CELLS, ("no2_we_mv", "no2_diff_mv"), strict=True):
        calibrations[name] = typical_cell_calibration(field)
    for folder in [*STOCK.glob("pm*"), *STOCK.glob("no2-typical*")]:
        shutil.rmtree(folder)
    calibrations |= {cell: no2_calibration(cell) for cell in ("no2-a43f", "no2-b43f") if not (STOCK / cell).exists()}
    for name, calibration in calibrations.items():
        calibration.save(STOCK / name)


if __name__ == "__main__":
    main()
