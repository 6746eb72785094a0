"""The first stages of a ResNet, and timm's ImageNet weights for them."""

import re

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from fbocc_core.errors import InputError
from fbocc_core.models.blocks import ConvNorm, Residual, fold_norms

BLOCKS = {"resnet18": (2, 2, 2, 2), "resnet50": (3, 4, 6, 3)}


class ResNet(nn.Module):
    """Written out because timm needs torchvision, which is slow to import and hard to match on a robot."""

    def __init__(self, name: str, stage_count: int) -> None:
        super().__init__()
        bottleneck = name == "resnet50"
        self.widths = [(256 if bottleneck else 64) * 2**stage for stage in range(stage_count)]
        self.stem = ConvNorm(2, 3, 64, 7, 2)
        self.stages = nn.ModuleList()
        for stage, (inputs, outputs) in enumerate(zip([64, *self.widths], self.widths, strict=False)):
            first = Residual(2, inputs, outputs, 2 if stage else 1, bottleneck)
            rest = (Residual(2, outputs, outputs, 1, bottleneck) for _ in range(BLOCKS[name][stage] - 1))
            self.stages.append(nn.Sequential(first, *rest))

    def forward(self, images: Tensor) -> list[Tensor]:
        """One map for each stage, at strides 4, 8 and so on."""
        maps = [max_pool(self.stem(images))]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[1:]


def imagenet_tensors(name: str, stage_count: int) -> dict[str, Tensor]:
    """The state of a pretrained ResNet whose norms are folded."""
    from huggingface_hub import hf_hub_download

    try:
        tensors = load_file(hf_hub_download(f"timm/{name}.a1_in1k", "model.safetensors"))
    except OSError as error:
        raise InputError(
            f"Cannot download the ImageNet weights of {name} ({error}). "
            "Start from a weights file with --init, or set training.imagenet to false."
        ) from None
    network = ResNet(name, stage_count)
    network.load_state_dict({ours: tensors[standard_name(ours)] for ours in network.state_dict()})
    return fold_norms(network).state_dict()


def max_pool(x: Tensor) -> Tensor:
    """3 x 3 with stride 2, for even sizes. On a CPU this is several times faster than max_pool2d."""
    for axis in (2, 3):
        even, odd = x.unflatten(axis, (-1, 2)).unbind(axis + 1)
        before = torch.cat([odd.narrow(axis, 0, 1), odd.narrow(axis, 0, odd.shape[axis] - 1)], axis)
        x = even.maximum(odd).maximum(before)
    return x


def standard_name(name: str) -> str:
    """The name that timm and torchvision give one of our tensors."""
    name = (
        name.replace("stem.", "branch.0.")
        .replace("skip.conv", "downsample.0")
        .replace("skip.norm", "downsample.1")
    )
    name = re.sub(r"stages\.(\d)", lambda found: f"layer{int(found[1]) + 1}", name)
    return re.sub(
        r"branch\.(\d)\.(\w+)", lambda found: f"{found[2].replace('norm', 'bn')}{int(found[1]) + 1}", name
    )
