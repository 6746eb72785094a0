"""`fbocc eval`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated, Literal

import typer

from fbocc_core.cli.shared import ConfigPath, Overwrite, Split, progress, refuse_to_overwrite
from fbocc_core.errors import InputError


def command(
    truth: Annotated[Path, typer.Argument(metavar="TRUTH", help="A folder of labels, such as Occ3D's gts.")],
    prediction: Annotated[
        Path, typer.Argument(metavar="PREDICTION", help="What `fbocc run` wrote, or a bag of ~/voxels.")
    ],
    mask: Annotated[Literal["camera", "lidar", "none"], typer.Option(help="Which voxels count.")] = "camera",
    json: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the scores as JSON.")] = None,
    report: Annotated[Path | None, typer.Option(metavar="DIR", help="Write an HTML report.")] = None,
    compare: Annotated[Path | None, typer.Option(help="An earlier --json or --report.")] = None,
    show: Annotated[
        list[str] | None, typer.Option(metavar="SEQUENCE/FRAME", help="Picture it in the report. Repeatable.")
    ] = None,
    rays: Annotated[bool, typer.Option(help="RayIoU, which takes most of the time.")] = True,
    split: Split = None,
    annotations: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Occ3D's annotations.json, if not beside TRUTH.")
    ] = None,
    source: Annotated[Path | None, typer.Option(help="The recording, for stamps and poses.")] = None,
    config_path: ConfigPath = None,
    topic: Annotated[str | None, typer.Option(help="The bag's voxel topic, if it has several.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Score predictions against labels."""
    from fbocc_core.evaluation.plan import Request, make_plan
    from fbocc_core.evaluation.scores import SCORES_FILE, read_scores, summarise
    from fbocc_core.evaluation.scoring import add_up, score_frames
    from fbocc_core.evaluation.tables import print_scores
    from fbocc_core.labels.archive import write_whole

    if (json and json.is_dir()) or (report and report.is_file()):
        raise InputError("--json takes a file, and --report a folder.")
    for path in (json, report):
        refuse_to_overwrite(path, overwrite)
    earlier = read_scores(compare) if compare else None
    recording = None
    if source:
        from fbocc_core.config.loading import load_config
        from fbocc_core.sources.opening import open_source

        recording = open_source(source, load_config(config_path))
    plan = make_plan(Request(truth, prediction, split, annotations, recording, topic, rays))
    shown = plan.keys_named(show) if show else [plan.keys[len(plan.keys) // 2]]
    with closing(progress(score_frames(plan.jobs, mask), "Scoring", len(plan.keys))) as frames:
        totals = add_up(frames, shown)
    scores = summarise(totals, mask, plan.context, rays)
    print_scores(scores, earlier)
    for path in filter(None, (json, report and report / SCORES_FILE)):
        write_whole(path, scores.model_dump_json(indent=1).encode())
    if report:
        from fbocc_core.evaluation.report import REPORT_FILE, render_report

        write_whole(report / REPORT_FILE, render_report(scores, totals, earlier).encode())
        typer.echo(f"Wrote {report / REPORT_FILE}")
