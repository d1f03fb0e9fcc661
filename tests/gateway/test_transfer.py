"""Calibrating nodes from one another, on simulated air."""

import hashlib
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from firmware_bridge.times import format_time
from models.calibration.folder import Calibration
from models.training.fit import fit
from tests.support.colocation import days, dust, gas, serve, write
from tests.support.recording import Gateway
from tests.support.repairing import day


def fleet(nodes, field, gains, offsets=0):
    """Each with noise of its own. The first is `a`."""
    several = replace(nodes.for_nodes(["a"] * len(gains)), nodes=tuple("abcd"[: len(gains)]))
    signal = several.fields[field]
    noise = np.random.default_rng(0).normal(0, 0.02 * signal.std(), signal.shape)
    values = signal * np.array(gains)[:, None] + np.reshape(offsets, (-1, 1)) + noise
    return replace(several, fields=several.fields | {field: values})


@pytest.fixture
def transfer(aqgate, tmp_path):
    def run(nodes, reference, target, *words, status=0):
        source = write(tmp_path, nodes, reference)[0]
        return aqgate("train", source, "--target", target, "--out", tmp_path / "models", *words, status=status)

    return run


@pytest.mark.parametrize(
    ("data", "target", "field", "gains", "offsets"),
    [(dust, "pm25", "pm25_cf1", [1, 0.6], 0), (gas, "no2", "no2_we_mv", [1, 1], [0, 25])],
)
def test_nodes_learn_from_a_golden_one_and_inherit_its_error(transfer, tmp_path, data, target, field, gains, offsets):
    nodes, reference = data(30)
    nodes, models = fleet(nodes, field, gains, offsets), tmp_path / "models"
    golden = fit(days(nodes.for_nodes(["a"]), 0, 14), reference, target)["a"]
    golden.save(models / "a" / target)
    transfer(days(nodes, 14, 20), reference, target, "--reference-node", "A", "--models", models)

    assert Calibration.load(models / "a" / target).id == golden.id
    learnt = Calibration.load(models / "b" / target)
    teacher, pupil = (serve(each, nodes.for_nodes([node]))[1] for each, node in ((golden, "a"), (learnt, "b")))
    later, truth = slice(20 * 24, None), reference.fields[target][0]
    assert np.abs(pupil.value[0] - truth)[later].mean() < 0.1 * truth.mean()
    assert (pupil.high - pupil.low)[0, later].mean() > (teacher.high - teacher.low)[0, 14 * 24 : 20 * 24].mean()
    manifest = learnt.manifest
    assert [(parent.node, parent.calibration) for parent in manifest.parents] == [("a", golden.id)]
    assert manifest.sources == {"nodes.csv": hashlib.sha256((tmp_path / "nodes.csv").read_bytes()).hexdigest()}
    assert (manifest.basis, manifest.trained_until, bool(manifest.made_by)) == ("transfer", format_time(day(20)), True)


def test_a_stock_curve_is_no_reference(transfer):
    nodes, reference = dust(5)
    nodes = fleet(nodes, "pm25_cf1", [1, 0.6])
    assert "--harmonise" in transfer(nodes, reference, "pm25", "--reference-node", "a", status=2).err
    assert "there is no node x" in transfer(nodes, reference, "pm25", "--reference-node", "x", status=2).err
    assert "needs 3 nodes" in transfer(nodes, reference, "pm25", "--harmonise", status=2).err


def test_harmonised_nodes_agree_but_claim_no_more_than_the_stock_curve(transfer, tmp_path):
    nodes, reference = dust(10)
    nodes = fleet(nodes, "pm25_cf1", [1, 0.6, 1.5])
    transfer(nodes, reference, "pm25", "--harmonise")
    calibrations = {node: Calibration.load(tmp_path / "models" / node / "pm25") for node in nodes.nodes}
    served = [serve(calibration, nodes.for_nodes([node]))[1] for node, calibration in calibrations.items()]
    assert np.ptp([each.value.mean() for each in served]) < 0.05 * served[0].value.mean()
    assert all((each.high > 1.8 * each.value).all() for each in served)
    assert not any(calibration.manifest.is_anchored for calibration in calibrations.values())


@pytest.mark.parametrize("command", ["train", "evaluate"])
def test_our_own_output_is_no_reference(aqgate, tmp_path, command):
    source = write(tmp_path, *dust(3))[0]
    aqgate("replay", source, "--out", tmp_path / "own.csv")
    more = ["--out", tmp_path / "models"] if command == "train" else []
    printed = aqgate(command, source, "--reference", tmp_path / "own.csv", "--target", "pm25", *more, status=2)
    assert "aqgate's own output" in printed.err


@pytest.mark.slow
@pytest.mark.parametrize("is_calibrated", [True, False])
def test_a_rovers_visit_calibrates_a_node_in_the_daemon(aqgate, tmp_path, is_calibrated):
    nodes, reference = dust(24)
    nodes = fleet(nodes, "pm25_cf1", [1, 0.5])
    gateway = Gateway(tmp_path, nodes__a__beside="", nodes__b__url="serial:///dev/ttyUSB1")
    if is_calibrated:
        gateway.install(fit(days(nodes.for_nodes(["a"]), 0, 10), reference, "pm25")["a"])
    aqgate("node", "place", "b", "--beside", "a", "--at", format_time(day(11)), *gateway.option)
    aqgate("node", "place", "b", "--at", format_time(day(15)), *gateway.option)
    aqgate("node", "place", "a", "--site", "depot", "--at", format_time(day(15)), *gateway.option)
    gateway.start().live(days(nodes, 10, 13.5)).stop().start().live(days(nodes, 13.5, 24))

    both = pd.DataFrame(gateway.estimates("pm25", day(17)))
    rover, visited = both[::2].reset_index(), both[1::2].reset_index()
    truth = days(reference, 17, 24).fields["pm25"][0]
    assert set(visited.basis) == {"transfer" if is_calibrated else "stock"}
    if is_calibrated:
        assert (visited.value - truth).abs().mean() < 0.12 * truth.mean()
        assert (visited.high - visited.value).mean() > (rover.high - rover.value).mean()
