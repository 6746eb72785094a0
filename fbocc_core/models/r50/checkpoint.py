"""From the published checkpoint's tensors to our network's, with every norm folded in float64."""

import pickle
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from fbocc_core.errors import InputError
from fbocc_core.models.blocks import ConvNorm
from fbocc_core.models.r50.attention import BackwardProjection
from fbocc_core.models.r50.history import HistoryFusion
from fbocc_core.models.r50.images import CALIBRATION_VALUES, DepthNet
from fbocc_core.models.r50.network import R50
from fbocc_core.models.r50.sizes import SIDE, WIDTH
from fbocc_core.models.resnet import standard_name

FILE_NAME = "fbocc-r50-cbgs_depth_16f_16x4_20e.pth"
_CURE = f"Give {FILE_NAME}, from the Model Zoo at https://github.com/NVlabs/FB-BEV."


def read_checkpoint(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"There is no file {path}. {_CURE}")
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise InputError(
            f"{path} is not a checkpoint of tensors and plain values alone, so it is not loaded. {_CURE}"
        ) from None
    except Exception as error:  # whatever its parser happens to trip over
        raise InputError(f"{path} is cut short or no checkpoint ({type(error).__name__}). {_CURE}") from None
    tensors = content.get("state_dict", content) if isinstance(content, Mapping) else None
    if not isinstance(tensors, Mapping):
        raise InputError(f"{path} holds no named tensors. {_CURE}")
    return {re.sub(r"^(module\.|teacher\.)+", "", str(name)): value for name, value in tensors.items()}


def convert(tensors: Mapping[str, Any], where: Path) -> R50:
    network, source = R50(), _Source(tensors)
    parts: Any = network  # torch does not type a module's children
    source.blocks(parts.images.backbone, "img_backbone")
    for number, lateral in enumerate(parts.images.laterals):
        source.layer(lateral, f"img_neck.lateral_convs.{number}.conv")
    source.layer(parts.images.output, "img_neck.fpn_convs.0.conv")
    _depth_net(network.depth_net, source)
    _backward_projection(network.backward_projection, source)
    _history(network.history, source)
    source.numbered(parts.encoder.stem, "img_bev_encoder_backbone.input_proj")
    source.blocks(parts.encoder.levels, "img_bev_encoder_backbone.layers", biased=True)
    for kind, layers in (("lateral", parts.pyramid.laterals), ("fpn", parts.pyramid.outputs)):
        for level, layer in enumerate(layers):
            name = f"img_bev_encoder_neck.{kind}_convs.{level}.0"
            source.layer(layer, f"{name}.conv", f"{name}.bn")
    _head(parts.head, source)
    if faults := list(dict.fromkeys(source.faults)):
        more = f"\n  and {len(faults) - 20} more" if len(faults) > 20 else ""
        raise InputError("\n  ".join([f"{where} is not FB-OCC R50:", *faults[:20]]) + f"{more}\n{_CURE}")
    return network


class _Source:
    """Hands out tensors by name and shape, and notes each that is not as it should be."""

    def __init__(self, tensors: Mapping[str, Any]) -> None:
        self._tensors, self.faults = tensors, list[str]()

    def take(self, name: str, *shape: int) -> Tensor:
        tensor = self._tensors.get(name)
        if not isinstance(tensor, Tensor):
            self.faults.append(f"'{name}' is missing")
        elif tensor.shape != shape:
            self.faults.append(f"'{name}' has the shape {list(tensor.shape)}, not {list(shape)}")
        elif not tensor.isfinite().all() or (name.endswith("running_var") and (tensor < 0).any()):
            self.faults.append(f"'{name}' holds impossible values")
        else:
            return tensor.detach().double()
        return torch.ones(shape, dtype=torch.float64)

    def norm(self, name: str, width: int) -> tuple[Tensor, Tensor]:
        """A batch norm's gain and shift."""
        gain, shift, mean, variance = (
            self.take(f"{name}.{part}", width) for part in ("weight", "bias", "running_mean", "running_var")
        )
        gain = gain / (variance + 1e-5).sqrt()
        return gain, shift - mean * gain

    def folded(
        self, name: str, norm: str | None, shape: Sequence[int], biased: bool
    ) -> tuple[Tensor, Tensor]:
        weight = self.take(f"{name}.weight", *shape)
        bias = self.take(f"{name}.bias", shape[0]) if biased else weight.new_zeros(shape[0])
        weight = weight.transpose(3, 4) if weight.ndim == 5 else weight  # its axes are y, x, z
        if norm is None:
            return weight, bias
        gain, shift = self.norm(norm, shape[0])
        return weight * gain.view(-1, *[1] * (len(shape) - 1)), bias * gain + shift

    def layer(self, ours: Any, name: str, norm: str | None = None, biased: bool = False) -> None:
        """Fill a layer that has the original's shape. `biased` is for those that a norm follows."""
        ours = ours.conv if isinstance(ours, ConvNorm) else ours
        _fill(ours, *self.folded(name, norm, ours.weight.shape, biased if norm else ours.bias is not None))

    def numbered(self, ours: Any, name: str, biased: bool = False) -> None:
        self.layer(ours, f"{name}.0", f"{name}.1", biased)

    def blocks(self, ours: nn.Module, name: str, biased: bool = False) -> None:
        for own, layer in ours.named_modules():
            if isinstance(layer, ConvNorm):
                conv, norm = (f"{name}.{standard_name(f'{own}.{part}')}" for part in ("conv", "norm"))
                self.layer(layer, conv, norm, biased)


def _fill(ours: Any, weight: Tensor, bias: Tensor) -> None:
    ours.weight.copy_(weight.reshape(ours.weight.shape))
    if ours.bias is not None:
        ours.bias.copy_(bias)


def _depth_net(ours: DepthNet, source: _Source) -> None:
    source.numbered(ours.reduce, "depth_net.reduce_conv", biased=True)
    gain, shift = source.norm("depth_net.bn", CALIBRATION_VALUES)
    for name, gate in (("depth_net.context", ours.context_gate), ("depth_net.depth", ours.depth_gate)):
        weight, bias = source.folded(f"{name}_mlp.fc1", None, (512, CALIBRATION_VALUES), True)
        _fill(gate[0], weight * gain, bias + weight @ shift)
        source.layer(gate[2], f"{name}_mlp.fc2")
        for layer, part in ((gate[3], "reduce"), (gate[5], "expand")):
            _fill(layer, *source.folded(f"{name}_se.conv_{part}", None, (512, 512, 1, 1), True))
    source.layer(ours.context, "depth_net.context_conv")
    source.blocks(ours.blocks, "depth_net.depth_conv")
    source.layer(ours.depth, "depth_net.depth_conv.4")

    atrous: Any = ours.atrous
    name = "depth_net.depth_conv.3"
    for number, branch in enumerate(atrous.branches, 1):
        height, width = branch.conv.kernel_size
        names = f"{name}.aspp{number}.atrous_conv", f"{name}.aspp{number}.bn"
        weight, bias = source.folded(*names, (512, 512, width, width), False)
        _fill(branch.conv, weight.narrow(2, (width - height) // 2, height), bias)
    source.layer(atrous.pooled[0], f"{name}.global_avg_pool.1", f"{name}.global_avg_pool.2")
    weight, bias = source.folded(f"{name}.conv1", f"{name}.bn1", (512, 5 * 512, 1, 1), False)
    _fill(atrous.join, weight[:, :-512], bias)
    _fill(atrous.pooled[1], weight[:, -512:], bias)


def _backward_projection(ours: BackwardProjection, source: _Source) -> None:
    ours.embedding.copy_(source.take("backward_projection.bev_embedding.weight", SIDE * SIDE, WIDTH))
    columns, rows = (
        source.take(f"backward_projection.positional_encoding.{axis}_embed.weight", SIDE, WIDTH // 2)
        for axis in ("col", "row")
    )
    ours.position.copy_(torch.cat([columns.repeat(SIDE, 1), rows.repeat_interleave(SIDE, 0)], 1))
    name = "backward_projection.transformer.encoder.layers.0"
    for number, attention in enumerate((ours.among_columns, ours.into_images)):
        outer = f"{name}.attentions.{number}"
        inner = outer + ".deformable_attention" * number
        source.layer(attention.offsets, f"{inner}.sampling_offsets")
        source.layer(attention.weights, f"{inner}.attention_weights")
        source.layer(attention.values, f"{inner}.value_proj")
        source.layer(attention.output, f"{outer}.output_proj")
    source.layer(ours.feed_forward[0], f"{name}.ffns.0.layers.0.0")
    source.layer(ours.feed_forward[2], f"{name}.ffns.0.layers.1")
    for number, norm in enumerate(ours.norms):
        source.layer(norm, f"{name}.norms.{number}")


def _history(ours: HistoryFusion, source: _Source) -> None:
    name = "history_keyframe_time_conv"
    weight, bias = source.folded(f"{name}.0", f"{name}.1", (WIDTH, WIDTH + 1, 1, 1, 1), True)
    _fill(ours.embed, weight[:, :-1], bias)
    ours.per_second.copy_(weight[:, -1].flatten())
    ours.bias.copy_(bias)
    source.numbered(ours.join, "history_keyframe_cat_conv", biased=True)


def _head(ours: Any, source: _Source) -> None:
    name = "occupancy_head"
    for level, layer in enumerate(ours.levels):
        source.numbered(layer, f"{name}.occ_convs.{level}")
    gain, shift = source.norm(f"{name}.deblock.1", 128)
    weight = source.take(f"{name}.deblock.0.weight", 256, 128, 2, 2, 2).permute(2, 4, 3, 1, 0)
    _fill(ours.split.conv, weight * gain.unsqueeze(1), shift.repeat(8))
    source.numbered(ours.weigh[0], f"{name}.voxel_soft_weights")
    source.layer(ours.weigh[1], f"{name}.voxel_soft_weights.3")
    source.numbered(ours.narrow, f"{name}.occ_pred_conv")
    # The first of the original's classes is never used.
    ours.classifier.copy_(source.take(f"{name}.occ_pred_conv.3.weight", 19, 64, 1, 1, 1)[1:].flatten(1))
