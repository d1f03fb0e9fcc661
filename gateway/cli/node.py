"""`aqgate node`: a node's dated log, its deployment report, and its move to another gateway."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from firmware_bridge.errors import InputError
from firmware_bridge.times import format_time, parse_time
from gateway.cli.actions import add_actions
from gateway.cli.report import add_period_arguments, report_on_store
from models.deployment import SENSORS

if TYPE_CHECKING:
    from gateway.calibrations.node_log import LogLine
    from gateway.config.settings import Settings

DATA_SHEET = ("no2_we_zero_mv", "no2_ae_zero_mv", "no2_mv_per_ppb")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    summaries = {
        "log": "show the log (the default)",
        "place": "record where a node stands from now on; what is not said does not hold there",
        "replace": "record that a sensor was replaced",
        "undo": "take back the entry that was made last for a node",
        "report": "as `aqgate report --node NODE`",
        "export": "pack a node's calibrations and log for another gateway",
        "import": "take in what `export` packed",
    }
    actions = add_actions(parser, summaries)
    for name in summaries.keys() - {"import"}:
        actions[name].add_argument("node", type=str.lower, metavar="NODE", nargs="?" if name == "log" else None)
    for name in ("log", "place", "replace", "undo"):
        actions[name].add_argument("--node-log", type=Path, metavar="FILE", help="a log of its own, not the gateway's")
    for name in ("place", "replace"):
        actions[name].add_argument("--at", metavar="TIME", help="such as 2027-01-02T14:30+01:00; default: now")
        actions[name].add_argument("--note", default="")
    place, replace, report = actions["place"], actions["replace"], actions["report"]
    place.add_argument("--site", metavar="NAME", help="nodes with the same one breathe the same air")
    place.add_argument("--indoors", action="store_true")
    place.add_argument("--beside", metavar="NAME", help="a station, or a calibrated node, whose air it breathes")
    place.add_argument("--near", metavar="STATION,...", help="those stations are within some kilometres")
    replace.add_argument("sensor", type=str.lower, choices=SENSORS)
    for name in ("no2_cell", *DATA_SHEET):
        kind = float if name in DATA_SHEET else str
        replace.add_argument(
            f"--{name.replace('_', '-')}", type=kind, metavar="X", help="as the setting, for the new cell"
        )
    add_period_arguments(report)
    actions["export"].add_argument("--out", required=True, type=Path, metavar="FILE.zip")
    actions["import"].add_argument("file", type=Path, metavar="FILE.zip")


def run(args: argparse.Namespace) -> None:
    from gateway.config.environment import load_settings

    if args.action == "report":
        report_on_store(args, [args.node])
        return
    settings = load_settings(args.env_file)
    if args.action in ("export", "import"):
        from gateway.calibrations import node_archive

        print(
            node_archive.pack(settings, args.node, args.out)
            if args.action == "export"
            else node_archive.unpack(settings, args.file)
        )
    else:
        _keep_log(args, settings)


def _keep_log(args: argparse.Namespace, settings: "Settings") -> None:
    from gateway.calibrations import node_log
    from gateway.calibrations.install import Calibrations

    own_file = getattr(args, "node_log", None)
    path = own_file or settings.state_dir / node_log.FILE_NAME
    if args.action in (None, "log"):
        _show_log(path, getattr(args, "node", None))
        return
    if own_file:
        with node_log.sole_editor(path):
            lines, said = _edited(args, path, None)
            node_log.write_lines(path, lines)
    else:
        with Calibrations(settings) as calibrations, node_log.sole_editor(path):
            lines, said = _edited(args, path, settings)
            former = calibrations.registry(args.node).stays(args.node)
            node_log.write_lines(path, lines)
            said += calibrations.obey_log(args.node, former)
    print("\n".join(said))


def _show_log(path: Path, node: str | None) -> None:
    from gateway.calibrations.node_log import read_lines

    lines = [line for line in read_lines(path) if node in (None, line.node)]
    lines.sort(key=lambda line: (line.node, line.entry.time))
    print("\n".join(map(_shown, lines)) or f"{path} has no entry{f' for {node}' if node else ''}.")


def _edited(args: argparse.Namespace, path: Path, settings: "Settings | None") -> tuple[list["LogLine"], list[str]]:
    """The log's new lines, and what to say. `settings` is None for a log that is no gateway's."""
    from gateway.calibrations.node_log import read_lines

    lines = read_lines(path)
    its = [line for line in lines if line.node == args.node]
    if args.action == "undo":
        if not its:
            raise InputError(f"{path} has no entry for {args.node}")
        return [line for line in lines if line is not its[-1]], [f"Taken back: {_shown(its[-1])}"]
    if settings and not its and args.node not in settings.node_names:
        raise InputError(f"the settings have no node {args.node}; they have {', '.join(settings.node_names) or 'none'}")
    line = _new_line(args)
    said = [_shown(line)]
    for station in [line.beside] if line.beside else line.near:
        if line.indoors:
            said.append(f"Nothing is fitted to {station} from indoors.")
        elif settings and station not in (*settings.stations, *settings.node_names):
            said.append(f"The settings have no feed for {station}, so only `train` and `replay` will use this.")
    return [*lines, line], said


def _new_line(args: argparse.Namespace) -> "LogLine":
    from pydantic import ValidationError

    from gateway.calibrations.node_log import LogLine, explained
    from gateway.daemon.clock import Clock

    time = parse_time(args.at) if args.at else Clock().this_second()
    given = {name: value for name, value in vars(args).items() if name in LogLine.model_fields}
    try:
        return LogLine.model_validate(given | {"time": format_time(time), "event": args.action})
    except ValidationError as error:
        raise InputError(explained(error)) from None


def _shown(line: "LogLine") -> str:
    return f"{line.node}  {format_time(line.entry.time)}  {line}"
