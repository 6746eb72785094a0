"""Sixteen past volumes, each warped anew in every frame, fused with the present one."""

from collections.abc import Iterable, Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional

from fbocc_core.models.blocks import ConvNorm, conv, rows
from fbocc_core.models.device import large_empty
from fbocc_core.models.portable import exporting
from fbocc_core.models.r50.sizes import CELLS, LAYERS, SIDE, SLOTS, WIDTH
from fbocc_core.models.sums import weighted_sums


class HistoryFusion(nn.Module):
    """Volumes are rows (cells, channels). They are stored after `embed`, which commutes with the warp."""

    def __init__(self) -> None:
        super().__init__()
        self.embed = conv(3, WIDTH, WIDTH, 1, bias=False)
        self.bias, self.per_second = nn.Parameter(torch.empty(WIDTH)), nn.Parameter(torch.empty(WIDTH))
        self.join = ConvNorm(3, (SLOTS + 1) * WIDTH, WIDTH, 1)
        self.slabs = 1  # a CPU takes the joined volumes in pieces that fit its cache

    def forward(
        self, present: Tensor, past: Iterable[Tensor], motion: Tensor, ages: Tensor, keep: bool
    ) -> tuple[Tensor, list[Tensor]]:
        """The fused volume and, if they are to be kept, the present volume and the warped ones."""
        biases = (self.bias + ages.unsqueeze(1) * self.per_second).flatten().to(present.dtype)
        tables = list(zip(*(table.chunk(self.slabs) for table in warp_table(motion)), strict=True))
        warped = (_warp(volume, tables) for volume in past)
        volumes = [present, *(self._whole(pieces, present) for pieces in warped)] if keep else []
        in_pieces = [volume.chunk(self.slabs) for volume in volumes or [present]]
        slabs = zip(*in_pieces, *warped, strict=True)
        fused = (rows(self.join(as_volume(torch.cat(slab, 1).add_(biases).relu_()))) for slab in slabs)
        return as_volume(self._whole(fused, present)), volumes

    def _whole(self, pieces: Iterator[Tensor], like: Tensor) -> Tensor:
        """Joined as they come: pieces that wait would pin the freed blocks between them."""
        if self.slabs == 1:
            return next(pieces)
        whole = large_empty(like.shape, like.dtype)
        for place, piece in zip(whole.chunk(self.slabs), pieces, strict=True):
            place.copy_(piece)
        return whole


def _warp(volume: Tensor, tables: Iterable[tuple[Tensor, ...]]) -> Iterator[Tensor]:
    for cells, weights in tables:
        if exporting():
            yield weighted_sums(volume, cells, weights)
        else:  # in the volume's own precision, which saves converting all of it
            yield functional.embedding_bag(
                cells, volume, mode="sum", per_sample_weights=weights.to(volume.dtype)
            )


def as_volume(cells: Tensor) -> Tensor:
    return cells.view(1, -1, LAYERS, SIDE, cells.shape[1]).movedim(-1, 1)


def warp_table(motion: Tensor) -> tuple[Tensor, Tensor]:
    """Trilinear, with zeros outside. `motion` (3, 4) maps a present cell's (x, y, z) index to a past one."""
    cell = torch.arange(CELLS.voxel_count, device=motion.device)
    own = torch.stack([cell % SIDE, cell // (LAYERS * SIDE), cell // SIDE % LAYERS]).float()
    places = (motion[:, :3, None] * own).sum(1) + motion[:, 3:]  # a matrix product may run in less precision
    cells, weights = torch.zeros_like(cell)[None], torch.ones_like(places[:1])
    for place, size, stride in zip(places, CELLS.shape, (1, LAYERS * SIDE, SIDE), strict=True):
        ends = torch.stack([place.floor(), place.floor() + 1])
        inside = ends.clamp(0, size - 1)
        shares = (1 - (place - ends).abs()) * (inside == ends)
        cells = (cells.unsqueeze(1) + inside.long() * stride).flatten(0, 1)
        weights = (weights.unsqueeze(1) * shares).flatten(0, 1)
    return cells.t().contiguous(), weights.t().contiguous()
