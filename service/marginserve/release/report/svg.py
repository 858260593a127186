"""Just enough plotting for the report, as inline SVG. A plotting library would take longer to import than
most models take to train.

Everything is placed by percentages, so a plot takes the width that it is given while its text keeps its size.
"""

import math
from collections.abc import Sequence

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

from marginserve.core.matrix import Floats

# For the classes, as on the service's page.
COLOURS = ("#2563eb", "#ea580c", "#059669", "#c026d3", "#ca8a04", "#0891b2", "#dc2626", "#65a30d", "#7c3aed", "#64748b")
GOLDEN_ANGLE = 137.5
# For lines that stand for no class.
OTHER_COLOURS = ("#1e293b", "#db2777")
MAX_TICKS = 7
X_CHARACTERS = 34  # What a phone has room for under a plot.


def colour(position: int) -> str:
    if position < len(COLOURS):
        return COLOURS[position]
    return f"hsl({position * GOLDEN_ANGLE % 360:g} 65% {55 if position % 2 else 28}%)"


class Plot:
    def __init__(self, x_range: Sequence[float], y_range: Sequence[float], x_title: str, y_title: str) -> None:
        self._low = np.array([x_range[0], y_range[0]], dtype=float)
        self._span = np.array([x_range[1], y_range[1]]) - self._low
        self._span[self._span <= 0] = 1
        self._titles = x_title, y_title
        self._paths: list[Markup] = []
        self._dots: list[Markup] = []

    def path(self, lines: Sequence[ArrayLike], style: str, fill: str = "none", stroke: str = "currentColor") -> None:
        """Each line is a list of (x, y). `style` is a class of the page's style sheet."""
        moves = " ".join("M" + " ".join(f"{x:.2f},{y:.2f}" for x, y in self._place(line)) for line in lines)
        self._paths.append(Markup('<path class="{}" fill="{}" stroke="{}" d="{}"/>').format(style, fill, stroke, moves))

    def dots(self, points: ArrayLike, style: str, radius: float, fill: str = "none") -> None:
        circles = "".join(f'<circle cx="{x:.1f}%" cy="{y:.1f}%" r="{radius}"/>' for x, y in self._place(points))
        self._dots.append(Markup('<g class="{}" fill="{}">{}</g>').format(style, fill, Markup(circles)))

    def render(self, description: str, whole_x: bool = False, whole_y: bool = False) -> Markup:
        x_ticks = ticks(self._low[0], self._span[0], whole_x, X_CHARACTERS)
        y_ticks = ticks(self._low[1], self._span[1], whole_y)
        grid = []
        for value, text in x_ticks.items():
            x = f"{self._place([value, 0])[0, 0]:.2f}%"
            grid.append(f'<line x1="{x}" x2="{x}" y2="100%"/><text class="x" x="{x}" y="100%" dy="17">{text}</text>')
        for value, text in y_ticks.items():
            y = f"{self._place([0, value])[0, 1]:.2f}%"
            grid.append(f'<line x2="100%" y1="{y}" y2="{y}"/><text class="y" x="-6" y="{y}" dy="4">{text}</text>')
        return Markup(
            '<div class="plot" role="img" aria-label="{description}" style="--left: {left}ch; --right: {right}ch">'
            "<p>&uarr; <bdi>{y_title}</bdi></p><div><svg>{grid}"
            '<svg viewBox="0 0 100 100" preserveAspectRatio="none">{paths}</svg>{dots}</svg></div>'
            "<p><bdi>{x_title}</bdi> &rarr;</p></div>"
        ).format(
            description=description,
            left=max(map(len, y_ticks.values()), default=0) + 1,
            right=max(map(len, x_ticks.values()), default=0) / 2,
            x_title=self._titles[0],
            y_title=self._titles[1],
            grid=Markup("".join(grid)),
            paths=Markup().join(self._paths),
            dots=Markup().join(self._dots),
        )

    def _place(self, points: ArrayLike) -> Floats:
        shares = (np.asarray(points, dtype=float).reshape(-1, 2) - self._low) / self._span
        placed: Floats = shares * [100, -100] + [0, 100]
        return placed


def ticks(low: float, span: float, whole: bool, characters: float = math.inf) -> dict[float, str]:
    """Round values with their labels: as many as fit, each with the digits that tell it from the next."""
    finest = math.floor(math.log10(span / MAX_TICKS))
    found: dict[float, str] = {}
    for power, factor in ((power, factor) for power in range(finest, finest + 3) for factor in (1, 2, 5)):
        step = max(factor * 10.0**power, whole)
        counts = range(math.ceil(low / step - 1e-9), math.floor((low + span) / step + 1e-9) + 1)
        found = {count * step: _label(count * step, step) for count in counts}
        if len(found) <= MAX_TICKS and sum(len(text) + 2 for text in found.values()) <= characters:
            break
    return found


def _label(value: float, step: float) -> str:
    last_place = math.floor(math.log10(step) + 1e-9)
    if -5 <= last_place <= 4:
        return f"{value:.{max(0, -last_place)}f}"
    digits = math.floor(math.log10(abs(value)) + 1e-9) - last_place if value else 0
    return np.format_float_scientific(value, digits, trim="-", exp_digits=1).replace("+", "") if value else "0"
