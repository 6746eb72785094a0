"""Showing each batch several times, since a GPU learns faster than its machine prepares samples."""

from collections.abc import Iterable, Iterator

import numpy as np
import torch
from lightning.pytorch.utilities import move_data_to_device

from fbocc_core.training.samples import Batch

_CPU_BYTES = 10**9


def repeated(batches: Iterable[Batch], times: int, device: torch.device) -> Iterator[Batch]:
    """The repeats wait on the device, in up to a third of its memory, and come in random order."""
    room = torch.cuda.mem_get_info(device)[1] // 3 if device.type == "cuda" else _CPU_BYTES
    rng, waiting = np.random.default_rng(0), list[Batch]()
    for count, fresh in enumerate(batches):
        fresh = move_data_to_device(fresh, device)
        yield fresh
        waiting += [fresh] * (times - 1)
        # The queue starts short and grows, so that the first steps need not wait for it.
        while len(waiting) > min(room // _size(fresh), count):
            yield waiting.pop(rng.integers(len(waiting)))


def _size(batch: Batch) -> int:
    parts = (batch.inputs, batch.targets, *(inputs for inputs, _ in batch.pasts))
    return sum(tensor.nbytes for part in parts for tensor in part)
