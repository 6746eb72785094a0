"""Line charts as inline SVG."""

from collections.abc import Sequence
from html import escape
from typing import NamedTuple

_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 520, 270, 34, 30, 10, 42


class Line(NamedTuple):
    name: str
    colour: str
    scores: Sequence[float | None]  # in percent
    dashed: bool = False


def line_chart(lines: Sequence[Line], ticks: Sequence[str], axis: str) -> str:
    """Points are evenly spaced, one for each tick. An undefined score leaves a gap."""

    def x(index: int) -> float:
        return round(_LEFT + 16 + index * (_WIDTH - _LEFT - _RIGHT - 16) / max(len(ticks) - 1, 1), 1)

    def y(score: float) -> float:
        return round(_TOP + (100 - score) / 100 * (_HEIGHT - _TOP - _BOTTOM), 1)

    parts = [f'<text x="{_WIDTH / 2}" y="{_HEIGHT - 4}">{escape(axis)}</text>']
    for level in range(0, 101, 25):
        parts.append(f'<path class="rule" d="M{_LEFT} {y(level)}H{_WIDTH}"/>')
        parts.append(f'<text x="{_LEFT / 2}" y="{y(level) + 4}">{level}</text>')
    for index in range(0, len(ticks), len(ticks) // 9 + 1):
        parts.append(f'<text x="{x(index)}" y="{y(0) + 18}">{escape(ticks[index])}</text>')
    for line in lines:
        points = {
            i: (x(i), y(score)) for i, score in enumerate(line.scores[: len(ticks)]) if score is not None
        }
        path = "".join(f"{'L' if i - 1 in points else 'M'}{a} {b}" for i, (a, b) in points.items())
        dots = "".join(f'<circle cx="{a}" cy="{b}" r="3"/>' for a, b in points.values() if len(ticks) < 50)
        dashes = ' stroke-dasharray="5 4" opacity=".55"' if line.dashed else ""
        parts.append(
            f'<g fill="{line.colour}"{dashes}><title>{escape(line.name)}</title>'
            f'<path class="line" stroke="{line.colour}" d="{path}"/>{dots}</g>'
        )
    return f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img">{"".join(parts)}</svg>'
