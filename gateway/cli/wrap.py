"""`aqgate wrap`: a user's ONNX model becomes a calibration's black box; a co-location checks it and fits the rest."""

import argparse
from pathlib import Path

from firmware_bridge.errors import InputError
from firmware_bridge.times import parse_period
from gateway.cli import train
from models.training.options import TrainOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL.onnx", help="from current values to µg/m³")
    train.add_colocation_arguments(parser)
    parser.add_argument("--inputs", metavar="FIELD,...", help="in the model's order; default: its inputs' names")
    parser.add_argument("--output", metavar="NAME", help="the output with the concentration, if it has several")


def run(args: argparse.Namespace) -> None:
    import onnx

    from models.training.estimators.own_model import OwnModel
    from models.training.fit import fit

    try:
        model = onnx.load(args.model, format="protobuf")
    except OSError:
        raise
    except Exception as error:  # protobuf's and onnx's errors share no narrower base
        raise InputError(f"{args.model} is not an ONNX model: {error}") from None
    if not model.graph.node:
        raise InputError(f"{args.model} is not an ONNX model: it holds no graph")
    own = OwnModel(model, train.listed(args.inputs), args.output)
    period = parse_period(args.start, args.until)
    nodes, reference, options = train.read_colocation(args, period, TrainOptions(inputs=own.fields, own_model=own))
    train.save(fit(nodes, reference, args.target, options), args.out)
