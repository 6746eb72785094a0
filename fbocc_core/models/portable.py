"""Forms of our sums for export, made of gathers. TensorRT has no scatter that adds without a plugin."""

import torch
from torch import Tensor
from torch.nn import functional

exporting = torch.compiler.is_compiling
_GRAIN = 64  # multiples of 1/64 add up exactly in float32, as far as 2^18


def by_kernel(tensor: Tensor) -> bool:
    """Whether a Numba kernel may stand in for tensor operations."""
    return tensor.is_cpu and not (torch.is_grad_enabled() or exporting())


def gathered_sums(table: Tensor, index: Tensor, weights: Tensor, counts: Tensor | None) -> Tensor:
    """`sums.weighted_sums`. Entries beyond the counts' total are ignored."""
    terms = table.index_select(0, index.flatten()) * weights.reshape(-1, 1)
    if counts is None:
        return terms.view(-1, index.shape[-1], table.shape[1]).sum(1)
    return _sums(terms, counts)


def _sums(terms: Tensor, counts: Tensor) -> Tensor:
    # A sum is the difference of two running totals. One total alone would lose too much to rounding.
    terms, bounds = functional.pad(terms, (0, 0, 1, 0)), functional.pad(counts.cumsum(0), (1, 0))
    coarse = (terms * _GRAIN).round() / _GRAIN
    first, second = (part.cumsum(0).index_select(0, bounds) for part in (coarse, terms - coarse))
    return (first[1:] - first[:-1]) + (second[1:] - second[:-1])


def sums_by_cell(entries: Tensor, listed: Tensor) -> Tensor:
    """`entries` has a row for each True in the mask (cells, places), in order."""
    return _sums(entries, listed.long().sum(1))


def owners(counts: Tensor, total: int) -> Tensor:
    """For entries that are listed group by group, each one's group. Any beyond the counts get the last."""
    if not exporting():
        entries = torch.arange(total, device=counts.device)
        return torch.searchsorted(counts.cumsum(0), entries, right=True).clamp(max=len(counts) - 1)
    ends, entries, last = counts.cumsum(0), torch.arange(total, device=counts.device), len(counts) - 1
    groups = torch.zeros_like(entries)
    for bit in reversed(range(last.bit_length())):  # a binary search
        later = (groups + 2**bit).clamp(max=last)
        groups = torch.where(ends.index_select(0, later - 1) <= entries, later, groups)
    return groups
