"""From fused features back to voxels."""

from itertools import pairwise

from torch import Tensor, nn

from fbocc_core.classes import STATE_OCCUPIED
from fbocc_core.models.architecture import Architecture
from fbocc_core.models.blocks import ConvNorm, Residual, conv, enlarge, from_rows, rows
from fbocc_core.models.inputs import Inputs
from fbocc_core.models.sparse import Sites, SparseConv


class Context(nn.Module):
    """A small U-Net at half resolution and below. Thin things pass by it, on the fine path."""

    def __init__(self, dims: int, width: int) -> None:
        super().__init__()
        widths = [width, width * 3 // 2, width * 2, width * 2]
        pairs = list(pairwise(widths))
        self.down = nn.ModuleList(
            nn.Sequential(ConvNorm(dims, a, b, 3, 2), Residual(dims, b, b)) for a, b in pairs
        )
        self.lateral = nn.ModuleList(conv(dims, b, a, 1, bias=False) for a, b in pairs)
        self.up = nn.ModuleList(ConvNorm(dims, a, a) for a, _ in pairs)

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for down in self.down:
            skips.append(x)
            x = down(x)
        for skip, lateral, up in zip(skips[::-1], self.lateral[::-1], self.up[::-1], strict=True):
            x = enlarge(lateral(x), skip).add_(skip)
            x = x + up(x)
        return x


class FlatDecoder(nn.Module):
    """2D, with height in the channels."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.lateral = conv(2, architecture.width, architecture.fine_width, 1, bias=False)
        self.refine = ConvNorm(2, architecture.fine_width, architecture.fine_width)

    def forward(self, coarse: Tensor, fine: Tensor, inputs: Inputs, confidence: Tensor | None) -> Tensor:
        x = enlarge(self.lateral(coarse), fine).add_(fine)
        return x + self.refine(x)


class SparseDecoder(nn.Module):
    """3D, refined only where geometry says that something may be."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        width, self.lidar = architecture.fine_width, architecture.lidar
        self.unfold = nn.ConvTranspose3d(architecture.width, width, 2, 2)
        self.convs = nn.ModuleList(SparseConv(width) for _ in range(2))
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2))

    def forward(self, coarse: Tensor, fine: Tensor, inputs: Inputs, confidence: Tensor | None) -> Tensor:
        volume = (fine + self.unfold(coarse)).relu_()
        chosen = (inputs.state == STATE_OCCUPIED) & self.lidar
        if confidence is not None:
            chosen = chosen | (enlarge(from_rows(confidence.detach().unsqueeze(1), coarse), fine)[:, 0] > 0.3)
        sites, everything = Sites(chosen), rows(volume)
        x = everything.index_select(0, sites.flat)
        for sparse_conv, norm in zip(self.convs, self.norms, strict=True):
            x = x + norm(sparse_conv(x, sites)).relu().to(x.dtype)
        return from_rows(everything.index_copy(0, sites.flat, x), volume)
