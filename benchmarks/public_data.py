"""Where the public data sets lie. They are not part of this repository; docs/figures.md says how to lay them out."""

import os
import sys
from pathlib import Path

DATA = Path(os.environ.get("AIR_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))
if not DATA.is_dir():
    sys.exit(f"the public data sets are not in {DATA}; set AIR_DATA to their folder")
