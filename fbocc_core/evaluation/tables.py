"""The scores as tables of text, which the terminal and the report both show."""

from typing import NamedTuple

from rich import box
from rich.console import Console
from rich.table import Table as RichTable

from fbocc_core.evaluation.scores import Score, Scores, printable


class Table(NamedTuple):
    head: list[str]
    rows: list[list[str]]


def number(score: Score) -> str:
    return "-" if score is None else f"{score:.2f}"


def change(now: Score, before: Score) -> str:
    if now is None or before is None:
        return "-"
    return f"{now - before:+.2f}" if abs(now - before) >= 0.005 else "0.00"


def headline_table(scores: Scores, earlier: Scores | None) -> Table:
    rows = [[name, number(score)] for name, score in scores.headlines().items()]
    table = Table(["Metric", "%"], rows)
    return _compared(table, scores.headlines(), earlier.headlines()) if earlier else table


def class_table(scores: Scores, earlier: Scores | None) -> Table:
    rays = scores.ray_iou
    rows = [
        [name, number(iou), number(scores.boundary.iou[name]), number(rays.of_class(name) if rays else None)]
        for name, iou in scores.iou.items()
    ]
    table = Table(["Class", "IoU", "At boundaries", "RayIoU"], rows)
    return _compared(table, scores.iou, earlier.iou, "Earlier IoU") if earlier else table


def range_table(scores: Scores) -> Table:
    rows = [
        [f"{band.from_m} to {band.to_m} m", number(band.miou), number(band.occupied_iou), f"{band.voxels:,}"]
        for band in scores.by_range
    ]
    return Table(["Range", "mIoU", "Occupied IoU", "Voxels"], rows)


def context_table(scores: Scores, earlier: Scores | None) -> Table:
    runs = [scores, earlier] if earlier else [scores]
    names = dict.fromkeys(name for run in runs for name in run.context)
    rows = [[printable(name), *(printable(run.context.get(name, "-")) for run in runs)] for name in names]
    return Table(["Context", "This run", "Earlier"][: 1 + len(runs)], rows)


def remarks(scores: Scores, earlier: Scores | None) -> list[str]:
    return [printable(remark) for remark in scores.notes + (scores.differences(earlier) if earlier else [])]


def print_scores(scores: Scores, earlier: Scores | None) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    context = context_table(scores, earlier)
    for table in (
        context,
        class_table(scores, earlier),
        range_table(scores),
        headline_table(scores, earlier),
    ):
        shown = RichTable(box=box.SIMPLE_HEAD, pad_edge=False)
        for index, name in enumerate(table.head):
            shown.add_column(
                name, justify="right" if index and table is not context else "left", overflow="fold"
            )
        for row in table.rows:
            shown.add_row(*row)
        console.print(shown)
    for remark in remarks(scores, earlier):
        console.print(remark, soft_wrap=True)


def _compared(table: Table, now: dict[str, Score], before: dict[str, Score], title: str = "Earlier") -> Table:
    rows = [[*row, number(before.get(row[0])), change(now[row[0]], before.get(row[0]))] for row in table.rows]
    return Table([*table.head, title, "Change"], rows)
