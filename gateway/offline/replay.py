"""A file's blocks go through the pipeline, as a daemon's windows would."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from firmware_bridge.block import Block
from firmware_bridge.recording import in_pieces
from firmware_bridge.tables.losses import listing
from gateway.config.core_setup import switch_rules
from gateway.offline.file_feed import FileFeed, FileRepair
from gateway.offline.setup import FileSetup
from gateway.pipeline import Pipeline
from gateway.terminal import say
from models.calibration.registry import DEFAULT
from models.deployment import NodeProfile
from models.outcome import Outcome

COLOCATED = "colocated"


def replay(
    setup: FileSetup, blocks: Iterable[Block], colocated: bool = False, feed: FileFeed | None = None
) -> Iterator[Outcome]:
    """Only a `feed` repairs. Without an env file, `colocated` nodes share a site."""
    registry = setup.registry()
    repair = FileRepair(feed, registry) if feed else None
    if repair:
        pipeline = Pipeline(registry, switch_rules(setup.settings), repair.rules, repair.refitter)
    else:
        pipeline = Pipeline(registry, switch_rules(setup.settings))
    seen: set[str] = set()
    told: set[str] = set()
    for block in in_pieces(blocks):
        newcomers = [node for node in block.nodes if node not in seen]
        seen.update(newcomers)
        if setup.models:
            _tell_of_strangers(setup.models, newcomers)
        for node in newcomers:
            if colocated and not setup.env_file:
                registry.settings[node] = replace(registry.settings.get(node, NodeProfile()), site=COLOCATED)
            if repair:
                repair.place(node)
        registry.load(newcomers)
        for problem in set(registry.problems.values()) - told:
            say(f"{problem}; the next calibration in line serves")
            told.add(problem)
        yield from repair.run(pipeline, block) if repair else pipeline.feed(block)
    if repair:
        repair.warn_if_idle()


def _tell_of_strangers(models: Path, nodes: list[str]) -> None:
    known = sorted(path.name for path in models.glob("[!.]*/"))
    strangers = [node for node in nodes if node not in known]
    if strangers and DEFAULT not in known:
        say(
            f"warning: {models} has no calibration for {listing(strangers)}, so the stock ones serve. "
            f"It has {listing(known) or 'none'}; --name names the node of a file that does not"
        )
