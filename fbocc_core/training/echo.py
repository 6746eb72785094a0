"""Training on each batch more than once, for a GPU that is faster than the workers that feed it."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
import torch
from lightning.pytorch.utilities import move_data_to_device

from fbocc_core.training.samples import SHUFFLED_BYTES, Batch


@dataclass
class Echoes:
    """After each new batch come `repeats` - 1 recent ones, which wait on the device."""

    batches: Iterable[Batch]
    repeats: int
    device: torch.device

    def __iter__(self) -> Iterator[Batch]:
        rng, on_gpu = np.random.default_rng(0), self.device.type == "cuda"
        room = torch.cuda.get_device_properties(self.device).total_memory // 4 if on_gpu else SHUFFLED_BYTES
        recent: deque[Batch] = deque()
        for batch in self.batches:
            while recent and room < _size(batch):
                room += _size(recent.popleft())
            room -= _size(batch)
            recent.append(move_data_to_device(batch, self.device))
            yield recent[-1]
            for _ in range(self.repeats - 1):
                yield recent[rng.integers(len(recent))]


def _size(batch: Batch) -> int:
    pasts = chain.from_iterable((*inputs, *warp) for inputs, warp in batch.pasts)
    return sum(tensor.nbytes for tensor in (*batch.inputs, *batch.targets, *pasts))
