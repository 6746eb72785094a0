"""The average of several networks, and of mirrored and scaled copies of the scene."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch

from fbocc_core.classes import CLASS_COUNT, STATE_OCCUPIED, STATE_UNKNOWN
from fbocc_core.frame import Frame
from fbocc_core.geometry.resample import resample
from fbocc_core.models.observation import Similarity, decode_photos
from fbocc_core.models.predictor import History, NetworkPredictor
from fbocc_core.result import Measurement, Prediction

# Changes of the scene with their weights. The first changes nothing.
AUGMENTED = tuple(
    (Similarity(np.eye(4), scale, mirror), weight)
    for scale, weight in ((1.0, 1.0), (0.9, 0.5), (1.1, 0.8))
    for mirror in (False, True)
)


class AveragingPredictor:
    def __init__(self, members: Sequence[NetworkPredictor], augment: bool) -> None:
        self.members, self.changes = members, AUGMENTED if augment else AUGMENTED[:1]
        self.name = " + ".join(member.name for member in members) + (", augmented" if augment else "")
        self.cameras_may_clear = all(member.cameras_may_clear for member in members)

    def predict(
        self, frame: Frame, measurement: Measurement, history: list[History] | None
    ) -> tuple[Prediction, list[History]]:
        grid, earlier, histories = measurement.grid, iter(history or ()), []
        numbers = np.arange(grid.voxel_count).reshape(grid.shape)
        occupied, total, passes = (
            np.zeros(grid.voxel_count, np.float32),
            np.zeros(grid.voxel_count, np.float32),
            [],
        )
        with torch.inference_mode():
            for member in self.members:
                photos = decode_photos(frame, member.network.architecture.image_size)
                for change, weight in self.changes:
                    state = resample(
                        measurement.state, grid, grid, np.linalg.inv(change.matrix), STATE_UNKNOWN
                    )
                    changed = Measurement(grid, tuple(map(change.scan, measurement.scans)), state)
                    pose = change.pose(frame.world_from_ego)
                    glance = partial(member.glance, tuple(map(change.photo, photos)), grid)
                    encoded, own = member.encode(frame, pose, changed, glance, next(earlier, ()))
                    decoded = member.decode(encoded)
                    histories.append(own)
                    places = resample(numbers, grid, grid, change.matrix, -1).ravel()
                    weights = (places >= 0) * np.float32(weight)
                    share = weights * decoded.occupancy.sigmoid().cpu().numpy().ravel()[places]
                    occupied, total = occupied + share, total + weights
                    passes.append((decoded.classes, places, share))
            probability = occupied / total
            wanted = np.flatnonzero((probability >= 0.5) | (measurement.state.ravel() == STATE_OCCUPIED))
            votes = np.zeros((len(wanted), CLASS_COUNT), np.float32)
            for scores, places, share in passes:
                theirs = torch.from_numpy(places[wanted].clip(0)).to(scores.hits.device)
                votes += share[wanted, None] * scores.at(theirs).softmax(1).cpu().numpy()
        classes = np.zeros(grid.voxel_count, np.uint8)
        classes[wanted] = votes.argmax(1)
        return Prediction(probability.reshape(grid.shape), classes.reshape(grid.shape)), histories
