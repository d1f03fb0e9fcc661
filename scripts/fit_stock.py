"""Rebuilds models/stock, and prints how the PM2.5 pair does on a site that it was not fitted to.

The white boxes are published formulas. The PM2.5 black box is a small, bounded correction to the EPA's, fitted to the
co-locations that are licensed CC0 or MIT: M. Whalen's in Virginia and E. Considine's in Denver.
"""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import least_squares

from models.calibration.folder import Calibration, open_graph, sha256
from models.calibration.manifest import PREDICTION, Box, Input, KeyInput, Manifest
from models.calibration.registry import STOCK
from models.estimates import INTERVAL_STDS
from models.training.estimators import formulas
from models.training.onnx.graph import Graph

DATA = Path(__file__).resolve().parents[2] / "shared" / "data" / "sites"
SITES = {"virginia": "pm25_cf1", "denver-globeville": "pm25_raw", "denver-njh": "pm25_raw"}
# A channel that is not stated is taken as atmospheric, which is what most firmware reports.
CURVES = {"pm25_atm": formulas.epa_atmospheric, "pm25_cf1": formulas.epa_cf1, "pm25_raw": formulas.epa_atmospheric}
BOUND_UG, BOUND_SHARE = 0.5, 0.05
SHRINKAGE = 3.0
RELATIVE_STD = 0.2  # assumed: these sites hold too little smoke to learn it from
SENSOR_FAULT = 500  # µg/m³: no reference at these sites comes near it
RH_STD_UG = 0.0862 * 25  # what not knowing the humidity adds
PERCENTILES = np.linspace(0, 100, 101)


def pm25_graph(field, spread, weights=None):
    graph = Graph()
    rh = graph.input("rh_pct")
    mean = CURVES[field](graph.input(field), rh).op("Relu")
    if weights is not None:
        terms = correction_terms((mean + 1).op("Log"), rh.if_missing(formulas.ASSUMED_RH), weights)
        mean = mean + (BOUND_UG + BOUND_SHARE * mean) * terms.op("Tanh")
    std = spread[0] + spread[1] * mean.op("Relu")
    unknown = RH_STD_UG * rh.missing()
    return graph.export(mean=mean, std=(std * std + unknown * unknown).op("Sqrt") * (1 + 0.1 * rh.missing()))


def correction_terms(log_level, rh, weights):
    return weights[0] + weights[1] * (log_level - 2) + weights[2] * (rh - 50) / 25


def corrected(hours, weights):
    terms = correction_terms(np.log1p(hours.epa), hours.rh_pct, weights)
    return hours.epa + (BOUND_UG + BOUND_SHARE * hours.epa) * np.tanh(terms)


def read_site(site, field):
    nodes, reference = (
        pd.read_csv(DATA / site / name, parse_dates=["time"]) for name in ("nodes.csv", "reference.csv")
    )
    hours = nodes.groupby(["node", nodes.time.dt.floor("h")])[[field, "rh_pct"]].mean().reset_index()
    hours = hours.join(reference.set_index("time").pm25.resample("h").mean(), on="time").dropna()
    hours = hours[hours[field] < SENSOR_FAULT]
    feed = {name: hours[name].to_numpy(np.float32) for name in (field, "rh_pct")}
    epa = open_graph(pm25_graph(field, (1, 0))).run(["mean"], feed)[0]
    return hours.assign(site=site, raw=hours[field], epa=epa.astype(float), weight=1 / len(hours))


def fit_correction(hours):
    def residuals(weights):
        error = corrected(hours, weights) - hours.pm25
        return np.concatenate([np.sqrt(hours.weight * np.hypot(error, 0.5)), np.sqrt(SHRINKAGE) * weights])

    return least_squares(residuals, np.zeros(3)).x


def fit_spread(hours):
    """The line a + b × value under which 90 % of the errors lie, and at least 80 % at each site."""
    excess = (hours.epa - hours.pm25).abs() / INTERVAL_STDS - RELATIVE_STD * hours.epa
    overall = np.quantile(excess, 0.9, weights=hours.weight, method="inverted_cdf")
    return max(overall, excess.groupby(hours.site).quantile(0.8).max()), RELATIVE_STD


def left_out_scores(hours):
    for site, own in hours.groupby("site"):
        others = hours[hours.site != site]
        spread = fit_spread(others)
        error = (corrected(own, fit_correction(others)).clip(lower=0) - own.pm25).abs()
        yield {
            "site": site,
            "raw": (own.raw - own.pm25).abs().mean(),
            "epa": (own.epa - own.pm25).abs().mean(),
            "black": error.mean(),
            "coverage": (error <= INTERVAL_STDS * (spread[0] + spread[1] * own.epa)).mean(),
        }


def pm25_calibration(field, hours, scores):
    spread, weights = fit_spread(hours), fit_correction(hours)
    white, black = pm25_graph(field, spread), pm25_graph(field, spread, weights)
    manifest = Manifest(
        target="pm25",
        basis="stock",
        inputs=[Input(name=field, field=field), Input(name="rh_pct", field="rh_pct", optional=True)],
        white=Box(kind="epa", sha256=sha256(white)),
        black=Box(kind="bounded correction", sha256=sha256(black), details={"weights": weights.round(4).tolist()}),
        key=KeyInput(
            field=field,
            seen=(0, round(hours.raw.max())),
            quantiles=np.percentile(hours.raw, PERCENTILES).round(2).tolist(),
        ),
        residual_limit=round((corrected(hours, weights) - hours.epa).abs().max() + BOUND_UG, 1),
        scores={"mae": round(scores.black.mean(), 2), "coverage": round(scores.coverage.mean(), 3)},
        note="The US EPA's correction. Fitted with data of M. Whalen (CC0) and E. Considine (MIT).",
    )
    return Calibration(manifest, white, black)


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


def main():
    hours = pd.concat([read_site(site, field) for site, field in SITES.items()], ignore_index=True)
    scores = pd.DataFrame(left_out_scores(hours))
    print("Hourly MAE in µg/m³ on a site left out")
    print(scores.assign(black_over_epa=scores.black / scores.epa).round(3).to_string(index=False))
    calibrations = {field.replace("_", "-"): pm25_calibration(field, hours, scores) for field in CURVES}
    calibrations |= {cell: no2_calibration(cell) for cell in ("no2-a43f", "no2-b43f")}
    shutil.rmtree(STOCK, ignore_errors=True)
    for name, calibration in calibrations.items():
        calibration.save(STOCK / name)


if __name__ == "__main__":
    main()
