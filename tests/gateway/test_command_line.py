"""What holds for every command and sub-command, found by walking the parsers."""

import argparse
import re
import shlex

import pytest

from firmware_bridge.errors import InputError
from gateway.cli.examples import EXAMPLES
from gateway.cli.main import COMMANDS, main, parser_for
from gateway.cli.reading import READING_OPTIONS


def children(parser):
    return next((action.choices for action in parser._actions if isinstance(action, argparse._SubParsersAction)), {})


def walk(name, parser):
    yield name, parser
    for word, child in children(parser).items():
        yield from walk(f"{name} {word}", child)


PARSERS = {"": parser_for("")} | dict(
    pair for name in COMMANDS for pair in walk(name, children(parser_for(name))[name])
)


def parsed(words):
    return parser_for(words[0]).parse_once(words)


def example_of(command):
    return shlex.split(EXAMPLES[command][0])[1:]


def two_uses(action):
    """The option with two different values."""
    values = list(map(str, action.choices or (1, 2)))[:2]
    count = action.nargs if isinstance(action.nargs, int) else 1
    return [word for value in values for word in (action.option_strings[0], *[value] * count)]


def help_of(capsys, command, option="--help"):
    with pytest.raises(SystemExit, match="0"):
        main([*command.split(), option])
    return capsys.readouterr().out


@pytest.mark.parametrize("command", [name for name, parser in PARSERS.items() if not children(parser)])
def test_no_value_of_a_repeated_option_is_dropped(command):
    for action in PARSERS[command]._actions:
        if not action.option_strings or action.nargs == 0 or len(action.choices or "any") == 1:
            continue
        words = [*example_of(command), *two_uses(action)]
        if isinstance(action, argparse._AppendAction):
            assert len(getattr(parsed(words), action.dest)) >= 2
        else:
            with pytest.raises(InputError, match=f"{action.option_strings[0]} is given twice"):
                parsed(words)


def test_a_repeat_is_refused_however_it_is_spelt(aqgate):
    train = "train", "nodes.csv", "--out", "models", "--target", "pm25"
    assert "--target is given twice" in aqgate(*train, "--targ=pm10", status=2).err
    assert "--env-file is given twice" in aqgate("node", "--env-file", "a", "log", "--env-file", "b", status=2).err
    assert parsed([*train, "--target", "pm25"]).target == "pm25"  # nothing is lost


@pytest.mark.parametrize("command", PARSERS)
def test_the_help_opens_with_an_example_that_parses(command, capsys):
    assert help_of(capsys, command).splitlines()[1] == f"  {EXAMPLES[command][0]}"
    for example in EXAMPLES[command]:
        assert example.startswith(f"aqgate {command}")
        if not example.endswith("--help"):
            assert parsed(shlex.split(example)[1:]).command in COMMANDS


def test_no_example_outlives_its_command():
    assert EXAMPLES.keys() == PARSERS.keys()


@pytest.mark.parametrize("command", PARSERS)
def test_what_the_help_leaves_out_is_announced_and_shown_on_request(command, capsys):
    short, full = (help_of(capsys, command, option) for option in ("--help", "--help-all"))
    documented = [
        action for action in PARSERS[command]._actions if action.option_strings and action.help != "==SUPPRESS=="
    ]

    def is_listed(action, text):
        return bool(re.search(rf"^  {action.option_strings[0]}[ ,\n]", text, re.MULTILINE))

    hidden = [action for action in documented if not is_listed(action, short)]
    assert all(is_listed(action, full) for action in documented)
    assert not any(action.required for action in hidden)
    assert (f"--help-all also shows the {len(hidden)} options" in short) == bool(hidden)
    assert len(short.splitlines()) <= 70


def test_the_reading_options_are_out_of_the_way(capsys):
    shown = help_of(capsys, "train")
    assert [name for name in READING_OPTIONS if f"--{name}" in shown] == ["timezone", "column"]
    assert not any(f"--reference-{name}" in shown for name in READING_OPTIONS)
