"""Which voxels the class head is asked about."""

from typing import NamedTuple

import numba
import numpy as np

from fbocc_core.classes import STATE_OCCUPIED


class Selection(NamedTuple):
    others: np.ndarray  # the flat indices to classify besides the hits
    voxels: np.ndarray  # every voxel that gets a class
    answers: np.ndarray  # for each of those, its place among the hits followed by the others


def select(wanted: np.ndarray, state: np.ndarray, hits: np.ndarray) -> Selection:
    """Where 2 x 2 columns hold nothing measured, each layer's voxels share one answer.

    Most wanted voxels are such guesses, and a guess has no finer detail to lose.
    """
    return Selection(*_select(wanted.reshape(state.shape), state, hits))


@numba.njit(cache=True, nogil=True)
def _select(
    wanted: np.ndarray, state: np.ndarray, hits: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    nx, ny, nz = state.shape
    is_hit = np.zeros(state.size, np.bool_)
    is_hit[hits] = True
    room = len(hits) + np.count_nonzero(wanted)
    others, voxels, answers = np.empty(room, np.int64), np.empty(room, np.int64), np.arange(room)
    voxels[: len(hits)], asked, count = hits, 0, len(hits)
    for x in range(0, nx, 2):
        for y in range(0, ny, 2):
            measured = False
            for corner in range(4):
                for z in range(nz):
                    measured |= state[x + corner // 2, y + corner % 2, z] == STATE_OCCUPIED
            for z in range(nz):
                shared = False
                for corner in range(4):
                    i, j = x + corner // 2, y + corner % 2
                    voxel = (i * ny + j) * nz + z
                    if wanted[i, j, z] and not is_hit[voxel]:
                        if not shared:
                            others[asked], asked, shared = voxel, asked + 1, not measured
                        voxels[count], answers[count], count = voxel, len(hits) + asked - 1, count + 1
    return others[:asked], voxels[:count], answers[:count]
