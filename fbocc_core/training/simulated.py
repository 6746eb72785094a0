"""Clips from drives that are simulated as training goes."""

from collections.abc import Iterator

import numpy as np

from fbocc_core.sim.drive import Drive, random_plan
from fbocc_core.training.clips import Example

DRIVE_FRAMES = 6
POOL = 40  # drives kept in memory
REUSE = 4  # clips drawn for each new drive. More is faster, but shows too few things of the rare classes


class SimulatedClips:
    origin, licence = "trained on simulated drives", "Apache-2.0"
    unobserved_weight = 0.03

    def __init__(self, image_size: tuple[int, int]) -> None:
        self._image_size = image_size
        # Rough shares of the observable voxels, per thousand.
        self.class_counts = np.array([1, 2, 0.5, 3, 30, 1, 0.6, 2, 0.4, 3, 8, 150, 15, 70, 250, 200, 260])

    def draw(self, rng: np.random.Generator) -> Iterator[list[Example]]:
        pool: list[list[Example]] = []
        while True:
            pool = [*pool[1 - POOL :], self._drive(int(rng.integers(2**62)))]
            for _ in range(min(len(pool), REUSE)):
                drive = pool[rng.integers(len(pool))]
                # Many clips start late and are short, as the first frames after a reset are the hardest.
                yield drive[rng.integers(DRIVE_FRAMES) if rng.random() < 0.4 else 0 :]

    def _drive(self, seed: int) -> list[Example]:
        # Three numbers, where `fbocc simulate` seeds with two: so its drives are never trained on.
        drive = Drive(random_plan((seed, 0, 1), DRIVE_FRAMES, self._image_size), f"sim_{seed}")
        return [
            Example.of(step.frame, truth.scans, truth, self._image_size) for step, truth in drive.labelled()
        ]
