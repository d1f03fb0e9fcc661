import re
from pathlib import Path

import pytest

pytest_plugins = ["tests.conftest"]

PAGE = Path(__file__).parents[2] / "docs/consumers.md"


@pytest.fixture
def example():
    """Gives the block of code on the page that has these words."""
    blocks = re.findall(r"^```\w+\n(.*?)^```", PAGE.read_text(), re.DOTALL | re.MULTILINE)
    return lambda words: next(block for block in blocks if words in block)
