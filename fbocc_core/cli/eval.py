"""`fbocc eval`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated, Literal

import typer

from fbocc_core.cli.shared import (
    AnnotationsPath,
    ConfigPath,
    JsonPath,
    Overwrite,
    Split,
    progress,
    refuse_to_overwrite,
)


def command(
    truth: Annotated[Path, typer.Argument(metavar="TRUTH", help="A folder of labels, such as Occ3D's gts.")],
    prediction: Annotated[
        Path, typer.Argument(metavar="PREDICTION", help="What `fbocc run` wrote, or a bag of ~/voxels.")
    ],
    mask: Annotated[Literal["camera", "lidar", "none"], typer.Option(help="Which voxels count.")] = "camera",
    json_path: JsonPath = None,
    report: Annotated[
        Path | None, typer.Option(metavar="DIR", file_okay=False, help="Write an HTML report.")
    ] = None,
    compare: Annotated[Path | None, typer.Option(help="An earlier --json or --report.")] = None,
    show: Annotated[
        list[str] | None, typer.Option(metavar="SEQUENCE/FRAME", help="Picture it in the report. Repeatable.")
    ] = None,
    rays: Annotated[bool, typer.Option(help="RayIoU, which takes most of the time.")] = True,
    split: Split = None,
    partial: Annotated[
        bool, typer.Option("--partial", help="Score only the sequences that PREDICTION has.")
    ] = False,
    annotations: AnnotationsPath = None,
    source: Annotated[Path | None, typer.Option(help="The recording, for stamps and poses.")] = None,
    config_path: ConfigPath = None,
    topic: Annotated[str | None, typer.Option(help="The bag's voxel topic, if it has several.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Score predictions against labels."""
    from fbocc_core.config.loading import load_config
    from fbocc_core.evaluation.plan import Request, make_plan
    from fbocc_core.evaluation.scores import SCORES_FILE, read_scores, summarise
    from fbocc_core.evaluation.scoring import add_up, score_frames
    from fbocc_core.evaluation.tables import print_scores
    from fbocc_core.labels.archive import write_whole
    from fbocc_core.sources.opening import open_source

    for path in (json_path, report):
        refuse_to_overwrite(path, overwrite)
    earlier = read_scores(compare) if compare else None
    config = load_config(config_path)
    recording = open_source(source, config, boxes=False) if source else None
    plan = make_plan(Request(truth, prediction, split, partial, annotations, recording, topic, rays))
    shown = plan.keys_named(show) if show else [plan.keys[len(plan.keys) // 2]]
    with closing(progress(score_frames(plan.jobs, mask), "Scoring", len(plan.keys))) as frames:
        totals = add_up(frames, shown)
    scores = summarise(totals, mask, plan.context, rays)
    print_scores(scores, earlier)
    for path in filter(None, (json_path, report and report / SCORES_FILE)):
        write_whole(path, scores.model_dump_json(indent=1).encode())
    if report:
        from fbocc_core.evaluation.report import REPORT_FILE, render_report

        write_whole(report / REPORT_FILE, render_report(scores, totals, earlier).encode())
        typer.echo(f"Wrote {report / REPORT_FILE}")
