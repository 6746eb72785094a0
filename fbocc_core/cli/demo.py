"""`fbocc demo`."""

from contextlib import closing
from itertools import count
from pathlib import Path
from typing import Annotated

import typer

from fbocc_core.cli.run import conclude
from fbocc_core.cli.shared import Overwrite, Weights, progress, refuse_to_overwrite


def command(
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The video. By default demo.mp4, or else demo-2.mp4, and so on."),
    ] = None,
    frames: Annotated[int, typer.Option(min=1, max=600, help="The drive's length, at 10 Hz.")] = 80,
    weights: Weights = None,
    overwrite: Overwrite = False,
) -> None:
    """Make a video, and a still picture, of a simulated drive through the pipeline."""
    from fbocc_core.config.loading import load_config
    from fbocc_core.frame import Frame
    from fbocc_core.labels.archive import write_whole
    from fbocc_core.offline import runner
    from fbocc_core.offline.film import result_video
    from fbocc_core.pipeline import Pipeline
    from fbocc_core.result import Result
    from fbocc_core.sim.drive import DemoSource
    from fbocc_core.viz.slices import png_bytes

    video = out or (Path("demo.mp4") if overwrite else _unused_name())
    still = video.parent / f"{video.stem}.png"
    for path in (video, still):
        refuse_to_overwrite(path, overwrite)
    config = load_config(overrides={"model.weights": weights})
    pipeline, numbers = Pipeline.from_config(config), count()

    def film_with_still(frame: Frame, result: Result) -> None:
        picture = film(frame, result)
        if next(numbers) == frames // 2:
            write_whole(still, png_bytes(picture))

    with (
        result_video(video, config) as film,
        closing(runner.read_ahead(DemoSource(frames))) as drive,
        closing(progress(drive, "Driving", frames)) as counted,
    ):
        tally = runner.run(counted, pipeline, [film_with_still])
    conclude(tally, video, still)


def _unused_name() -> Path:
    videos = (Path(f"demo-{number}.mp4" if number > 1 else "demo.mp4") for number in count(1))
    return next(video for video in videos if not video.exists() and not video.with_suffix(".png").exists())
