"""The README's chart: speed on the real programs against memory mistakes stopped."""

import math
import re
import subprocess
import sys
from dataclasses import dataclass
from html import escape
from pathlib import Path

from harness import programs, tables
from harness.allocators import OURS, Environment
from harness.measure import BASE_ENVIRONMENT, BenchmarkError
from harness.settings import Settings, progress

MISUSE = Path(__file__).resolve().parents[2] / "tests" / "misuse" / "score.py"
WIDTH, HEIGHT = 720, 560
LEFT, RIGHT, TOP, BOTTOM = 70, 690, 50, 500
LINE_HEIGHT, LETTER_WIDTH = 16, 7
TIME_STEP, STOPPED_STEP = 0.1, 50
OUR_COLOUR, PEER_COLOUR, GRID_COLOUR = "#0b62c4", "#57606a", "#e3e6ea"
LEADER_COLOUR = "#afb8c1"


@dataclass(frozen=True)
class Point:
    """One allocator."""

    label: str
    time: tables.Ratio
    stopped: int
    at_once: int
    cases: int


def _count_stopped(env: Environment) -> tuple[int, int, int]:
    command = [sys.executable, str(MISUSE)]
    for key, value in env.items():
        command += ["--preload", value] if key == "LD_PRELOAD" else ["--env", f"{key}={value}"]
    # Its status is not 0 when a peer hangs on some case, but the counts hold.
    done = subprocess.run(
        command, env=BASE_ENVIRONMENT, capture_output=True, text=True, check=False
    )
    counts = re.search(r"(\d+)/(\d+) stopped \((\d+) at once\), 0 false alarms", done.stdout)
    if counts is None:
        raise BenchmarkError(f"{' '.join(command)} failed:\n{done.stdout}{done.stderr}")
    return int(counts[1]), int(counts[3]), int(counts[2])


def _text(x: float, y: float, text: str, anchor: str = "middle", extra: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" {extra}>{escape(text)}</text>'


def _line(start: tuple[float, float], end: tuple[float, float], colour: str) -> str:
    path = f"M{start[0]:.0f} {start[1]:.0f}L{end[0]:.0f} {end[1]:.0f}"
    return f'<path d="{path}" stroke="{colour}"/>'


def _place_label(
    x: float, y: float, width: float, taken: list[tuple[float, float, float]]
) -> float:
    """The nearest height above or below a point where its label covers nothing."""
    for distance in range(LINE_HEIGHT - 2, HEIGHT, LINE_HEIGHT // 4):
        for height in (y - distance, y + distance):
            if all(
                abs(height - other_y) >= LINE_HEIGHT - 2 or abs(x - other_x) > (width + other) / 2
                for other_x, other_y, other in taken
            ):
                return height
    return y


def draw(points: list[Point]) -> str:
    """The first point is the baseline. A bar spans the quartiles of the time."""
    first = math.floor(min(point.time.low for point in points) / TIME_STEP - 0.5)
    last = math.ceil(max(point.time.high for point in points) / TIME_STEP + 0.5)
    cases = points[0].cases

    def x_of(time: float) -> float:
        return LEFT + (RIGHT - LEFT) * (time / TIME_STEP - first) / (last - first)

    def y_of(stopped: int) -> float:
        return BOTTOM - (BOTTOM - TOP) * stopped / cases

    middle = (LEFT + RIGHT) / 2
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{HEIGHT}" '
        f'viewBox="0 0 {WIDTH} {HEIGHT}" font-family="sans-serif" font-size="13" fill="#24292f">',
        f'<rect width="{WIDTH}" height="{HEIGHT}" fill="white"/>',
        _text(middle, 28, "Speed against bugs stopped: top left is best", extra='font-size="16"'),
        _text(middle, HEIGHT - 16, f"time of real programs, against {points[0].label}"),
        _text(
            -(TOP + BOTTOM) / 2,
            24,
            f"heap mistakes stopped, of {cases}",
            extra='transform="rotate(-90)"',
        ),
    ]
    for tick in range(first, last + 1, 1 + (last - first) // 12):
        x = x_of(tick * TIME_STEP)
        parts.append(_line((x, TOP), (x, BOTTOM), GRID_COLOUR))
        parts.append(_text(x, BOTTOM + 20, f"{tick * TIME_STEP:.1f}x"))
    for stopped in range(0, cases + 1, STOPPED_STEP):
        y = y_of(stopped)
        parts.append(_line((LEFT, y), (RIGHT, y), GRID_COLOUR))
        parts.append(_text(LEFT - 8, y + 4, str(stopped), "end"))

    taken = [(x_of(point.time.median), y_of(point.stopped), 12.0) for point in points]
    for point in points:
        x, y = x_of(point.time.median), y_of(point.stopped)
        ours = point.label.partition(":")[0] == OURS
        colour = OUR_COLOUR if ours else PEER_COLOUR
        label = (
            point.label.replace(OURS, "stickymalloc", 1).replace(":", " ") if ours else point.label
        )
        width = len(label) * LETTER_WIDTH
        label_x = min(max(x, LEFT + width / 2), WIDTH - width / 2)
        label_y = _place_label(label_x, y, width, taken)
        taken.append((label_x, label_y, width))
        if abs(label_y - y) > LINE_HEIGHT:
            edge = label_y + math.copysign(LINE_HEIGHT / 2, y - label_y)
            parts.append(_line((x, y), (x, edge), LEADER_COLOUR))
        parts.append(_line((x_of(point.time.low), y), (x_of(point.time.high), y), colour))
        parts.append(f'<circle cx="{x:.0f}" cy="{y:.0f}" r="5" fill="{colour}"/>')
        parts.append(_text(label_x, label_y + 4, label, extra=f'fill="{colour}"'))
    return "\n".join([*parts, "</svg>", ""])


def measure(settings: Settings, output: Path) -> None:
    if not output.parent.is_dir():
        raise BenchmarkError(f"no such folder: {output.parent}")
    times = programs.measure(settings)
    baseline = next(iter(settings.allocators))
    points = []
    for label, env in settings.allocators.items():
        progress(f"mistakes under {label}")
        points.append(Point(label, tables.mean_ratio(times, label, baseline), *_count_stopped(env)))
    tables.print_table(
        [f"of {points[0].cases} heap mistakes", "stopped", "at once"],
        ([point.label, str(point.stopped), str(point.at_once)] for point in points),
    )
    output.write_text(draw(points))
