"""The parser of every command. An option that takes one value is given once, and the help opens with an example."""

import argparse
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from firmware_bridge.errors import InputError
from gateway.cli.examples import EXAMPLES, is_rare

HELP_ALL = "--help-all"
_GIVEN_TO = "given to "  # with a parser's name, it names a list in the namespace until all is parsed


class _GivenOption(NamedTuple):
    option: str
    dest: str
    value: object


class CommandParser(argparse.ArgumentParser):
    """argparse makes the parsers of its sub-commands of this class too."""

    def __init__(self, **details: Any) -> None:
        super().__init__(**details, add_help=False)
        self.register("action", None, _StoreOnce)
        self.register("action", "store", _StoreOnce)
        self._negative_number_matcher = re.compile(r"-\.?\d")  # so that -33.9,151.2 is a value, not an option
        self.add_argument("-h", "--help", action="help", help="show this help")
        self.add_argument(HELP_ALL, action=_ShowAllHelp, nargs=0, default=argparse.SUPPRESS, help=argparse.SUPPRESS)

    def parse_once(self, words: Sequence[str]) -> argparse.Namespace:
        """Refuse an option with two values, also where one stands before a sub-command and one after it."""
        args = self.parse_args(words)
        first_values: dict[str, object] = {}
        for name in [name for name in vars(args) if name.startswith(_GIVEN_TO)]:
            for option, dest, value in vars(args).pop(name):
                if dest in first_values and first_values[dest] != value:
                    raise InputError(f"{option} is given twice, but takes one value; run the command once for each")
                first_values[dest] = value
        return args

    def format_usage(self) -> str:
        """For an error, which would be lost below every option."""
        formatter = self._get_formatter()
        formatter.add_usage(self._short_usage(), [], [])
        return formatter.format_help()

    def format_help(self, with_rare: bool = False) -> str:
        command = self.prog.partition(" ")[2]
        hidden = [] if with_rare else [action for action in self._actions if is_rare(command, action.option_strings)]
        formatter = self._get_formatter()
        formatter.add_text(self.description)
        formatter.add_usage(self._short_usage(), [], [])
        for group in self._action_groups:
            formatter.start_section(group.title)
            formatter.add_text(group.description)
            formatter.add_arguments([action for action in group._group_actions if action not in hidden])
            formatter.end_section()
        formatter.add_text(self.epilog)
        if hidden:
            formatter.add_text(f"{HELP_ALL} also shows the {len(hidden)} options that are seldom needed.")
        examples = EXAMPLES.get(command, ())
        title = "examples:" if len(examples) > 1 else "example:"
        opening = [title, *(f"  {example}" for example in examples), ""] if examples else []
        return "\n".join([*opening, formatter.format_help()])

    def _short_usage(self) -> str:
        """What must be given. The other options are listed below it anyway."""
        formatter = self._get_formatter()
        needed = [action for action in self._actions if action.required or not action.option_strings]
        formatter.add_usage(None, needed, [], prefix="")
        words = formatter.format_help().strip().removeprefix(self.prog).split()
        return " ".join([self.prog, "[options]", *words]).replace("%", "%%")


class _StoreOnce(argparse.Action):
    """argparse would keep the last value, and drop the others in silence."""

    def __call__(
        self, parser: argparse.ArgumentParser, namespace: argparse.Namespace, values: object, option: str | None = None
    ) -> None:
        setattr(namespace, self.dest, values)
        if option:
            vars(namespace).setdefault(_GIVEN_TO + parser.prog, []).append(_GivenOption(option, self.dest, values))


class _ShowAllHelp(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        assert isinstance(parser, CommandParser)
        print(parser.format_help(with_rare=True), end="")
        parser.exit()
