"""From the paths that a user names to the jobs that score them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from fbocc_core.errors import InputError
from fbocc_core.evaluation import frames
from fbocc_core.evaluation.frames import Key
from fbocc_core.evaluation.replay import recorded_predictions
from fbocc_core.evaluation.scoring import Job
from fbocc_core.labels.files import FILE_NAME, Header, Labels, read_header
from fbocc_core.sources.bags.reader import storage_files
from fbocc_core.sources.base import Source
from fbocc_core.sources.splits import split_scenes

NO_POSES = "Put Occ3D's annotations.json beside TRUTH, or name the recording with --source."


@dataclass(frozen=True)
class Request:
    truth: Path
    prediction: Path
    split: str | None = None
    annotations: Path | None = None
    source: Source | None = None
    topic: str | None = None
    rays: bool = True


@dataclass(frozen=True)
class Plan:
    keys: list[Key]
    jobs: Iterable[Job]
    context: dict[str, str]

    def keys_named(self, names: Iterable[str]) -> list[Key]:
        by_name = {str(key): key for key in self.keys}
        try:
            return [by_name[name.strip("/")] for name in names]
        except KeyError as error:
            raise InputError(f"No frame is named {error}. Names look like {self.keys[0]}.") from None


def make_plan(request: Request) -> Plan:
    """Every frame must be on both sides. A bag's missing frames show only once its jobs have run out."""
    places = (request.truth / "annotations.json", request.truth.absolute().parent / "annotations.json")
    annotations = request.annotations or next((path for path in places if path.is_file()), None)
    truths, predictions = _files(request, annotations)
    own = {key: read_header(path) for key, path in truths.items()}
    predicted = {key: read_header(path) for key, path in (predictions or {}).items()}
    headers = _complete_headers(request, annotations, own, predicted)
    context = dict.fromkeys(("weights", "sensors", "hardware"), "not recorded")
    context |= _provenance(predicted.values())
    context |= {"prediction": str(request.prediction), "truth": str(request.truth)}
    context |= {f"truth {name}": value for name, value in _provenance(own.values()).items()}
    context |= {"split": request.split or "all frames"}
    return Plan(list(headers), _jobs(request, truths, predictions, headers), context)


def _files(request: Request, annotations: Path | None) -> tuple[dict[Key, Path], dict[Key, Path] | None]:
    """The truths, and the predictions unless those are in a bag."""
    truth, prediction = request.truth, request.prediction
    truths, predictions = frames.find_labels(truth), frames.find_labels(prediction)
    in_bag = not predictions and (prediction.is_file() or bool(storage_files(prediction)))
    for path, found in ((truth, truths), (prediction, predictions or in_bag)):
        if not found:
            raise InputError(f"{path} holds no <sequence>/<frame>/{FILE_NAME}. Name the folder above those.")
    if request.split:
        scenes = split_scenes(request.split, annotations or truth)
        wanted = [Key(scene, token) for scene, tokens in scenes.items() for token in tokens]
        if not wanted:
            raise InputError(f"The split '{request.split}' has no frames.")
        frames.require(wanted, truths, truth, "Name Occ3D's whole gts folder.")
        truths = {key: truths[key] for key in wanted}
    if in_bag:
        return truths, None
    cure = f"It has {next(iter(predictions))}, for example. Predict them all, or choose scenes with --split."
    frames.require(truths, predictions, prediction, cure)
    if not request.split:
        frames.require(predictions, truths, truth, "Label them all, or choose scenes with --split.")
    return truths, {key: predictions[key] for key in truths}


def _complete_headers(
    request: Request, annotations: Path | None, own: Mapping[Key, Header], predicted: Mapping[Key, Header]
) -> dict[Key, Header]:
    """Occ3D's files hold no stamps or poses, so those come from the most independent place that has them."""
    full_keys = {key: Key(key.sequence or request.truth.absolute().name, key.frame) for key in own}
    bare = any(header.pose is None or header.stamp_ns is None for header in own.values())
    listed = frames.annotation_headers(annotations) if annotations and bare else {}
    recorded = {}
    if request.source:
        recorded = dict(frames.source_headers(request.source, {key.sequence for key in full_keys.values()}))
        frames.require(
            full_keys.values(), recorded, Path("--source"), "Name the recording that TRUTH labels."
        )
    usual = Header(lidar_position=frames.NUSCENES_LIDAR) if listed else None
    return frames.in_time_order(
        {
            key: frames.merge_headers(
                (own[key], recorded.get(full), listed.get(full), predicted.get(key), usual)
            )
            for key, full in full_keys.items()
        }
    )


def _jobs(
    request: Request,
    truths: Mapping[Key, Path],
    predictions: Mapping[Key, Path] | None,
    headers: Mapping[Key, Header],
) -> Iterator[Job]:
    posed = all(header.pose is not None for header in headers.values())
    paths = frames.LidarPaths(headers) if posed and request.rays else None

    def job(key: Key, prediction: Labels | Path) -> Job:
        path = paths.around(key) if paths else None
        return Job(key, truths[key], prediction, headers[key].pose if posed else None, path)

    if predictions is not None:
        return (job(key, predictions[key]) for key in headers)
    stamps = {key: header.stamp_ns for key, header in headers.items() if header.stamp_ns is not None}
    if len(stamps) < len(headers):
        raise InputError(f"A bag is matched by stamp, and {request.truth} holds none. {NO_POSES}")
    return (job(*recorded) for recorded in recorded_predictions(request.prediction, stamps, request.topic))


def _provenance(headers: Iterable[Header]) -> dict[str, str]:
    """Every value that occurs, so that a folder of mixed runs shows as such."""
    values = defaultdict(set)
    for header in headers:
        for name, value in header.provenance.items():
            values[name].add(value)
    return {name: " | ".join(sorted(found)[:5]) for name, found in values.items()}
