"""The error that a user can mend."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic_core import ErrorDetails


class InputError(Exception):
    """Bad input or settings. The message names the cause; the command line prints it and exits with 2."""


def reason_of(problem: "ErrorDetails") -> str:
    """One of pydantic's complaints, without the prefix that it puts before our own."""
    return problem["msg"].removeprefix("Value error, ")
