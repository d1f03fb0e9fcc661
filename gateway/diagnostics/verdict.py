"""What one of `aqgate check`'s checks has found."""

from typing import Literal

Grade = Literal["ok", "note", "FAIL"]
Verdict = tuple[Grade, str, str]  # with the subject, and the finding with its remedy
