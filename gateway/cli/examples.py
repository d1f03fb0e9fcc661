"""What each `--help` opens with, and which options it leaves to `--help-all`."""

import re
from collections.abc import Sequence

# By the words that follow `aqgate`.
EXAMPLES = {
    "": ("aqgate demo", "aqgate scan", "aqgate train --help"),
    "run": ("aqgate run --env-file aqgate.env",),
    "demo": ("aqgate demo --port 8080",),
    "scan": ("aqgate scan", "aqgate scan /dev/ttyUSB0 --seconds 10"),
    "check": ("aqgate check --env-file aqgate.env",),
    "status": ("aqgate status",),
    "capture": ("aqgate capture garden --seconds 600 --out garden-bytes.csv",),
    "export": ("aqgate export --from 2027-01-01 --by hour --out january.csv",),
    "report": ("aqgate report --from 2027-01-01 --until 2027-02-01 --out january.html",),
    "backup": ("aqgate backup /mnt/usb/aqgate-2027-01",),
    "stations": (
        "aqgate stations 39.74,-104.99",
        "aqgate stations airnow://080310026 --from 2027-01-01 --until 2027-01-15 --out city.csv",
    ),
    "import": ("aqgate import download.xlsx --timezone Europe/Paris --out tidy.csv",),
    "train": ("aqgate train nodes.csv --reference city.csv --target pm25 --out calibrations",),
    "wrap": ("aqgate wrap model.onnx nodes.csv --reference city.csv --target pm25 --out calibrations",),
    "replay": (
        "aqgate replay nodes.csv --models calibrations --out corrected.csv",
        "aqgate replay nodes.csv --reference city.csv --remote --out corrected.csv",
    ),
    "evaluate": ("aqgate evaluate nodes.csv --reference city.csv --target pm25 --models calibrations",),
    "models": ("aqgate models", "aqgate models install calibrations"),
    "models list": ("aqgate models list garden",),
    "models explain": ("aqgate models explain garden",),
    "models install": ("aqgate models install calibrations",),
    "models rollback": ("aqgate models rollback garden --target pm25",),
    "node": ("aqgate node", "aqgate node place garden --near city"),
    "node log": ("aqgate node log garden",),
    "node place": ("aqgate node place garden --beside city --at 2027-01-02T14:30+01:00",),
    "node replace": ("aqgate node replace garden pm --note 'the fan had stopped'",),
    "node undo": ("aqgate node undo garden",),
    "node report": ("aqgate node report garden --from 2027-01-01 --out garden.html",),
    "node export": ("aqgate node export garden --out garden.zip",),
    "node import": ("aqgate node import garden.zip",),
    "map": ("aqgate map train nodes.csv --locations places.csv --reference stations.csv --out town.model",),
    "map train": ("aqgate map train nodes.csv --locations places.csv --reference stations.csv --out town.model",),
    "map predict": ("aqgate map predict nodes.csv --locations places.csv --model town.model --out map.html",),
    "map evaluate": ("aqgate map evaluate nodes.csv --locations places.csv --reference stations.csv",),
    "schema": ("aqgate schema reading",),
}

# A reader that needs one of these names it in its message. The zone and the columns are often asked for.
_OF_READING = "stamps|date-order|repeated-hour|same-stamp|decimal|extra-cells|sheet|missing"
_RARE_IN_ALL = rf"--({_OF_READING}|(reference|traffic)-({_OF_READING}|timezone|column|covers))"
_RARE_IN = {
    "train": ("--white", "--black", "--working-days", "--holiday", "--method", "--alert", "--ignore-lag", "--node-log"),
    "wrap": ("--white", "--ignore-lag", "--node-log"),
    "replay": ("--method", "--trigger", "--trigger-distance", "--node-log"),
}


def is_rare(command: str, spellings: Sequence[str]) -> bool:
    """`spellings` are those of one option."""
    return any(re.fullmatch(_RARE_IN_ALL, option) or option in _RARE_IN.get(command, ()) for option in spellings)
