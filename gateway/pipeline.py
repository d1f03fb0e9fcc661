"""Sets the core up from settings, the same way for the daemon and for the commands that read files."""

import argparse
import sys
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from firmware_bridge.block import Block
from firmware_bridge.errors import InputError
from firmware_bridge.tables.losses import listing
from gateway.calibrations import node_log
from gateway.calibrations.archive import Archive
from gateway.config.environment import parse_settings, read_env_file
from gateway.config.settings import Settings
from models.calibration.folder import FILES
from models.calibration.registry import DEFAULT, Registry
from models.core import Core
from models.deployment import DeploymentLog, NodeProfile
from models.estimates import Outcome
from models.repair.rules import RepairRules
from models.state import State
from models.switch import SwitchRules

if TYPE_CHECKING:
    from gateway.offline.replay import FileFeed

COLOCATED = "colocated"


def profiles(settings: Settings) -> dict[str, NodeProfile]:
    return {
        name: NodeProfile(
            node.site, node.no2_cell, node.constants if node.no2_cell else {}, node.beside or node.near, bool(node.near)
        )
        for name, node in settings.nodes.items()
    }


def build_core(
    settings: Settings, models: Path | None, state: State | None = None, log: DeploymentLog | None = None
) -> Core:
    rules = SwitchRules(settings.residual_limit, settings.outlier_share, settings.outlier_quantile)
    return Core(Registry(models, profiles(settings), log), rules, state, RepairRules(settings.repair))


def serving_core(settings: Settings, nodes: list[str]) -> Core:
    """With the calibrations that the daemon would serve these nodes: after its node log and its repairs."""
    core = build_core(settings, settings.models_folder, log=node_log.read_log(settings.state_dir / node_log.FILE_NAME))
    Archive(settings.state_dir).put_repairs_into(core.registry, nodes)
    core.registry.load(nodes)
    return core


def file_settings(args: argparse.Namespace) -> Settings:
    """Only what `--env-file` says: a file's results must not depend on the machine that it is read on."""
    env_file = getattr(args, "env_file", None)
    return parse_settings(read_env_file(env_file) if env_file else {})


def file_log(args: argparse.Namespace, settings: Settings) -> DeploymentLog:
    """The one that `--node-log` names, else that of the gateway that `--env-file` describes."""
    if named := getattr(args, "node_log", None):
        if not named.is_file():
            raise InputError(f"--node-log: there is no file {named}")
        return node_log.read_log(named)
    return node_log.read_log(settings.state_dir / node_log.FILE_NAME) if args.env_file else DeploymentLog()


def correct(
    args: argparse.Namespace, blocks: Iterable[Block], colocated: bool = False, feed: "FileFeed | None" = None
) -> Iterator[Outcome]:
    """Send a file's blocks through the core, as `args.models` and `args.env_file` set it up. Only a `feed` repairs.

    Without an env file, `colocated` nodes share a site.
    """
    settings = file_settings(args)
    if args.models and not args.models.is_dir():
        raise InputError(f"--models: there is no folder {args.models}")
    if args.models and (inner := next(chain(args.models.glob(FILES[0]), args.models.glob(f"*/{FILES[0]}")), None)):
        raise InputError(
            f"--models holds <node>/<target>/ folders, so for that calibration give {inner.resolve().parents[2]}"
        )
    models = args.models or (settings.models_folder if args.env_file else None)
    core, repairing = build_core(settings, models, log=file_log(args, settings)), None
    registry = core.registry
    core.repairer.rules = feed.rules if feed else RepairRules("off")
    if feed:
        from gateway.offline.replay import Repairing

        repairing = Repairing(core, feed)
    told: set[str] = set()
    for block in blocks:
        newcomers = [node for node in block.nodes if node not in core.state.nodes]
        if args.models:
            _tell_of_strangers(args.models, newcomers)
        for node in newcomers:
            if colocated and not args.env_file:
                registry.settings[node] = NodeProfile(site=COLOCATED)
            if repairing:
                repairing.place(node)
        registry.load(block.nodes)
        for problem in set(registry.problems.values()) - told:
            print(f"{problem}; the next calibration in line serves", file=sys.stderr)
            told.add(problem)
        for piece in core.pieces(block):
            if repairing:
                repairing.prepare(piece)
            yield core.step(piece)
    if repairing:
        repairing.finish()


def _tell_of_strangers(models: Path, nodes: list[str]) -> None:
    known = sorted(path.name for path in models.glob("[!.]*/"))
    if DEFAULT not in known and (strangers := [node for node in nodes if node not in known]):
        print(
            f"warning: {models} has no calibration for {listing(strangers)}, so the stock ones serve. "
            f"It has {listing(known) or 'none'}; --name names the node of a file that does not",
            file=sys.stderr,
        )
