"""Checking that the settings which vidjax exports give their bending length in Blender."""

from collections.abc import Sequence
from typing import Any

from benchmarks.fabric import measure
from benchmarks.fabric.launch import Runner
from vidjax.cloth import blender

TOLERANCE = 0.1
STRIP_WIDTH = 0.025  # m, as in the standard test
# A bending length in m, a size in m and a weight in kg/m². None had a part in fitting the law.
FABRICS = [
    (0.0082, 0.2, 0.04),
    (0.0105, 0.3, 0.09),
    (0.0135, 0.5, 0.22),
    (0.0175, 0.3, 0.13),
    (0.0230, 0.25, 0.35),
    (0.0300, 0.4, 0.06),
    (0.0375, 0.3, 0.5),
]


def check(
    run: Runner, fabrics: Sequence[tuple[float, float, float]] = FABRICS
) -> list[dict[str, Any]]:
    """Returns what Blender makes of each fabric's settings, with the cantilever read both ways."""
    rows = []
    for length, size, weight in fabrics:
        settings = blender.cloth_settings(length, size, weight)
        cantilever = measure.Cantilever(settings, max(4, round(STRIP_WIDTH / settings.spacing)))
        strip, fall = run(cantilever.job()), run(measure.free_fall_job(settings))
        readings = cantilever.ruler_reading(strip), cantilever.sheet_reading(strip)
        rows.append(
            {
                "wanted_cm": 100 * length,
                "ruler_cm": 100 * readings[0],
                "sheet_cm": 100 * readings[1],
                "worst_error": max(abs(reading / length - 1) for reading in readings),
                "free_fall": measure.acceleration(fall, settings.fps),
            }
        )
    return rows


def table(rows: list[dict[str, Any]]) -> str:
    lines = [[name.replace("_", " ") for name in rows[0]], ["---"] * len(rows[0])]
    lines += [[f"{value:.3g}" for value in row.values()] for row in rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
