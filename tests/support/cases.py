"""Small files and messages with invented values, in layouts that users really bring, and their right answers."""

import json
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[1] / "data" / "cases"
_CASES = json.loads((FOLDER / "expected.json").read_text(encoding="utf-8"))
MESSAGES = {name: case for name, case in _CASES.items() if "format" in case}
FILES = {name: case for name, case in _CASES.items() if "format" not in case}


def assert_holds(found, wanted):
    """A particle sensor's channel is often not stated, so `_raw` will do for any channel, and for a bare size."""
    for field, value in wanted.items():
        name = field if field in found or not field.startswith("pm") else f"{field.partition('_')[0]}_raw"
        assert found[name] == pytest.approx(value, rel=1e-4, abs=1e-4), field
