"""The `aqgate` command. Only the module of the command that is asked for gets imported."""

import importlib
import os
import shlex
import sys
from collections.abc import Sequence
from types import ModuleType

from firmware_bridge.errors import InputError
from gateway.cli.parser import CommandParser
from gateway.cli.stopping import tidy_on_signals
from gateway.terminal import as_text, text_only
from gateway.version import version

COMMANDS = {
    "run": "read the nodes, correct their values and publish them",
    "demo": "watch the daemon at work on simulated nodes",
    "scan": "find nodes and print the settings for them",
    "check": "try the settings, nodes, broker, calibrations and clock",
    "status": "show each node's latest values",
    "capture": "record a node's raw bytes for `replay`",
    "export": "write stored history as CSV",
    "report": "write a report on the air of a period",
    "backup": "copy the store and the calibrations while the daemon runs",
    "stations": "find reference stations nearby, or download one's values",
    "import": "turn a downloaded file into tidy CSV",
    "train": "fit calibrations to a reference",
    "wrap": "make a calibration from your own ONNX model",
    "replay": "correct a file as the daemon would",
    "evaluate": "score calibrations against a reference",
    "models": "list, explain, install and roll back calibrations",
    "node": "keep a node's log, report on it, or move it",
    "map": "estimate the air between the nodes",
    "schema": "print the JSON Schema of the payloads",
}
EXTRA_WITH = {
    **dict.fromkeys(("matplotlib", "onnx", "openpyxl", "pyarrow", "scipy"), "train"),
    "torch": "deep",
}


def main(argv: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else argv
    # Our matrices are small: more threads only spin, and cost the daemon memory.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")  # it would search every installed package for them
    if words and words[0] == "--version":
        print(f"aqgate {version()}")
        return 0
    parser = parser_for(words[0] if words else "")
    try:
        parser.set_defaults(typed=shlex.join(["aqgate", *words]))  # for advice that gives a whole command
        args = parser.parse_once(words)
        with tidy_on_signals(), text_only():
            return _module(args.command).run(args) or 0
    except InputError as error:
        problem = str(error)
    except BrokenPipeError:  # as in `aqgate export | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except OSError as error:
        problem = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except ModuleNotFoundError as error:
        if not (extra := EXTRA_WITH.get(str(error.name).partition(".")[0])):
            raise
        problem = f"this needs the `{extra}` extra; in aqgate's source folder, run: pip install '.[{extra}]'"
    except KeyboardInterrupt:
        return 130
    print(f"aqgate {words[0]}: {as_text(problem)}", file=sys.stderr)
    return 2


def parser_for(chosen: str) -> CommandParser:
    """It knows every command's name, and the options of the chosen one."""
    parser = CommandParser(prog="aqgate", description="A gateway for low-cost air-quality sensors.")
    parser.add_argument("--version", action="store_true", help="show the release's number")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary[0].upper() + summary[1:] + ".")
        if name == chosen:
            _module(name).add_arguments(command)
    return parser


def _module(command: str) -> ModuleType:
    return importlib.import_module(f"gateway.cli.{'import_' if command == 'import' else command}")
