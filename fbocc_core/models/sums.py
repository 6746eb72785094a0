"""Weighted sums of a table's rows: how both projections and the history move features."""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fbocc_core.models.portable import exporting, gathered_sums


def weighted_sums(table: Tensor, index: Tensor, weights: Tensor, counts: Tensor | None = None) -> Tensor:
    """In float32 and in a fixed order, so that runs repeat exactly.

    Each row of `index` makes one sum. With `counts`, each sum takes that many of its entries in turn,
    and entries beyond their total are ignored.
    """
    if exporting():
        return gathered_sums(table, index, weights, counts)
    if counts is None:
        starts = torch.arange(0, index.numel(), index.shape[-1], device=index.device)
    else:
        # What is left over goes into many short sums, since a GPU works through each with one thread.
        ends, rest = counts.cumsum(0), torch.arange(0, index.numel() + 1, 256, device=index.device)
        starts = torch.cat([ends - counts, (ends[-1:] + rest).clamp(max=index.numel())])
    sums = _CpuSums.apply if table.is_cpu and torch.is_grad_enabled() else _sums
    totals = sums(table.float(), index.flatten(), weights.flatten().float(), starts)
    return totals if counts is None else totals[: len(counts)]


def _sums(table: Tensor, index: Tensor, weights: Tensor, starts: Tensor) -> Tensor:
    return functional.embedding_bag(index, table, starts, mode="sum", per_sample_weights=weights)


class _CpuSums(torch.autograd.Function):
    """torch's own gradient sorts the entries first, which costs a tenth of a training step."""

    @staticmethod
    def forward(context: Any, *arguments: Tensor) -> Tensor:
        context.save_for_backward(*arguments)
        return _sums(*(tensor.detach() for tensor in arguments))

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        arrays = (tensor.detach().contiguous().numpy() for tensor in (*context.saved_tensors, *gradients))
        of_table, of_weights = map(torch.from_numpy, _gradients(*arrays))
        return of_table, None, of_weights, None


@numba.njit(cache=True, nogil=True, fastmath=True)  # fastmath lets the products add up in vectors
def _gradients(
    table: np.ndarray, index: np.ndarray, weights: np.ndarray, starts: np.ndarray, of_sums: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    of_table, of_weights = np.zeros_like(table), np.zeros_like(weights)
    for group in range(len(starts)):
        for entry in range(starts[group], starts[group + 1] if group + 1 < len(starts) else len(index)):
            row, weight, total = np.uint64(index[entry]), weights[entry], np.float32(0)
            for k in range(table.shape[1]):
                total += table[row, k] * of_sums[group, k]
                of_table[row, k] += weight * of_sums[group, k]
            of_weights[entry] = total
    return of_table, of_weights
