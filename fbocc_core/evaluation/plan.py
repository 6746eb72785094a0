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
from fbocc_core.sources.annotations import Annotations, Split, find_annotations, read_annotations
from fbocc_core.sources.bags.reader import storage_files
from fbocc_core.sources.base import Source

NO_POSES = "Put Occ3D's annotations.json beside TRUTH, or name the recording with --source."


@dataclass(frozen=True)
class Request:
    truth: Path
    prediction: Path
    split: Split | None = None
    partial: bool = False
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
    places = request.annotations, request.truth.parent if request.truth.is_file() else request.truth
    annotations = read_annotations(*places) if request.split or find_annotations(*places) else None
    truths, predictions, coverage = _files(request, annotations)
    own = {key: read_header(path) for key, path in truths.items()}
    predicted = {key: read_header(path) for key, path in (predictions or {}).items()}
    headers = _complete_headers(request, annotations, own, predicted)
    context = dict.fromkeys(("weights", "sensors", "hardware"), "not recorded")
    context |= _provenance(predicted.values())
    context |= {"prediction": str(request.prediction), "truth": str(request.truth)}
    context |= {f"truth {name}": value for name, value in _provenance(own.values()).items()}
    context |= {"split": (request.split or "all frames") + coverage}
    return Plan(list(headers), _jobs(request, truths, predictions, headers), context)


def _files(
    request: Request, annotations: Annotations | None
) -> tuple[dict[Key, Path], dict[Key, Path] | None, str]:
    """The truths, the predictions unless those are in a bag, and a remark if sequences are left out."""
    truth, prediction, coverage = request.truth, request.prediction, ""
    truths, predictions = frames.find_labels(truth), frames.find_labels(prediction)
    in_bag = not predictions and (prediction.is_file() or bool(storage_files(prediction)))
    for path, found in ((truth, truths), (prediction, predictions or in_bag)):
        if not found:
            raise InputError(f"{path} holds no <sequence>/<frame>/{FILE_NAME}. Name the folder above those.")
    wanted = list(truths)
    if request.split and annotations:
        scenes = annotations.splits[request.split]
        wanted = [Key(scene, token) for scene in scenes for token in annotations.samples[scene]]
        if not wanted:
            raise InputError(f"The split '{request.split}' has no frames.")
    if request.partial:
        wanted, coverage = _predicted_sequences(wanted, predictions)
    frames.require(wanted, truths, truth, "Name Occ3D's whole gts folder.")
    if in_bag:
        return {key: truths[key] for key in wanted}, None, coverage
    example = next(iter(predictions))
    same_level = bool(example.sequence) == bool(wanted[0].sequence)
    cure = "Predict them all, or pass --split or --partial." if same_level else "Name folders of one level."
    cure = f"It has {example}, for example. {cure}"
    frames.require(wanted, predictions, prediction, cure)
    if not request.split:
        frames.require(predictions, truths, truth, "Label them all, or choose scenes with --split.")
    return {key: truths[key] for key in wanted}, {key: predictions[key] for key in wanted}, coverage


def _predicted_sequences(wanted: list[Key], predictions: Iterable[Key]) -> tuple[list[Key], str]:
    """Whole sequences only, so that frames which a run lost are still an error."""
    every = {key.sequence for key in wanted}
    if not (both := every & {key.sequence for key in predictions}):
        raise InputError("--partial needs a folder of predictions with one of the sequences to score.")
    coverage = f", only {len(both)} of {len(every)} sequences" if both != every else ""
    return [key for key in wanted if key.sequence in both], coverage


def _complete_headers(
    request: Request,
    annotations: Annotations | None,
    own: Mapping[Key, Header],
    predicted: Mapping[Key, Header],
) -> dict[Key, Header]:
    """Occ3D's files hold no stamps or poses, so those come from the most independent place that has them."""
    full_keys = {key: Key(key.sequence or request.truth.absolute().name, key.frame) for key in own}
    recorded, headers = {}, {}
    if request.source:
        recorded = dict(frames.source_headers(request.source, {key.sequence for key in full_keys.values()}))
        cure = "Name the recording that TRUTH labels."
        frames.require(full_keys.values(), recorded, Path("--source"), cure)
    for key, full in full_keys.items():
        listed = frames.annotation_header(annotations, full) if annotations else None
        usual = Header(lidar_position=frames.NUSCENES_LIDAR) if listed else None
        headers[key] = frames.merge_headers((own[key], recorded.get(full), listed, predicted.get(key), usual))
    return frames.in_time_order(headers)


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
