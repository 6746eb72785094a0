"""The HTML report: one file, with no script and nothing to fetch."""

import base64
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from importlib.resources import files
from string import Template

import numpy as np

from fbocc_core.classes import CLASS_COUNT, COLOURS, FREE, NAMES
from fbocc_core.evaluation import tables
from fbocc_core.evaluation.charts import Line, line_chart
from fbocc_core.evaluation.scores import Scores, printable
from fbocc_core.evaluation.scoring import Scored, Totals
from fbocc_core.viz.slices import ERROR_COLOURS, error_view, height_slice, png_bytes, top_view

REPORT_FILE = "index.html"
_SLICE_HEIGHTS = (0.0, 0.4, 1.2, 2.0, 3.6)  # metres: the road, kerbs, cars, heads, branches
_CURVES = {"miou": ("mIoU", "#0072b2"), "occupied_iou": ("Occupied IoU", "#d55e00")}


def _css(colour: Iterable[int]) -> str:
    return f"rgb({', '.join(map(str, colour))})"


_CLASS_COLOURS = {name: _css(colour) for name, colour in zip(NAMES[:CLASS_COUNT], COLOURS, strict=False)}


def render_report(scores: Scores, totals: Totals, earlier: Scores | None) -> str:
    page = Template(files(__package__).joinpath("report.html").read_text(encoding="utf-8"))
    context = scores.context
    return page.substitute(
        prediction=escape(context["prediction"]),
        subtitle=escape(f"against {context['truth']}, {scores.frames:,} frames, mask: {context['mask']}"),
        remarks="".join(f'<p class="remark">{escape(text)}</p>' for text in tables.remarks(scores, earlier)),
        headlines=_headlines(scores, earlier),
        classes=_class_table(scores, earlier),
        curves=_curves(scores, earlier),
        ranges=_table(tables.range_table(scores)),
        key=_key(_CLASS_COLOURS),
        error_key=_key({name: _css(colour) for name, colour in ERROR_COLOURS.items()}),
        slices="".join(_frame_title(frame) + _top_views(frame) + _slices(frame) for frame in totals.shown),
        worst="".join(
            f"{_frame_title(frame)}{_top_views(frame)}"
            f"<details><summary>Height slices</summary>{_slices(frame)}</details>"
            for frame in totals.worst
        ),
        context=_table(tables.context_table(scores, earlier)),
    )


def _trend(change: str, lower_is_better: bool = False) -> str:
    if change in ("-", "0.00"):
        return change
    return (
        f'<span class="{"better" if change.startswith("+") != lower_is_better else "worse"}">{change}</span>'
    )


def _headlines(scores: Scores, earlier: Scores | None) -> str:
    cards = []
    for name, score, *comparison in tables.headline_table(scores, earlier).rows:
        before, change = comparison or ("-", "-")
        since = "" if change == "-" else f"{_trend(change, name.startswith('Flicker'))} from {before}"
        cards.append(f"<div>{escape(name)}<b>{score}</b>{since}</div>")
    return "".join(cards)


def _table(table: tables.Table, escaped: bool = False) -> str:
    head = "".join(f"<th>{escape(name)}</th>" for name in table.head)
    rows = ("".join(f"<td>{cell if escaped else escape(cell)}</td>" for cell in row) for row in table.rows)
    return f"<table><tr>{head}</tr>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>"


def _class_table(scores: Scores, earlier: Scores | None) -> str:
    table, rows = tables.class_table(scores, earlier), []
    for name, *cells in table.rows:
        style = f"width: {scores.iou[name] or 0:.1f}%; background: {_CLASS_COLOURS.get(name, '#e6e8ec')}"
        if earlier:
            cells[-1] = _trend(cells[-1])
        rows.append([escape(name), f'<div class="bar"><div style="{style}"></div></div>', *cells])
    return _table(tables.Table([table.head[0], "", *table.head[1:]], rows), escaped=True)


def _key(colours: Mapping[str, str]) -> str:
    entries = (
        f'<span><i style="background: {colour}"></i>{escape(name)}</span>' for name, colour in colours.items()
    )
    return f'<p class="key">{"".join(entries)}</p>'


def _chart(title: str, lines: Sequence[Line], ticks: Sequence[str], axis: str) -> str:
    key = _key({line.name: line.colour for line in lines if not line.dashed})
    return f"<div><h3>{title}</h3>{line_chart(lines, ticks, axis)}{key}</div>"


def _curves(scores: Scores, earlier: Scores | None) -> str:
    bands = [f"{band.from_m} to {band.to_m}" for band in scores.by_range]
    overall = [
        Line(name, colour, [getattr(band, key) for band in run.by_range], dashed=run is earlier)
        for run in filter(None, (earlier, scores))
        for key, (name, colour) in _CURVES.items()
    ]
    by_class = [
        Line(name, colour, [band.iou[name] for band in scores.by_range])
        for name, colour in _CLASS_COLOURS.items()
        if scores.iou[name] is not None
    ]
    axis = "metres from the vehicle"
    title = "Overall, with the earlier run dashed" if earlier else "Overall"
    return _chart(title, overall, bands, axis) + _chart("IoU by class", by_class, bands, axis)


def _frame_title(frame: Scored) -> str:
    facts = f"mIoU {frame.miou:.1f}, occupied IoU {frame.occupied_iou:.1f}".replace("nan", "-")
    return f"<h3>{escape(printable(str(frame.key)))} <small>{facts}</small></h3>"


def _figure(picture: np.ndarray, caption: str) -> str:
    data = base64.b64encode(png_bytes(picture)).decode()
    image = f'<img alt="{caption}" src="data:image/png;base64,{data}">'
    return f"<figure>{image}<figcaption>{caption}</figcaption></figure>"


def _masked(frame: Scored) -> list[np.ndarray]:
    """The truth and the prediction as far as they are scored."""
    return [np.where(frame.view.mask, labels, FREE) for labels in (frame.view.truth, frame.view.prediction)]


def _top_views(frame: Scored) -> str:
    truth, prediction = _masked(frame)
    pictures = {
        "Truth": top_view(truth),
        "Prediction": top_view(prediction),
        "Errors": error_view(truth, prediction),
    }
    return f'<div class="row">{"".join(_figure(picture, name) for name, picture in pictures.items())}</div>'


def _slices(frame: Scored) -> str:
    grid, rows = frame.grid, []
    floor, size = grid.origin[2], grid.voxel_size
    layers = sorted(
        {min(max(int((height - floor) / size), 0), grid.shape[2] - 1) for height in _SLICE_HEIGHTS}
    )
    for name, labels in zip(("Truth", "Prediction"), _masked(frame), strict=True):
        figures = (
            _figure(height_slice(labels, z), f"{name}, {floor + (z + 0.5) * size:.1f} m") for z in layers
        )
        rows.append(f'<div class="row">{"".join(figures)}</div>')
    return "".join(rows)
