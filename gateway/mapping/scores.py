"""The scores of `aqgate map evaluate`, as text and as JSON."""

import json
from collections.abc import Mapping
from dataclasses import asdict

from models.mapping.evaluate import MapScore

ScoresByPollutant = Mapping[str, Mapping[str, MapScore]]


def as_json(scores: ScoresByPollutant) -> str:
    return json.dumps(scores, indent=1, default=asdict)


def as_text(scores: ScoresByPollutant) -> str:
    return "\n\n".join(_table(pollutant, models) for pollutant, models in scores.items())


def _table(pollutant: str, models: Mapping[str, MapScore]) -> str:
    nearest = models["nearest"]
    bands = "".join(f"{band.density:.1f} ({band.stations})".rjust(16) for band in nearest.by_density)
    title = f"{pollutant}, mean over {len(nearest.by_station)} left-out stations"
    lines = [
        f"{title:<54}MSLE / MAE by sensor density (stations)",
        f"{'model':<9}{'MSLE':>8}{'of nearest':>12}{'MAE':>8}{'in interval':>13}{bands}",
    ]
    for name, score in models.items():
        share = f"{score.msle / nearest.msle:.3f}" if nearest.msle else "-"
        coverage = "-" if score.coverage is None else f"{score.coverage:.0f} %"
        cells = "".join(f"{band.msle:>9.3f} /{band.mae:>5.1f}" for band in score.by_density)
        lines.append(f"{name:<9}{score.msle:>8.4f}{share:>12}{score.mae:>8.2f}{coverage:>13}{cells}")
    return "\n".join(lines)
