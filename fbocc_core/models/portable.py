"""Forms of our sums for export, made of gathers. TensorRT has no scatter that adds without a plugin."""

import torch
from torch import Tensor
from torch.nn import functional

exporting = torch.compiler.is_compiling
_GRAIN = 64  # multiples of 1/64 add up exactly in float32, as far as 2^18


def gathered_sums(table: Tensor, index: Tensor, weights: Tensor, counts: Tensor | None) -> Tensor:
    """`blocks.weighted_sums`. Entries beyond the counts' total are ignored."""
    terms = table.index_select(0, index.flatten()) * weights.reshape(-1, 1)
    if counts is None:
        return terms.view(-1, index.shape[-1], table.shape[1]).sum(1)
    # A sum is the difference of two running totals. One total alone would lose too much to rounding.
    terms, bounds = functional.pad(terms, (0, 0, 1, 0)), functional.pad(counts.cumsum(0), (1, 0))
    coarse = (terms * _GRAIN).round() / _GRAIN
    first, second = (part.cumsum(0).index_select(0, bounds) for part in (coarse, terms - coarse))
    return (first[1:] - first[:-1]) + (second[1:] - second[:-1])


def owners(counts: Tensor, total: int) -> Tensor:
    """For entries that are listed group by group, each one's group."""
    if not exporting():
        return torch.repeat_interleave(counts, output_size=total)
    ends, entries, last = counts.cumsum(0), torch.arange(total, device=counts.device), len(counts) - 1
    groups = torch.zeros_like(entries)
    for bit in reversed(range(last.bit_length())):  # a binary search
        later = (groups + 2**bit).clamp(max=last)
        groups = torch.where(ends.index_select(0, later - 1) <= entries, later, groups)
    return groups
