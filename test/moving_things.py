"""How well labels tell moving things from static ones, judged by boxes that the labeller never saw."""

from collections import Counter

import numpy as np

from fbocc_core.config import Config
from fbocc_core.geometry.grid import Grid
from fbocc_core.geometry.poses import relative, transform
from fbocc_core.mapping.prepare import prepare


def moving_boxes(frames, number):
    """Those that go faster than 0.3 m/s."""
    frame, other = frames[number], frames[number + 1 if number + 1 < len(frames) else number - 1]
    later = {box.track: other.world_from_ego @ box.ego_from_box[:, 3] for box in other.boxes}
    for box in frame.boxes:
        here = frame.world_from_ego @ box.ego_from_box[:, 3]
        if np.linalg.norm(later.get(box.track, here) - here) > 0.3e-9 * abs(other.stamp_ns - frame.stamp_ns):
            yield box


def on_moving_things(frames, number, points):
    moving = np.zeros(len(points), bool)
    for box in moving_boxes(frames, number):
        local = transform(np.linalg.inv(box.ego_from_box), points)
        moving |= (np.abs(local) <= np.divide(box.size, 2) + np.array([0.1, 0.1, 0])).all(axis=1)
    return moving


def voxel_sets(frames, numbers):
    """For these frames, the voxels that each kind of return hits, over every scan within 5 s."""
    grid, clouds = Grid(), [prepare(frame, Config())[0].points for frame in frames]
    moving = [on_moving_things(frames, number, points) for number, points in enumerate(clouds)]
    for number in numbers:
        now, hit = frames[number], np.zeros((3, grid.voxel_count), bool)
        for frame, points, moves in zip(frames, clouds, moving, strict=True):
            if abs(frame.stamp_ns - now.stamp_ns) <= 5e9:
                voxels, inside = grid.locate(
                    transform(relative(now.world_from_ego, frame.world_from_ego), points)
                )
                hit[moves[inside].astype(int), voxels] = True
        hit[2, grid.locate(clouds[number])[0]] = True
        kinds = {"trail": hit[1] & ~hit[0] & ~hit[2], "static": hit[0], "present": hit[2]}
        yield {kind: np.flatnonzero(mask) for kind, mask in kinds.items()}


def kept_percent(sets, occupied):
    """Of each kind of voxel, pooled over the frames."""
    kept, total = Counter(), Counter()
    for kinds, grid in zip(sets, occupied, strict=True):
        for kind, voxels in kinds.items():
            kept[kind] += int(grid.reshape(-1)[voxels].sum())
            total[kind] += len(voxels)
    return {kind: 100 * kept[kind] / max(total[kind], 1) for kind in total}
