"""What a file leaves open. Each question carries an answer to try, so that one run can find them all."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from firmware_bridge.errors import InputError
from firmware_bridge.tables.options import ReadOptions

# In advice these stand for what only the user knows. A command that still has one is refused.
PLACEHOLDERS = ("HEADER", "FIELD", "UNIT", "CODE", "ZONE", "ORDER", "MARK", "WAY", "PERIOD", "SHEET")


class Answer(NamedTuple):
    option: str  # as on the command line, without its prefix
    shown: str
    tried: str = ""  # in place of a placeholder, to see what else the file leaves open


class Question(InputError):
    """One that `is_evident` is answered without the user, who is only told."""

    def __init__(self, problem: str, *answers: Answer, is_evident: bool = False) -> None:
        super().__init__(problem)
        self.is_evident = is_evident
        self.answers = answers

    def answered(self, options: ReadOptions) -> ReadOptions:
        for answer in self.answers:
            value = answer.tried or answer.shown
            change: dict[str, Any] = {answer.option.replace("-", "_"): value}
            if answer.option == "column":
                change = {"columns": (*options.columns, value)}
            options = replace(options, **change)
        return options


class LateParameters(Question):
    """Parameters far down a file change how the earlier ones are to be read."""

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__(f"it must be read twice to choose among its {len(names)} parameters", is_evident=True)
        self._names = names

    def answered(self, options: ReadOptions) -> ReadOptions:
        return replace(options, parameters=tuple(self._names))


def all_at_once(errors: Sequence[InputError], options: ReadOptions) -> InputError:
    """Join the problems into one message, which ends with the command that settles them."""
    lines = [str(errors[0])]
    if len(errors) > 1:
        lines = [f"{len(errors)} things need settling:", *(f"- {error}" for error in errors)]
    answers = [answer for error in errors if isinstance(error, Question) for answer in error.answers]
    # Of several answers for one option or one column, the last holds.
    latest = {(answer.option, answer.shown.rpartition("=")[0]): answer for answer in answers}.values()
    if latest and options.command:
        more = [word for answer in latest for word in (options.prefix + answer.option, answer.shown)]
        open_words = [word for word in PLACEHOLDERS if any(word in answer.shown for answer in latest if answer.tried)]
        lines.append(f"Fill in {', '.join(open_words)}, and run:" if open_words else "If that is right, run:")
        lines.append(f"  {options.command} {shlex.join(more)}")
    # They quote the file, whose control characters a terminal would obey.
    return InputError("\n".join("".join(filter(str.isprintable, line)) for line in lines))
