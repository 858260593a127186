"""Just enough plotting for the report, as inline SVG. A plotting library would take longer to import than
most models take to train."""

import math
from collections.abc import Sequence

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

from marginserve.core.matrix import Floats

WIDTH, HEIGHT = 560, 340
LEFT, RIGHT, TOP, BOTTOM = 58, 14, 12, 46
COLOURS = ("#2563eb", "#ea580c", "#059669", "#c026d3", "#ca8a04", "#0891b2", "#dc2626", "#65a30d", "#7c3aed", "#64748b")


def colour(position: int) -> str:
    return COLOURS[position % len(COLOURS)]


class Plot:
    def __init__(self, x_range: Sequence[float], y_range: Sequence[float], x_title: str, y_title: str) -> None:
        self._low = np.array([x_range[0], y_range[0]], dtype=float)
        self._span = np.array([x_range[1], y_range[1]]) - self._low
        self._span[self._span <= 0] = 1
        self._titles = x_title, y_title
        self._marks: list[Markup] = []

    def path(self, lines: Sequence[ArrayLike], style: str, fill: str = "none", stroke: str = "currentColor") -> None:
        """Each line is a list of (x, y). `style` is a class of the page's style sheet."""
        moves = " ".join("M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in self._place(line)) for line in lines)
        self._marks.append(Markup('<path class="{}" fill="{}" stroke="{}" d="{}"/>').format(style, fill, stroke, moves))

    def dots(self, points: ArrayLike, style: str, radius: float, fill: str = "none") -> None:
        circles = "".join(f'<circle cx="{x:.1f}" cy="{y:.1f}" r="{radius}"/>' for x, y in self._place(points))
        self._marks.append(Markup('<g class="{}" fill="{}">{}</g>').format(style, fill, Markup(circles)))

    def render(self, description: str, whole_x: bool = False) -> Markup:
        parts = []
        for value in _ticks(self._low[0], self._span[0], whole_x):
            x = self._place([[value, self._low[1]]])[0, 0]
            parts.append(f'<path class="grid" d="M{x:.1f},{TOP}V{HEIGHT - BOTTOM}"/>')
            parts.append(f'<text x="{x:.1f}" y="{HEIGHT - BOTTOM + 16}" text-anchor="middle">{value:.6g}</text>')
        for value in _ticks(self._low[1], self._span[1], False):
            y = self._place([[self._low[0], value]])[0, 1]
            parts.append(f'<path class="grid" d="M{LEFT},{y:.1f}H{WIDTH - RIGHT}"/>')
            parts.append(f'<text x="{LEFT - 6}" y="{y + 4:.1f}" text-anchor="end">{value:.6g}</text>')
        return Markup(
            '<svg viewBox="0 0 {0} {1}" role="img" aria-label="{2}">{3}{4}'
            '<text x="{5}" y="{6}" text-anchor="middle">{7}</text>'
            '<text transform="translate(12,{8}) rotate(-90)" text-anchor="middle">{9}</text></svg>'
        ).format(
            *(WIDTH, HEIGHT, description, Markup("".join(parts)), Markup("").join(self._marks)),
            *((WIDTH + LEFT) // 2, HEIGHT - 8, self._titles[0], (HEIGHT - BOTTOM) // 2, self._titles[1]),
        )

    def _place(self, points: ArrayLike) -> Floats:
        shares = (np.asarray(points, dtype=float).reshape(-1, 2) - self._low) / self._span
        placed: Floats = shares * [WIDTH - LEFT - RIGHT, TOP + BOTTOM - HEIGHT] + [LEFT, HEIGHT - BOTTOM]
        return placed


def _ticks(low: float, span: float, whole: bool) -> list[float]:
    power = 10 ** math.floor(math.log10(span / 6))
    step = max(next(power * factor for factor in (1, 2, 5, 10) if power * factor >= span / 7), whole)
    return [count * step for count in range(math.ceil(low / step), math.floor((low + span) / step) + 1)]
